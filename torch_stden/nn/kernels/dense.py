"""Dense products over many short rows, the shape that dominates these models."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.grad import conv2d_weight

from ...ops.checks import is_traced

_ONEDNN = torch.backends.mkldnn.is_available() and (
    torch.backends.cpu.get_cpu_capability() == "AVX512"
)
_ONEDNN_MIN_PRODUCTS = 2**22
_SHAPES_VARY = ContextVar("shapes_vary", default=False)


@contextmanager
def varying_shapes(vary: bool) -> Iterator[None]:
    """Avoids oneDNN while sizes change at each step, since it compiles a kernel per size."""
    token = _SHAPES_VARY.set(vary)
    try:
        yield
    finally:
        _SHAPES_VARY.reset(token)


def _use_onednn(x: Tensor, outputs: int) -> bool:
    return (
        _ONEDNN
        and not is_traced()
        and x.numel() * outputs >= _ONEDNN_MIN_PRODUCTS
        and x.is_cpu
        and x.dtype == torch.float32
        and not _SHAPES_VARY.get()
        and bool(torch.backends.mkldnn.enabled)
    )


def _as_image(x: Tensor) -> Tensor:
    return x.reshape(1, 1, -1, x.size(-1)).permute(0, 3, 1, 2)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``F.linear``, but through oneDNN for large inputs on a CPU with AVX-512.

    MKL, behind ``F.linear``, leaves AVX-512 unused on AMD processors and runs at half the speed.
    A 1x1 convolution is the same product. Dilation does not change it, and makes torch choose
    oneDNN whatever the number of threads.
    """
    if not _use_onednn(x, weight.size(0)):
        return F.linear(x, weight, bias)
    out = F.conv2d(_as_image(x), weight.contiguous().view(*weight.shape, 1, 1), bias, dilation=2)
    return out.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


def weight_gradient(x: Tensor, grad: Tensor) -> Tensor:
    """``grad.T @ x``: the gradient of :func:`linear`'s weight."""
    if not _use_onednn(x, grad.size(1)):
        return grad.T @ x
    shape = (grad.size(1), x.size(1), 1, 1)
    return conv2d_weight(_as_image(x), shape, _as_image(grad), dilation=2).flatten(1)


def block_rows(rows: int, width: int, like: Tensor) -> int:
    """How many of ``rows`` to take at once, so that ``width`` values a row stay in the cache."""
    values = 2**18 * torch.get_num_threads() if like.is_cpu else 2**26
    blocks = max(-(-rows * width // values), 1)
    return max(-(-rows // blocks), 1)
