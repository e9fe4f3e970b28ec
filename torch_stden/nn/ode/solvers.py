"""Runs torchdiffeq within a limit, and turns its failures into ``SolverError``."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torchdiffeq import odeint, odeint_adjoint

from ...errors import InputError
from ...ops.checks import is_traced, may_read
from .fields import Field
from .slope_space import SlopeSpace
from .unrolled import TABLEAUS, unrolled_solve

FIXED_STEP = tuple(TABLEAUS)
ADAPTIVE = ("dopri5", "dopri8", "bosh3", "fehlberg2", "adaptive_heun")
_NOT_FINITE = (
    "the ODE state or its gradient is not finite; check the input for NaN and infinity, scale it "
    "to about 1, and lower 'step_size' or the learning rate"
)


class SolverError(RuntimeError):
    """A solve, forward or backward, needed too many evaluations or stopped being finite."""


def limit_error(method: str, max_nfe: int) -> SolverError:
    remedy = "'rtol' and 'atol'" if method in ADAPTIVE else "'step_size'"
    return SolverError(
        f"{method} needs more than max_nfe={max_nfe} evaluations; raise {remedy} or 'max_nfe', "
        "or, if this appeared during training, lower the learning rate"
    )


class Integration:
    """One solve of ``field``, whose evaluations it counts in ``nfe``."""

    def __init__(self, field: Field, method: str, max_nfe: int) -> None:
        self.field, self.method, self.max_nfe, self.nfe = field, method, max_nfe, 0
        if method in ADAPTIVE:  # torchdiffeq looks for these names
            self.callback_step = self.callback_step_adjoint = _check_step

    def __call__(self, t: Tensor, state: Tensor) -> Tensor:
        self.nfe += 1
        if self.nfe > self.max_nfe:
            raise limit_error(self.method, self.max_nfe)
        return self.field(t, state).to(state.dtype)

    def run(
        self,
        x: Tensor,
        grid: np.ndarray,
        adjoint_for: Sequence[Tensor] | None,
        first_step: float | None,
        **tolerance: float,
    ) -> Tensor:
        """The states on ``grid``; with the adjoint method, if given the tensors that need it."""
        adaptive = self.method in ADAPTIVE
        if is_traced():
            if adaptive:
                raise InputError(f"export and torch.func need a fixed-step method: {FIXED_STEP}")
            return unrolled_solve(self, x, grid, self.method)
        dtype = torch.float64 if adaptive else torch.promote_types(x.dtype, torch.float)
        t = torch.from_numpy(grid).to(x.device, dtype, non_blocking=True)
        if not adaptive:
            knots = odeint(self, x, t, method=self.method)
        elif adjoint_for is None:
            space = SlopeSpace(self, _check_step, **tolerance)
            knots = space.solve(x, grid, self.method, first_step)
        else:
            options = {"options": {"first_step": first_step}, "adjoint_options": {}, **tolerance}
            knots = odeint_adjoint(
                self, x, t, method=self.method, adjoint_params=adjoint_for, **options
            )
            if knots.requires_grad:  # each backward solve has the whole limit
                knots.register_hook(lambda _: setattr(self, "nfe", 0))
        if may_read(knots) and not knots[-1].detach().sum(dtype=dtype).isfinite():
            raise SolverError(_NOT_FINITE)
        return knots


def _check_step(t: Tensor, state: Tensor | tuple[Tensor, ...], dt: Tensor) -> None:
    parts = state if isinstance(state, tuple) else (state,)
    if not (t.abs() + dt > t.abs() and all(part.detach().sum().isfinite() for part in parts)):
        raise SolverError(_NOT_FINITE)
