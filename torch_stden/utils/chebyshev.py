r"""The recurrence :math:`T_k = 2 P T_{k-1} - T_{k-2}`, along and against the edges at once.

Terms lie side by side in the last dimension: :math:`x`, then the forward and the backward term of
each order. A ``hop`` maps ``[1 or 2, N, ...]`` to both directions, ``[2, N, ...]``.
"""

from collections.abc import Callable

import torch
from torch import Tensor

Hop = Callable[[Tensor], Tensor]


def expand(x: Tensor, hop: Hop, order: int, node_dim: int = 0) -> Tensor:
    """All terms of ``x``: ``[..., C]`` to ``[..., (2 * order + 1) * C]``."""
    if order == 0:
        return x
    terms = [x.movedim(node_dim, 0).contiguous().unsqueeze(0)]
    terms.append(hop(terms[0]))
    while len(terms) <= order:
        terms.append(torch.lerp(terms[-2], hop(terms[-1]), 2.0))  # 2b - a in one pass
    places = (-2, node_dim % x.dim())
    return torch.cat([term.movedim((0, 1), places) for term in terms], -2).flatten(-2)


def contract(y: Tensor, hop: Hop, order: int) -> Tensor:
    r"""Clenshaw's sum :math:`\sum_k T_k y_k`: ``[N, ..., (2 * order + 1) * C]`` to ``[N, ..., C]``."""
    if order == 0:
        return y
    count = 2 * order + 1
    terms = y.unflatten(-1, (count, y.size(-1) // count)).movedim(-2, 0).contiguous()
    own, *pairs = terms.split([1] + [2] * order)
    current, later = pairs.pop(), None
    for pair in reversed(pairs):
        pair = pair if later is None else pair - later
        current, later = torch.add(pair, hop(current), alpha=2), current
    forward, backward = hop(current) if later is None else hop(current) - later
    return own.squeeze(0) + forward + backward
