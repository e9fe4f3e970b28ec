r"""The recurrence :math:`T_k = 2 P T_{k-1} - T_{k-2}`, along and against the edges at once.

Terms lie side by side in the last dimension: :math:`x`, then the forward and the backward term of
each order. A ``hop`` maps ``[1 or 2, N, ...]`` to both directions, ``[2, N, ...]``.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .supports import Supports

Hop = Callable[[Tensor], Tensor]


def expand(x: Tensor, hop: Hop, order: int, node_dim: int = 0) -> Tensor:
    """All terms of ``x``: ``[..., C]`` to ``[..., (2 * order + 1) * C]``."""
    return _apply(x, (_expand, _contract), hop, order, node_dim % x.dim())


def contract(y: Tensor, hop: Hop, order: int, node_dim: int = 0) -> Tensor:
    r"""Clenshaw's sum :math:`\sum_k T_k y_k`: ``[..., (2 * order + 1) * C]`` to ``[..., C]``."""
    return _apply(y, (_contract, _expand), hop, order, node_dim % y.dim())


def _expand(x: Tensor, hop: Hop, order: int, node_dim: int) -> Tensor:
    terms = [x.movedim(node_dim, 0).contiguous().unsqueeze(0)]
    terms.append(hop(terms[0]))
    while len(terms) <= order:
        terms.append(torch.lerp(terms[-2], hop(terms[-1]), 2.0))  # 2b - a in one pass
    return _side_by_side(terms, (0, 1), (-2, node_dim)).flatten(-2)


def _contract(y: Tensor, hop: Hop, order: int, node_dim: int) -> Tensor:
    y = y.contiguous().unflatten(-1, (2 * order + 1, -1))
    terms = _side_by_side([y], (-2, node_dim), (0, 1))
    own, *pairs = terms.split_with_sizes([1] + [2] * order)
    current, later = pairs.pop(), None
    for pair in reversed(pairs):
        pair = pair if later is None else pair - later
        current, later = torch.add(pair, hop(current), alpha=2), current
    forward, backward = (hop(current) if later is None else hop(current) - later).unbind()
    return (own[0] + forward + backward).movedim(0, node_dim).contiguous()


def _side_by_side(parts: list[Tensor], source: Any, destination: Any) -> Tensor:
    """Moves dimensions of the contiguous ``parts``, and joins them along the last but one.

    Short rows copy several times faster when 16 bytes are viewed as one element.
    """
    first = parts[0]
    packs = (
        not torch.compiler.is_compiling()
        and not parts[-1].requires_grad
        and first.numel() > 0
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
    eager = not torch.compiler.is_compiling()
    if eager and x.requires_grad and isinstance(hop, Supports) and not hop.requires_grad:
        return _AdjointPair.apply(x, pair, hop, order, node_dim)
    return pair[0](x, hop, order, node_dim)


class _AdjointPair(torch.autograd.Function):
    """Each recurrence, on the transposed supports, is the other's backward pass."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, pair: Any, supports: Supports, *sizes: int) -> Tensor:
        ctx.arguments = pair[::-1], supports.transposed, *sizes
        return pair[0](x.detach(), supports, *sizes).detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return _apply(grad, *ctx.arguments), None, None, None, None
