from typing import Any

import torch
from torch import Tensor

from ...ops.checks import is_traced
from .dense import block_rows, linear, weight_gradient


def tanh_mlp(
    x: Tensor, weight_in: Tensor, bias_in: Tensor, weight_out: Tensor, bias_out: Any
) -> Tensor:
    """Two linear maps around a tanh.

    A hidden layer that is wider than the input and too large for the cache is computed in blocks
    of rows and never stored: the backward pass computes it again.
    """
    # tanh(x) = 2 sigmoid(2x) - 1 is several times faster; the factors go into the weights.
    # torch 2.11's ONNX exporter fails on a parameter times a number, hence the sum.
    arguments = 2 * weight_in, bias_in + bias_in, 2 * weight_out, bias_out - weight_out.sum(1)
    width, inputs = weight_in.shape
    rows = x.numel() // inputs
    plain = width <= inputs or is_traced() or block_rows(rows, width, x) >= rows
    if plain or torch.is_autocast_enabled(x.device.type):
        return _mlp(x, *arguments)
    return _Blockwise.apply(x.flatten(0, -2), *arguments).view(*x.shape[:-1], -1)


def _mlp(x: Tensor, w_in: Tensor, b_in: Tensor, w_out: Tensor, b_out: Tensor) -> Tensor:
    return linear(_hidden(x, w_in, b_in), w_out, b_out)


def _hidden(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    total = linear(x, weight, bias)
    return total.sigmoid() if total.requires_grad else total.sigmoid_()


class _Blockwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, *parameters: Tensor) -> Tensor:
        ctx.save_for_backward(x, *parameters)
        ctx.rows = block_rows(len(x), len(parameters[0]), x)
        return torch.cat([_mlp(block, *parameters) for block in x.split(ctx.rows)])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        x, w_in, b_in, w_out, _ = ctx.saved_tensors
        back_in, back_out = w_in.T, w_out.T
        grad_x, grad_parameters = [], []
        for block, grad_out in zip(x.split(ctx.rows), grad.split(ctx.rows), strict=True):
            hidden = _hidden(block, w_in, b_in)
            grad_in = torch.ops.aten.sigmoid_backward(linear(grad_out, back_out), hidden)
            grad_x.append(linear(grad_in, back_in))
            grad_parameters.append(
                (weight_gradient(block, grad_in), grad_in.sum(0), weight_gradient(hidden, grad_out))
            )
        totals = (torch.stack(parts).sum(0) for parts in zip(*grad_parameters, strict=True))
        return torch.cat(grad_x), *totals, grad.sum(0)
