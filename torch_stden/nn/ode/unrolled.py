"""The fixed-step methods of torchdiffeq written out, for where it cannot be traced."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

# Each row mixes the slopes so far into the next stage's state; the last row, into the result.
TABLEAUS: dict[str, list[list[float]]] = {
    "euler": [[1]],
    "midpoint": [[1 / 2], [0, 1]],
    "heun2": [[1], [1 / 2, 1 / 2]],
    "heun3": [[1 / 3], [0, 2 / 3], [1 / 4, 0, 3 / 4]],
    "rk4": [[1 / 3], [-1 / 3, 1], [1, -1, 1], [1 / 8, 3 / 8, 3 / 8, 1 / 8]],
}


def unrolled_solve(
    rate: Callable[[Tensor, Tensor], Tensor], x: Tensor, grid: np.ndarray, method: str
) -> Tensor:
    """The states on ``grid``, ``[times, *x.shape]``."""
    knots = [x]
    for start, end in pairwise(grid.tolist()):
        slopes, state, time = [], knots[-1], start
        for row in TABLEAUS[method]:
            slopes.append(rate(x.new_full((), time), state))
            terms = [(end - start) * w * slope for w, slope in zip(row, slopes, strict=True) if w]
            state, time = sum(terms, knots[-1]), start + (end - start) * sum(row)
        knots.append(state)
    return torch.stack(knots)
