"""The last state of a GRU over many short sequences, at the speed of its matrix products."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from ...ops.checks import is_traced
from .dense import block_rows, product

_sigmoid_backward = torch.ops.aten.sigmoid_backward.grad_input


@torch.compiler.disable
def last_state(gru: torch.nn.GRU, x: Tensor) -> Tensor:
    """``gru(x)[1][0]`` for ``x`` of shape ``[steps, rows, channels]``.

    On a CPU it works through blocks of rows that fit the cache, held as ``[channels, rows]`` so
    that each gate is contiguous. Unless there is only one block, it stores no activations, and
    the backward pass computes each block's again.
    """
    with torch.autocast(x.device.type, enabled=False):
        if is_traced() or not x.is_cpu or x.size(1) == 0:
            return gru(x)[1][0]
        inputs = F.pad(x.transpose(1, 2), (0, 0, 0, 1), value=1)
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


def _run(x: Tensor, weight: Tensor, new_weight: Tensor, tape: list | None = None) -> Tensor:
    size = len(new_weight)
    rows = torch.cat([x.new_full((size, x.size(2)), 0.5), x[0]])
    for step, inputs in enumerate(x):
        if step:
            gates = product(weight, rows.T)
        else:  # the first state is a constant, so one row of it will do
            first = torch.cat([weight[:, :size].sum(1, keepdim=True), weight[:, size:]], 1)
            gates = first @ rows[size - 1 :]
        gates[: 2 * size].sigmoid_()
        reset, update, recurrent = gates.view(3, size, -1)
        new = (reset * recurrent).addmm_(new_weight, inputs).sigmoid_()
        following = rows
        if tape is not None:
            following = torch.empty_like(rows)
            tape.append((rows, gates, new, following[:size]))
        torch.lerp(new, rows[:size], update, out=following[:size])
        following[size:] = x[min(step + 1, len(x) - 1)]
        rows = following
    return rows[:size]


class _BlockedGRU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, new_weight: Tensor, training: bool) -> Tensor:
        ctx.save_for_backward(x, weight, new_weight)
        ctx.rows = block_rows(x.size(2), len(weight), x)
        ctx.tape = [] if ctx.rows >= x.size(2) and training else None
        states = [_run(block, weight, new_weight, ctx.tape).T for block in x.split(ctx.rows, 2)]
        return torch.cat([state.contiguous() for state in states]).mul_(2).sub_(1)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, new_weight = ctx.saved_tensors
        size = len(new_weight)
        to_state = weight[:, :size].T.contiguous()
        grad_x = torch.empty_like(x) if ctx.needs_input_grad[0] else None
        grad_weight, grad_new_weight = (
            weight.new_zeros(weight.T.shape),
            weight.new_zeros(new_weight.T.shape),
        )
        for start in range(0, x.size(2), ctx.rows):
            block, tape = slice(start, start + ctx.rows), ctx.tape or []
            if not tape:
                _run(x[..., block], weight, new_weight, tape)
            grad_state = 2 * grad[block].T.contiguous()
            for step in reversed(range(len(x))):
                rows, gates, new, state = tape.pop()
                reset, update, recurrent = gates.view(3, size, -1)
                kept = grad_state * update
                grad_new = grad_state.sub_(kept)
                # Each gate's slot is overwritten by the gradient of its input.
                torch.sub(state, new, out=update).mul_(grad_new)
                _sigmoid_backward(grad_new, new, grad_input=grad_new)
                torch.mul(grad_new, recurrent, out=new)
                torch.mul(grad_new, reset, out=recurrent)
                _sigmoid_backward(new, reset, grad_input=reset)
                grad_new_weight.addmm_(rows[size:], grad_new.T)
                if grad_x is not None:
                    grad_x[step, :, block] = weight[:, size:].T @ gates + new_weight.T @ grad_new
                if step:
                    grad_weight += product(rows, gates)
                    grad_state = product(to_state, gates.T).add_(kept)
            first = rows[size - 1 :] @ gates.T
            grad_weight += torch.cat([first[:1].expand(size, -1), first[1:]])
        return grad_x, grad_weight.T, grad_new_weight.T, None
