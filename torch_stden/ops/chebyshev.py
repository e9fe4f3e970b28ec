r"""The recurrence :math:`T_k = 2 P T_{k-1} - T_{k-2}`, along and against the edges.

Terms lie side by side in the last dimension: :math:`x`, the forward terms, the backward terms.
That wide tensor has its nodes in ``node_dim``. All others are ``[..., N, C]``.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

Hop = Callable[[Tensor], Tensor]


class Hops(NamedTuple):
    """A hop on each support and, if they are constant linear maps, their transposes."""

    each: Sequence[Hop]
    transposed: Sequence[Hop] | None = None

    def enter(self, x: Tensor) -> Tensor:
        """A hop's input from ``[N, ..., C]``. A linear one gets a matrix, which is fastest."""
        return x.movedim(0, -2) if self.transposed is None else x.flatten(1)

    def leave(self, x: Tensor, shape: torch.Size) -> Tensor:
        return x.movedim(-2, 0) if self.transposed is None else x.view(shape)


def expand(x: Tensor, hops: Hops, order: int, node_dim: int = -2) -> Tensor:
    """All ``2 * order + 1`` terms of ``x``."""
    if order == 0:
        return x.movedim(-2, node_dim)
    if hops.transposed is not None and x.requires_grad:
        return _Recurrence.apply(x, expand, contract, hops, order, node_dim)
    first = x.movedim(-2, 0).contiguous()
    x, terms = hops.enter(first), [first]
    for hop in hops.each:
        chain = [x, hop(x)]
        while len(chain) <= order:
            chain.append(torch.lerp(chain[-2], hop(chain[-1]), 2.0))  # 2b - a in one pass
        terms += [hops.leave(term, first.shape) for term in chain[1:]]
    terms = terms if node_dim == 0 else [term.movedim(0, node_dim) for term in terms]
    return torch.cat(terms, -1).contiguous()


def contract(y: Tensor, hops: Hops, order: int, node_dim: int = -2) -> Tensor:
    r"""Clenshaw's sum :math:`\sum_k T_k y_k`, for linear hops; laid out in memory like ``y``."""
    if order == 0:
        return y.movedim(node_dim, -2)
    if hops.transposed is not None and y.requires_grad:
        return _Recurrence.apply(y, contract, expand, hops, order, node_dim)
    count = 2 * order + 1
    parts = y.movedim(node_dim, 0).split_with_sizes([y.size(-1) // count] * count, -1)
    total, *terms = (hops.enter(part.contiguous()) for part in parts)
    for hop, (*lower, current) in zip(hops.each, (terms[:order], terms[order:]), strict=True):
        later = None
        for term in reversed(lower):
            term = term if later is None else term - later
            current, later = torch.add(term, hop(current), alpha=2), current
        total = total + hop(current) if later is None else total + hop(current) - later
    total = hops.leave(total, parts[0].shape).movedim(0, -2)
    return total if node_dim == 0 else total.contiguous()


class _Recurrence(torch.autograd.Function):
    """Each recurrence, on the transposed hops, is the other's backward pass."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, run: Any, adjoint: Any, hops: Hops, *sizes: int) -> Tensor:
        ctx.adjoint, ctx.arguments = adjoint, (Hops(hops.transposed or (), hops.each), *sizes)
        return run(x.detach(), hops, *sizes)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.adjoint(grad, *ctx.arguments), None, None, None, None, None
