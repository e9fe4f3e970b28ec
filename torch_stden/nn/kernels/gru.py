"""The last state of a GRU over many short sequences, at the speed of its matrix products."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from ...ops.checks import is_traced
from .dense import block_rows, lane_count, product

_sigmoid_backward = torch.ops.aten.sigmoid_backward.grad_input


@torch.compiler.disable
def last_state(gru: torch.nn.GRU, x: Tensor) -> Tensor:
    """``gru(x)[1][0]`` for ``x`` of shape ``[steps, rows, channels]``.

    On a CPU it works through blocks of rows that fit the cache, held as
    ``[lanes, channels, rows]`` so that each thread's part of a gate is contiguous. Unless there is
    only one block, it stores no activations, and the backward pass computes each block's again.
    """
    with torch.autocast(x.device.type, enabled=False):
        if is_traced() or not x.is_cpu or x.size(1) == 0:
            return gru(x)[1][0]
        inputs = F.pad(x, (0, 1), value=1)
        return _BlockedGRU.apply(inputs, *_fold(gru), torch.is_grad_enabled())


def _fold(gru: Any) -> tuple[Tensor, Tensor]:
    """Weights for the rows ``[u, x, 1]``, with the state held as ``u = (h + 1) / 2``.

    In those terms the candidate's tanh is a sigmoid, which is several times faster.
    """
    gates = 2 * gru.hidden_size
    from_input = torch.cat([gru.weight_ih_l0, gru.bias_ih_l0[:, None]], 1)
    offset = gru.bias_hh_l0 - gru.weight_hh_l0.sum(1)
    direct = F.pad(from_input[:gates], (0, 0, 0, gru.hidden_size))
    direct = direct + F.pad(offset[:, None], (gru.input_size, 0))
    weight = torch.cat([2 * gru.weight_hh_l0, direct], 1)
    return torch.cat([weight[:gates], 2 * weight[gates:]]), 2 * from_input[gates:]


def _in_lanes(block: Tensor) -> Tensor:
    """``[..., rows, channels]`` as ``[..., lanes, channels, rows]``."""
    return block.unflatten(-2, (lane_count(block.size(-2)), -1)).mT


def _times(left: Tensor, right: Tensor, total: Tensor | None = None) -> Tensor:
    """``left @ right`` in each lane, added to ``total`` in place if that is given."""
    left = left.expand(len(right), -1, -1)
    if len(right) > 1:
        return torch.bmm(left, right) if total is None else total.baddbmm_(left, right)
    result = product(left[0], right[0].T)[None]
    return result if total is None else total.add_(result)


def _run(x: Tensor, weight: Tensor, new_weight: Tensor, tape: list | None = None) -> Tensor:
    size, x = len(new_weight), _in_lanes(x).contiguous()
    rows = torch.cat([x.new_full((x.size(1), size, x.size(3)), 0.5), x[0]], 1)
    new_weight = new_weight.expand(len(rows), -1, -1)
    for step, inputs in enumerate(x):
        if step:
            gates = _times(weight, rows)
        else:  # the first state is a constant, so one row of it will do
            first = torch.cat([weight[:, :size].sum(1, keepdim=True), weight[:, size:]], 1)
            gates = _times(first, rows[:, size - 1 :])
        gates[:, : 2 * size].sigmoid_()
        reset, update, recurrent = gates.chunk(3, 1)
        new = (reset * recurrent).baddbmm_(new_weight, inputs).sigmoid_()
        following = rows
        if tape is not None:
            following = torch.empty_like(rows)
            tape.append((rows, gates, new, following[:, :size]))
        torch.lerp(new, rows[:, :size], update, out=following[:, :size])
        following[:, size:] = x[min(step + 1, len(x) - 1)]
        rows = following
    return rows[:, :size]


class _BlockedGRU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, new_weight: Tensor, training: bool) -> Tensor:
        ctx.save_for_backward(x, weight, new_weight)
        ctx.rows = block_rows(x.size(1), len(weight), x)
        ctx.tape = [] if ctx.rows >= x.size(1) and training else None
        states = x.new_empty(x.size(1), len(new_weight))
        for block, state in zip(x.split(ctx.rows, 1), states.split(ctx.rows), strict=True):
            _in_lanes(state).copy_(_run(block, weight, new_weight, ctx.tape))
        return states.mul_(2).sub_(1)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, new_weight = ctx.saved_tensors
        grad_x = torch.empty_like(x) if ctx.needs_input_grad[0] else None
        sums = []
        for start in range(0, x.size(1), ctx.rows):
            block, tape = slice(start, start + ctx.rows), ctx.tape or []
            if not tape:
                _run(x[:, block], weight, new_weight, tape)
            grad_inputs = None if grad_x is None else _in_lanes(grad_x[:, block])
            sums.append(_unwind(tape, _in_lanes(2 * grad[block]), weight, new_weight, grad_inputs))
        return grad_x, *(torch.cat(parts).sum(0).T for parts in zip(*sums, strict=True)), None


def _unwind(
    tape: list, grad_state: Tensor, weight: Tensor, new_weight: Tensor, grad_x: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Empties a block's ``tape``, fills ``grad_x``, and returns each lane's weight gradients."""
    size, grad_state = len(new_weight), grad_state.contiguous()
    to_state = weight[:, :size].T.contiguous()
    grad_weight, grad_new_weight = (
        w.new_zeros(len(grad_state), *w.T.shape) for w in (weight, new_weight)
    )
    while tape:
        rows, gates, new, state = tape.pop()
        reset, update, recurrent = gates.chunk(3, 1)
        kept = grad_state * update
        grad_new = grad_state.sub_(kept)
        # Each gate's slot is overwritten by the gradient of its input.
        torch.sub(state, new, out=update).mul_(grad_new)
        _sigmoid_backward(grad_new, new, grad_input=grad_new)
        torch.mul(grad_new, recurrent, out=new)
        torch.mul(grad_new, reset, out=recurrent)
        _sigmoid_backward(new, reset, grad_input=reset)
        grad_new_weight.baddbmm_(rows[:, size:], grad_new.mT)
        if grad_x is not None:
            grad_x[len(tape)] = weight[:, size:].T @ gates + new_weight.T @ grad_new
        if tape:
            _times(rows, gates.mT, grad_weight)
            grad_state = _times(to_state, gates, kept)
    first = rows[:, size - 1 :] @ gates.mT
    grad_weight += torch.cat([first[:, :1].expand(-1, size, -1), first[:, 1:]], 1)
    return grad_weight, grad_new_weight
