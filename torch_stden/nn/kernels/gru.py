"""The last state of a GRU over many short sequences, at the speed of its matrix products."""

from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from ...ops.checks import is_traced
from .dense import add_lane_product, block_rows, in_lanes, lane_product, sigmoid_backward


@torch.compiler.disable
def last_state(gru: torch.nn.GRU, x: Tensor) -> Tensor:
    """``gru(x)[1][0]`` for ``x`` of shape ``[steps, rows, channels]``.

    On a CPU it works through blocks of rows that fit the cache, held as
    ``[lanes, channels, rows]`` so that each thread's part of a gate is contiguous. It stores the
    activations of the last block alone, and the backward pass computes the others' again.
    """
    with torch.autocast(x.device.type, enabled=False):
        if is_traced() or not x.is_cpu or x.size(1) == 0:
            return gru(x)[1][0]
        rows = block_rows(x.size(1), 3 * gru.hidden_size, x)
        inputs = F.pad(x, (0, 1, 0, -x.size(1) % rows), value=1)
        blocks = in_lanes(inputs, rows).movedim(1, 0).mT.contiguous()
        return _BlockedGRU.apply(blocks, *_fold(gru), torch.is_grad_enabled())[: x.size(1)]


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


class _Frame:
    """The memory of one step, which every block uses again, and the views of its parts."""

    def __init__(self, rows: Tensor, following: Tensor, size: int) -> None:
        self.rows, self.following = rows, following[:, :size]
        self.state, self.inputs = rows[:, :size], rows[:, size:]
        self.new = torch.empty_like(self.state)
        self.hold(rows.new_empty(len(rows), 3 * size, rows.size(2)))

    def hold(self, gates: Tensor) -> None:
        self.reset, self.update, self.recurrent = gates.chunk(3, 1)
        self.gates, self.both = gates, gates[:, : 2 * self.reset.size(1)]


def _frames(block: Tensor, size: int, taped: bool) -> list[_Frame]:
    """A frame for each step. Unless they are ``taped``, all steps share one."""
    steps, lanes, channels, rows = block.shape
    states = [block.new_empty(lanes, size + channels, rows) for _ in range(1 + steps * taped)]
    if taped:
        return [_Frame(*pair, size) for pair in pairwise(states)]
    return [_Frame(states[0], states[0], size)] * steps


def _run(block: Tensor, weight: Tensor, new_weight: Tensor, frames: list[_Frame]) -> Tensor:
    size = len(new_weight)
    # The first state is a constant, so one row of it will do.
    first = torch.cat([weight[:, :size].sum(1, keepdim=True), weight[:, size:]], 1)
    first, weight, new_weight = (
        w.expand(block.size(1), -1, -1) for w in (first, weight, new_weight)
    )
    frames[0].state.fill_(0.5)
    for step, (inputs, frame) in enumerate(zip(block, frames, strict=True)):
        frame.inputs.copy_(inputs)
        factors = (weight, frame.rows) if step else (first, frame.rows[:, size - 1 :])
        if (gates := lane_product(*factors, spare=frame.gates)) is not frame.gates:
            frame.hold(gates)
        frame.both.sigmoid_()
        new = torch.mul(frame.reset, frame.recurrent, out=frame.new)
        new.baddbmm_(new_weight, inputs).sigmoid_()
        torch.lerp(new, frame.state, frame.update, out=frame.following)
    return frames[-1].following


class _BlockedGRU(torch.autograd.Function):
    """From ``[blocks, steps, lanes, channels, rows]`` to the last state of all rows."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, new_weight: Tensor, training: bool) -> Tensor:
        ctx.save_for_backward(x, weight, new_weight)
        size, last = len(new_weight), len(x) - 1
        states, shared = x.new_empty(len(x), x.size(2), x.size(4), size), _frames(x[0], size, False)
        ctx.tape = _frames(x[0], size, taped=True) if training else None
        for number, (block, state) in enumerate(zip(x, states, strict=True)):
            frames = ctx.tape if training and number == last else shared
            state.copy_(_run(block, weight, new_weight, frames).mT).mul_(2).sub_(1)
        return states.view(-1, size)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, new_weight = ctx.saved_tensors
        taped, ctx.tape, lanes = ctx.tape, None, x.size(2)
        tape = taped or _frames(x[0], len(new_weight), taped=True)
        grad_x = torch.empty_like(x) if ctx.needs_input_grad[0] else None
        totals = [w.new_zeros(lanes, *w.T.shape) for w in (weight, new_weight)]
        grads = grad.unflatten(0, (len(x), lanes, -1)).mT
        for number in reversed(range(len(x))):
            if not taped or number < len(x) - 1:
                _run(x[number], weight, new_weight, tape)
            grad_block = None if grad_x is None else grad_x[number]
            _unwind(tape, grads[number], weight, new_weight, grad_block, *totals)
        grad_weight, grad_new_weight = (total.sum(0).T for total in totals)
        return grad_x, grad_weight, grad_new_weight, None


def _unwind(
    tape: list[_Frame],
    grad_last: Tensor,
    weight: Tensor,
    new_weight: Tensor,
    grad_x: Tensor | None,
    grad_weight: Tensor,
    grad_new_weight: Tensor,
) -> None:
    """Uses up a block's ``tape``, fills ``grad_x``, and adds to each lane's weight gradients."""
    size, grad = len(new_weight), torch.empty_like(tape[0].new).copy_(grad_last).mul_(2)
    to_state = weight[:, :size].T.contiguous().expand(len(grad), -1, -1)
    kept = torch.empty_like(grad)
    for step, frame in reversed(list(enumerate(tape))):
        torch.mul(grad, frame.update, out=kept)
        grad_new = grad.sub_(kept)
        # Each gate's place is overwritten by the gradient of its input.
        torch.sub(frame.following, frame.new, out=frame.update).mul_(grad_new)
        sigmoid_backward(grad_new, frame.new, grad_input=grad_new)
        grad_reset = torch.mul(grad_new, frame.recurrent, out=frame.new)
        torch.mul(grad_new, frame.reset, out=frame.recurrent)
        sigmoid_backward(grad_reset, frame.reset, grad_input=frame.reset)
        grad_new_weight.baddbmm_(frame.inputs, grad_new.mT)
        if grad_x is not None:
            grad_x[step] = weight[:, size:].T @ frame.gates + new_weight.T @ grad_new
        if step:
            add_lane_product(grad_weight, frame.rows, frame.gates.mT)
            grad, kept = add_lane_product(kept, to_state, frame.gates), grad
    first = frame.rows[:, size - 1 :] @ frame.gates.mT
    grad_weight += torch.cat([first[:, :1].expand(-1, size, -1), first[:, 1:]], 1)
