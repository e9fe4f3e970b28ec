r"""The recurrence :math:`T_k = 2 P T_{k-1} - T_{k-2}`, along and against the edges at once.

Terms lie side by side in the last dimension: :math:`x`, then the forward and the backward term of
each order. A ``hop`` maps ``[1 or 2, N, ...]`` to both directions, ``[2, N, ...]``; precomputed
``StackedTerms`` may stand in for it.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .sparse import spmm
from .stacked import StackedTerms, chebyshev_terms
from .supports import Supports

Hop = Callable[[Tensor], Tensor] | StackedTerms


def expand(x: Tensor, hop: Hop, order: int, node_dim: int = 0) -> Tensor:
    """All terms of ``x``: ``[..., C]`` to ``[..., (2 * order + 1) * C]``."""
    return _apply(x, (_expand, _contract), hop, order, node_dim % x.dim())


def contract(y: Tensor, hop: Hop, order: int, node_dim: int = 0) -> Tensor:
    r"""Clenshaw's sum :math:`\sum_k T_k y_k`: ``[..., (2 * order + 1) * C]`` to ``[..., C]``."""
    return _apply(y, (_contract, _expand), hop, order, node_dim % y.dim())


def _expand(x: Tensor, hop: Hop, order: int, node_dim: int) -> Tensor:
    x = (x.movedim(node_dim, 0) if node_dim else x).contiguous()
    if isinstance(hop, StackedTerms):
        terms = [spmm(hop.tall, x).view(2 * order + 1, *x.shape)]
    else:
        terms = chebyshev_terms(x.unsqueeze(0), hop, order, _extrapolate)
    return _side_by_side(terms, (0, 1), (-2, node_dim)).flatten(-2)


def _extrapolate(a: Tensor, b: Tensor) -> Tensor:
    return torch.lerp(a, b, 2.0)  # 2b - a in one pass


def _contract(y: Tensor, hop: Hop, order: int, node_dim: int) -> Tensor:
    count = 2 * order + 1
    y = y.contiguous().view(*y.shape[:-1], count, y.size(-1) // count)
    terms = _side_by_side([y], (-2, node_dim), (0, 1))
    if isinstance(hop, StackedTerms):
        total = spmm(hop.wide, terms.flatten(0, 1))
    else:
        own, *pairs = terms.split_with_sizes([1] + [2] * order)
        current, later = pairs[-1], None
        for pair in reversed(pairs[:-1]):
            pair = pair if later is None else pair - later
            current, later = torch.add(pair, hop(current), alpha=2), current
        forward, backward = (hop(current) if later is None else hop(current) - later).unbind()
        total = own[0] + forward + backward
    return total.movedim(0, node_dim).contiguous() if node_dim else total


def _side_by_side(parts: list[Tensor], source: Any, destination: Any) -> Tensor:
    """Moves dimensions of the contiguous ``parts``, and joins them along the last but one.

    Short rows copy several times faster when 16 bytes are viewed as one element.
    """
    first = parts[0]
    packs = (
        not torch.compiler.is_compiling()
        and parts[-1].numel() > 2**13
        and first.is_cpu
        and not parts[-1].requires_grad
        and first.size(-1) * first.element_size() % 16 == 0
        and first.data_ptr() % 16 == 0
    )
    parts = [_viewed_as(part, torch.complex128) for part in parts] if packs else parts
    moved = [part.movedim(source, destination) for part in parts]
    joined = (torch.cat(moved, -2) if len(moved) > 1 else moved[0]).contiguous()
    return _viewed_as(joined, first.dtype) if packs else joined


def _viewed_as(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x.view(-1).view(dtype).view(*x.shape[:-1], -1)


def _apply(x: Tensor, pair: Any, hop: Hop, order: int, node_dim: int) -> Tensor:
    if order == 0:
        return x
    constant = isinstance(hop, StackedTerms) or (
        isinstance(hop, Supports) and not hop.requires_grad
    )
    if constant and x.requires_grad and not torch.compiler.is_compiling():
        return _AdjointPair.apply(x, pair, hop, order, node_dim)
    return pair[0](x, hop, order, node_dim)


class _AdjointPair(torch.autograd.Function):
    """Each recurrence, on the transposed supports, is the other's backward pass."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, pair: Any, hop: Any, *sizes: int) -> Tensor:
        ctx.arguments = pair[::-1], hop.transposed, *sizes
        return pair[0](x.detach(), hop, *sizes).detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return _apply(grad, *ctx.arguments), None, None, None, None
