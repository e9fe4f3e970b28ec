"""Dense products over many short rows, the shape that dominates these models."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.checks import is_traced

_ONEDNN = torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(
    torch.ops.mkldnn, "_linear_pointwise"
)
_ONEDNN_MIN_PRODUCTS = 3 * 2**20
_VECTOR = 16  # floats in a register
_SHAPES_VARY = ContextVar("shapes_vary", default=False)

sigmoid_backward = torch.ops.aten.sigmoid_backward.grad_input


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
        and x.numel() * max(outputs, _VECTOR) >= _ONEDNN_MIN_PRODUCTS
        and x.is_cpu
        and x.dtype == torch.float32
        and not _SHAPES_VARY.get()
        and not torch.is_autocast_enabled("cpu")
        and bool(torch.backends.mkldnn.enabled)
    )


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``F.linear`` without gradients, through oneDNN for large inputs on a CPU with AVX-512.

    MKL, behind ``F.linear``, leaves AVX-512 unused on AMD processors and runs at half the speed.
    """
    if not _use_onednn(x, weight.size(0)):
        return F.linear(x, weight, bias)
    if not weight.T.is_contiguous():  # oneDNN takes either order, but no gaps
        weight = weight.contiguous()
    bias = None if bias is None else bias.contiguous()
    return torch.ops.mkldnn._linear_pointwise(x.contiguous(), weight, bias, "none", [], "")


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``F.linear`` on :func:`product`, in both passes."""
    if not _use_onednn(x, weight.size(0)) or weight.dtype != x.dtype:
        return F.linear(x, weight, bias)
    return _Linear.apply(x, weight, bias) if torch.is_grad_enabled() else product(x, weight, bias)


def weight_gradient(x: Tensor, grad: Tensor) -> Tensor:
    """``grad.T @ x``: the gradient of :func:`linear`'s weight."""
    if x.size(1) < grad.size(1):  # oneDNN needs one side transposed: take the narrower
        return weight_gradient(grad, x).T
    if not _use_onednn(x, grad.size(1)) or grad.size(1) < _VECTOR:
        return grad.T @ x
    return linear(grad.T[None].contiguous(), x.T)[0]  # in three dimensions, the copy is faster


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return product(x, weight, bias).detach()  # a view could not be edited in place

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), needs, grad = ctx.saved_tensors, ctx.needs_input_grad, grad.contiguous()
        rows = grad.view(-1, grad.size(-1))
        return (
            linear(grad, weight.T) if needs[0] else None,
            weight_gradient(x.reshape(len(rows), -1), rows) if needs[1] else None,
            rows.sum(0) if needs[2] else None,
        )


def block_rows(rows: int, width: int, like: Tensor) -> int:
    """How many of ``rows`` to take at once, so that ``width`` values a row stay in the cache."""
    threads = torch.get_num_threads() if like.is_cpu else 1
    blocks = max(-(-rows * width // (2**18 * threads if like.is_cpu else 2**26)), 1)
    return _VECTOR * threads * max(-(-rows // (blocks * _VECTOR * threads)), 1)


def in_lanes(x: Tensor, rows: int) -> Tensor:
    """``[..., blocks * rows, C]`` as ``[..., blocks, lanes, rows / lanes, C]``.

    Each thread keeps one lane in its own cache. oneDNN takes no batch of products, and gains more
    than lanes do.
    """
    lanes = 1 if _ONEDNN or not x.is_cpu else math.gcd(rows, torch.get_num_threads())
    return x.unflatten(-2, (-1, lanes, rows // lanes))


def lane_product(
    left: Tensor, right: Tensor, bias: Tensor | None = None, *, spare: Tensor | None = None
) -> Tensor:
    """``left @ right + bias`` in each lane, perhaps in the memory of ``spare``.

    A ``right`` without lanes serves them all.
    """
    right = right if right.dim() == 3 else right.expand(len(left), -1, -1)
    if _ONEDNN and len(left) == 1:
        return product(left[0], right[0].T, bias)[None]
    if bias is None:
        return torch.bmm(left, right, out=spare)
    return torch.baddbmm(bias, left, right, out=spare)


def add_lane_product(total: Tensor, left: Tensor, right: Tensor) -> Tensor:
    return total.add_(lane_product(left, right)) if _ONEDNN else total.baddbmm_(left, right)
