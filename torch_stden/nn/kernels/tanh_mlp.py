from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ...ops.checks import is_traced
from .dense import block_rows, in_lanes, lane_product, linear, sigmoid_backward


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
    return linear(linear(x, w_in, b_in).sigmoid(), w_out, b_out)


def _blocks(x: Tensor, w_in: Tensor, b_in: Tensor, *others: Tensor) -> Iterator[list[Tensor]]:
    """Per block, in lanes: ``x``, the hidden layer, spare memory of that size, and the others."""
    rows, weight = block_rows(len(x), len(w_in), x), w_in.T.contiguous()
    memory = x.new_empty(2, rows, len(w_in))
    for parts in zip(*(part.split(rows) for part in (x, *others)), strict=True):
        size = len(parts[0])
        hidden, spare, block, *rest = (in_lanes(v, size)[0] for v in (*memory[:, :size], *parts))
        yield [block, lane_product(block, weight, b_in, spare=hidden).sigmoid_(), spare, *rest]


class _Blockwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, *parameters: Tensor) -> Tensor:
        ctx.save_for_backward(x, *parameters)
        w_in, b_in, w_out, b_out = parameters
        result, weight = x.new_empty(len(x), len(w_out)), w_out.T.contiguous()
        for _, hidden, _, out in _blocks(x, w_in, b_in, result):
            out.copy_(lane_product(hidden, weight, b_out, spare=out))
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, w_in, b_in, w_out, _ = inputs = ctx.saved_tensors
        if torch.is_grad_enabled():  # for a second derivative
            wanted = [value for value in inputs if value.requires_grad]
            grads = iter(torch.autograd.grad(_mlp(*inputs), wanted, grad, create_graph=True))
            return tuple(next(grads) if value.requires_grad else None for value in inputs)
        grad, grad_x = grad.contiguous(), x.new_empty(x.shape)
        sums = []
        for block, hidden, spare, grad_out, grad_block in _blocks(x, w_in, b_in, grad, grad_x):
            grad_in = lane_product(grad_out, w_out, spare=spare)
            sigmoid_backward(grad_in, hidden, grad_input=grad_in)
            grad_block.copy_(lane_product(grad_in, w_in, spare=grad_block))
            weights = lane_product(block.mT, grad_in).mT, lane_product(grad_out.mT, hidden)
            sums.append((weights[0], grad_in.sum(1), weights[1], grad_out.sum(1)))
        return grad_x, *(torch.cat(parts).sum(0) for parts in zip(*sums, strict=True))
