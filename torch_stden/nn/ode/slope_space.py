"""Lets torchdiffeq's adaptive methods work on a few numbers in place of a large state."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torchdiffeq import odeint

from .fields import Field

_SLOTS = 16  # dopri8 mixes the most slopes in a step, 14


class _Step(NamedTuple):
    """A step's first state, its mix, and the slopes by their place in a mix."""

    state: Tensor
    mix: Tensor
    slopes: dict[int, Tensor]

    def change(self, mix: Tensor) -> Tensor:
        weights = mix.tolist()
        terms = [(slope, weights[slot]) for slot, slope in self.slopes.items() if weights[slot]]
        total = terms[0][0] * terms[0][1] if terms else torch.zeros_like(self.state)
        for slope, weight in terms[1:]:
            total.add_(slope, alpha=weight)
        return total

    def state_at(self, mix: Tensor) -> Tensor:
        return self.change(mix - self.mix).add_(self.state)

    def states_at(self, mixes: Tensor) -> Tensor:
        weights = (mixes - self.mix)[:, list(self.slopes)].to(self.state)
        with torch.autocast(self.state.device.type, enabled=False):
            slopes = torch.stack(list(self.slopes.values()))
            return torch.tensordot(weights, slopes, 1) + self.state


class SlopeSpace:
    """One solve of ``field``, in which the solver's state is how much of each slope it has added.

    A Runge-Kutta method only adds up slopes, so it takes the same steps on such mixes as on states.
    On states, torchdiffeq's backward pass would copy the whole solution once per requested time.

    Args:
        field: The ODE.
        check_step: Gets each step's time, first state and length.
        rtol, atol: The tolerances.
    """

    def __init__(
        self, field: Field, check_step: Callable[..., None], rtol: float, atol: float
    ) -> None:
        self.field, self.check_step, self.rtol, self.atol = field, check_step, rtol, atol
        self._units = torch.eye(_SLOTS, dtype=torch.float64, device="cpu")

    def solve(self, x: Tensor, grid: np.ndarray, method: str, first_step: float | None) -> Tensor:
        """The states on ``grid``, which starts at the time of ``x``."""
        # Place 0 is lent to `x`, since the solver's guess of a first step asks for its norm.
        start, self._carried = self._units[0], 1
        self._step, self._latest, self._guessing = _Step(x, start, {0: x}), x, True
        self._times, self._wanted = torch.from_numpy(grid), list[tuple[Tensor, _Step]]()
        options = {"norm": self._norm, "first_step": first_step}
        mixes = odeint(self, start, self._times, rtol=0, atol=1, method=method, options=options)
        later = [step.states_at(mixes[inside]) for inside, step in self._wanted]
        return torch.cat([x.unsqueeze(0), *later])

    def __call__(self, t: Tensor, mix: Tensor) -> Tensor:
        slopes, self._latest = self._step.slopes, self._step.state_at(mix)
        slot = min(set(range(_SLOTS)) - slopes.keys())
        slopes[slot] = self.field(self._latest.new_full((), t.item()), self._latest)
        return self._units[slot]

    def callback_step(self, t: Tensor, mix: Tensor, dt: Tensor) -> None:
        """A step begins with one slope, the last of the latest accepted step."""
        slopes = {self._carried: self._step.slopes[self._carried]}
        self._step, self._guessing = _Step(self._step.state_at(mix), mix, slopes), False
        self.check_step(t, self._step.state, dt)

    def callback_accept_step(self, t: Tensor, mix: Tensor, dt: Tensor) -> None:
        self._carried = next(reversed(self._step.slopes))
        if (inside := (t < self._times) & (self._times <= t + dt)).any():
            self._wanted.append((inside, self._step))

    @torch.no_grad()
    def _norm(self, mix: Tensor) -> Tensor:
        """The usual norm, in tolerances. No gradient flows through the choice of step size."""
        # The latest stage is the step's end or, in the methods of second order, near it.
        size = self._step.state.abs()
        size = size if self._guessing else size.maximum(self._latest.abs())
        error = self._step.change(mix) / size.mul_(self.rtol).add_(self.atol)
        return error.square_().mean().sqrt().to(mix)
