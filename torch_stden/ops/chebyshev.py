r"""The recurrence :math:`T_k = 2 P T_{k-1} - T_{k-2}`, along and against the edges.

Terms lie side by side in the last dimension: :math:`x`, the forward terms, the backward terms.
That wide tensor has its nodes in ``node_dim``; all others are ``[..., N, C]``.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from .columns import join_columns, split_columns

Hops = Sequence[Callable[[Tensor], Tensor]]


def expand(x: Tensor, hops: Hops, order: int, node_dim: int = -2) -> Tensor:
    """All ``2 * order + 1`` terms of ``x``."""
    if order == 0:
        return x.movedim(-2, node_dim)
    if not x.movedim(-2, 0).is_contiguous():  # a hop is fastest with the nodes outermost
        (x,) = split_columns(x, 1, -2)
    terms = [x]
    for hop in hops:
        chain = [x, hop(x)]
        while len(chain) <= order:
            chain.append(torch.lerp(chain[-2], hop(chain[-1]), 2.0))  # 2b - a in one pass
        terms += chain[1:]
    return join_columns(terms, node_dim)


def contract(y: Tensor, hops: Hops, order: int, node_dim: int = -2) -> Tensor:
    r"""Clenshaw's sum :math:`\sum_k T_k y_k`, which holds for linear hops."""
    if order == 0:
        return y.movedim(node_dim, -2)
    total, *terms = split_columns(y, 2 * order + 1, node_dim)
    for hop, (*lower, current) in zip(hops, (terms[:order], terms[order:]), strict=True):
        later = None
        for term in reversed(lower):
            term = term if later is None else term - later
            current, later = torch.add(term, hop(current), alpha=2), current
        total = total + hop(current) if later is None else total + hop(current) - later
    return total
