"""The default recipe's optimiser."""

from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
_ROUNDS, _COEFFICIENTS = 5, (3.4445, -4.7750, 2.0315)  # of Jordan et al.'s Newton-Schulz iteration


class MuonAdamW(torch.optim.AdamW):
    """AdamW, but with Muon's orthogonalised steps for the groups that have a ``muon`` factor.

    That factor multiplies the group's learning rate, though not its weight decay. torch's own Muon
    is a second optimiser to step, and works in bfloat16, which most CPUs only emulate.
    """

    def step(self, closure: Any = None) -> Any:
        with torch.enable_grad():
            loss = None if closure is None else closure()
        groups = self.param_groups
        self.param_groups = [group for group in groups if "muon" not in group]
        try:
            super().step()
        finally:
            self.param_groups = groups
        for group in groups:
            if "muon" in group:
                self._step_matrices(group)
        return loss

    @torch.no_grad()
    def _step_matrices(self, group: dict[str, Any]) -> None:
        for weight in group["params"]:
            if weight.grad is None:
                continue
            state = self.state[weight]
            if not state:
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
            state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
            direction = orthogonalised(weight.grad.lerp(state["momentum"], _MOMENTUM))
            size = group["lr"] * group["muon"] * max(weight.size(0) / weight.size(1), 1) ** 0.5
            weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(direction, alpha=size)


def orthogonalised(matrix: Tensor) -> Tensor:
    """``matrix`` with its singular values brought near 1, and those that are 0 left so."""
    if matrix.size(0) > matrix.size(1):
        return orthogonalised(matrix.T).T
    first, third, fifth = _COEFFICIENTS
    with torch.autocast(matrix.device.type, enabled=False):
        matrix = matrix / (matrix.norm() + 1e-12)
        for _ in range(_ROUNDS):
            gram = matrix @ matrix.T
            matrix = matrix.addmm(
                gram.addmm(gram, gram, beta=third, alpha=fifth), matrix, beta=first
            )
    return matrix
