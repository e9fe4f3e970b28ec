"""Joins and splits short rows of channels, several times faster than ``cat`` and ``chunk``.

The narrow tensors are ``[..., N, C]`` with the nodes outermost in memory. The wide one is
contiguous, with its nodes in ``node_dim``.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .checks import is_traced

_PACKET = torch.complex128  # 16 bytes copy as one element
_MIN_VALUES = 2**14  # in a narrow tensor


def join_columns(parts: Sequence[Tensor], node_dim: int) -> Tensor:
    if _packs(parts[-1], 1):
        return _Join.apply(node_dim, *parts)
    return torch.cat([part.movedim(-2, node_dim) for part in parts], -1).contiguous()


def split_columns(wide: Tensor, count: int, node_dim: int) -> Sequence[Tensor]:
    if _packs(wide, count):
        return _Split.apply(wide, count, node_dim)
    parts = wide.movedim(node_dim, 0).split([wide.size(-1) // count] * count, -1)
    return [part.contiguous().movedim(0, -2) for part in parts]


def _packs(x: Tensor, count: int) -> bool:
    whole = x.size(-1) // count * x.element_size() % _PACKET.itemsize == 0
    return not is_traced() and whole and x.is_cpu and x.numel() >= count * _MIN_VALUES


def _packed(x: Tensor) -> Tensor:
    """A contiguous ``x`` viewed in packets; any other is copied first."""
    if not x.is_contiguous() or x.data_ptr() % _PACKET.itemsize:
        x = x.clone(memory_format=torch.contiguous_format)
    return x.view(-1).view(_PACKET).view(*x.shape[:-1], -1)


class _Join(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, node_dim: int, *parts: Tensor) -> Tensor:
        ctx.sizes, first = (len(parts), node_dim), parts[0].movedim(-2, node_dim)
        wide = first.new_empty(*first.shape[:-1], len(parts) * first.size(-1))
        slots = _packed(wide).movedim(node_dim, 0).chunk(len(parts), -1)
        for slot, part in zip(slots, parts, strict=True):
            slot.copy_(_packed(part.movedim(-2, 0).to(wide.dtype)))
        return wide

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, *split_columns(grad, *ctx.sizes)


class _Split(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, wide: Tensor, count: int, node_dim: int) -> tuple[Tensor, ...]:
        ctx.node_dim = node_dim
        slots = _packed(wide).movedim(node_dim, 0).chunk(count, -1)
        parts = [wide.new_empty(*slot.shape[:-1], wide.size(-1) // count) for slot in slots]
        for slot, part in zip(slots, parts, strict=True):
            _packed(part).copy_(slot)
        return tuple(part.movedim(0, -2) for part in parts)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return join_columns(grads, ctx.node_dim), None, None
