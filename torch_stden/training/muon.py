"""The default recipe's optimiser."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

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
        weights, pushes = [weight for weight in group["params"] if weight.grad is not None], []
        for weight in weights:
            state = self.state[weight]
            if not state:
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
            state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
            pushes.append(weight.grad.lerp(state["momentum"], _MOMENTUM))
        for weight, direction in zip(weights, orthogonalised(pushes), strict=True):
            size = group["lr"] * group["muon"] * max(weight.size(0) / weight.size(1), 1) ** 0.5
            weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(direction, alpha=size)


def orthogonalised(matrices: list[Tensor]) -> list[Tensor]:
    """The ``matrices`` with their singular values brought near 1, and those that are 0 left so."""
    tall = [matrix if len(matrix) >= matrix.size(1) else matrix.T for matrix in matrices]
    # Rows of zeros change nothing, so all of one width make one batch.
    for width in {matrix.size(1) for matrix in tall}:
        places = [i for i, matrix in enumerate(tall) if matrix.size(1) == width]
        batch = _newton_schulz(pad_sequence([tall[i] for i in places], batch_first=True))
        for i, matrix in zip(places, batch, strict=True):
            tall[i] = matrix[: len(tall[i])]
    return [
        new if new.shape == old.shape else new.T for old, new in zip(matrices, tall, strict=True)
    ]


def _newton_schulz(batch: Tensor) -> Tensor:
    first, third, fifth = _COEFFICIENTS
    with torch.autocast(batch.device.type, enabled=False):
        batch = batch / (batch.norm(dim=(1, 2), keepdim=True) + 1e-12)
        for _ in range(_ROUNDS):
            gram = batch.mT @ batch
            batch = batch.baddbmm(
                batch, gram.baddbmm(gram, gram, beta=third, alpha=fifth), beta=first
            )
    return batch
