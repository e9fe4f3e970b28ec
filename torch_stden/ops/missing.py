"""Arithmetic on values where NaN is missing. Boolean masks would be several times slower."""

import torch
from torch import Tensor

from .checks import is_traced


def zero_filled(x: Tensor) -> tuple[Tensor, Tensor]:
    """``x`` with 0 for NaN, and a mask that is 1.0 where ``x`` is observed."""
    if is_traced():
        return x.nan_to_num(), (x == x).to(x.dtype)
    return x.nan_to_num(), torch.eq(x, x, out=torch.empty_like(x))


def nanmean(x: Tensor, dim: int) -> Tensor:
    values, observed = zero_filled(x)
    return values.sum(dim) / observed.sum(dim)


def fill_from_neighbours(x: Tensor) -> tuple[Tensor, Tensor]:
    """Like :func:`zero_filled`, but a gap takes a mean of the values near it along dimension -2.

    Weights halve with each step, and a gap far from any value fades to 0.
    """
    values, observed = zero_filled(x)
    step = torch.arange(x.size(-2), device=x.device, dtype=x.dtype)
    kernel = torch.exp2(-(step[:, None] - step).abs())
    with torch.autocast(x.device.type, enabled=False):
        # As a batch of products, since matmul would transpose the values to make it one.
        kernel = kernel.expand(*x.shape[:-2], -1, -1)
        nearby = (kernel @ values).div_((kernel @ observed).add_(0.02))
    return nearby.lerp_(values, observed), observed
