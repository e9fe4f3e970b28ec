"""Joins and splits short rows of channels.

The narrow tensors are ``[..., N, C]`` with the nodes outermost in memory. The wide one is
contiguous, with its nodes in ``node_dim``. Where no gradient is tracked, 16 bytes are copied as
one element, which is several times faster.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from .checks import is_traced

_PACKET = torch.complex128
_MIN_VALUES = 2**13  # in a narrow tensor


def join_columns(parts: Sequence[Tensor], node_dim: int) -> Tensor:
    if not _packs(parts[-1], 1):
        return torch.cat([part.movedim(-2, node_dim) for part in parts], -1).contiguous()
    last = parts[-1].movedim(-2, node_dim)
    wide = last.new_empty(*last.shape[:-1], len(parts) * last.size(-1))
    slots = _packed(wide).movedim(node_dim, 0).chunk(len(parts), -1)
    for slot, part in zip(slots, parts, strict=True):
        slot.copy_(_packed(part.movedim(-2, 0).to(wide.dtype)))
    return wide


def split_columns(wide: Tensor, count: int, node_dim: int) -> Sequence[Tensor]:
    width = wide.size(-1) // count
    if not _packs(wide, count):
        slots = wide.movedim(node_dim, 0).split([width] * count, -1)
        return [slot.contiguous().movedim(0, -2) for slot in slots]
    slots = _packed(wide).movedim(node_dim, 0).chunk(count, -1)
    parts = wide.new_empty(count, *slots[0].shape[:-1], width)
    for slot, part in zip(slots, _packed(parts), strict=True):
        part.copy_(slot)
    return parts.movedim(1, -2).unbind()


def _packs(x: Tensor, count: int) -> bool:
    if is_traced() or x.requires_grad or not x.is_cpu or x.numel() < count * _MIN_VALUES:
        return False
    return x.size(-1) // count * x.element_size() % _PACKET.itemsize == 0


def _packed(x: Tensor) -> Tensor:
    """A contiguous ``x`` viewed in packets; any other is copied first."""
    if not x.is_contiguous() or x.data_ptr() % _PACKET.itemsize:
        x = x.clone(memory_format=torch.contiguous_format)
    return x.view(-1).view(_PACKET).view(*x.shape[:-1], -1)
