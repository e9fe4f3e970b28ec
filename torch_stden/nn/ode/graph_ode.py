import math
import time
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module
from torch.utils.checkpoint import checkpoint
from torchdiffeq import odeint, odeint_adjoint

from ...errors import InputError
from ...ops.checks import may_read
from ...ops.interpolation import interpolation_weights
from ...ops.operators import GraphOperators
from ...ops.supports import Supports
from .fields import bind
from .ode_func import Field, ODEFunc
from .unrolled import unrolled_solve

FIXED_STEP = ("euler", "midpoint", "heun2", "heun3", "rk4")
ADAPTIVE = ("dopri5", "dopri8", "bosh3", "fehlberg2", "adaptive_heun")


class SolverError(RuntimeError):
    """A solve needed too many evaluations, or its state stopped being finite."""


class Solution(NamedTuple):
    """A solve's states and cost.

    Args:
        knots: The states that the solver computed, ``[knots, ..., N, C]``.
        weights: Each requested time as a mix of the knots, ``[times, knots]``; ``None`` if the
            knots are the requested times.
        nfe: Number of function evaluations.
        seconds: Time taken on the host.
    """

    knots: Tensor
    weights: Tensor | None
    nfe: int
    seconds: float

    @property
    def knot_weights(self) -> Tensor:
        """``weights`` as a matrix in any case."""
        if self.weights is not None:
            return self.weights
        return torch.eye(len(self.knots), dtype=self.knots.dtype, device=self.knots.device)

    @property
    def states(self) -> Tensor:
        """The states at the requested times, ``[times, ..., N, C]``."""
        if self.weights is None:
            return self.knots
        with torch.autocast(self.knots.device.type, enabled=False):
            return torch.tensordot(self.weights, self.knots.movedim(-2, 1), 1).movedim(1, -2)


class GraphODE(Module):
    r"""Solves :math:`dx/dt = f(x, \text{graph})` from :math:`t = 0`, with torchdiffeq.

    After a call, ``nfe`` and ``seconds`` hold its number of function evaluations and its time.

    Args:
        func: An :class:`ODEFunc`, or any PyG convolution that keeps the number of channels.
        method: Adaptive: ``dopri5``, ``dopri8``, ``bosh3``, ``fehlberg2``, ``adaptive_heun``.
            Fixed-step: ``euler``, ``midpoint``, ``heun2``, ``heun3``, ``rk4``.
        step_size: The step of a fixed-step method. Its grid does not depend on the requested
            times, which are interpolated linearly.
        rtol: Relative tolerance of an adaptive method. One step size serves a whole batch.
        atol: Absolute tolerance of an adaptive method.
        adjoint: Whether to save memory by recomputing in the backward pass. Adaptive methods
            solve the adjoint equation. That is inexact on a fixed grid, so fixed-step methods
            repeat each evaluation instead, which gives the exact gradient.
        max_nfe: The most evaluations that one solve may take.

    Shapes:
        - input: the state at :math:`t = 0`, ``[..., N, C]``; the graph; optional times ``[T]``
        - output: the state at :math:`t = 1`, or ``[T, ..., N, C]`` at the given times
    """

    def __init__(
        self,
        func: Module,
        method: str = "dopri5",
        *,
        step_size: float = 0.25,
        rtol: float = 1e-5,
        atol: float = 1e-5,
        adjoint: bool = False,
        max_nfe: int = 10_000,
    ) -> None:
        super().__init__()
        if method not in FIXED_STEP + ADAPTIVE:
            raise InputError(f"'method' must be one of {FIXED_STEP + ADAPTIVE} (got {method!r})")
        if not step_size > 0:
            raise InputError(f"'step_size' must be positive (got {step_size})")
        self.func, self.method, self.step_size = func, method, step_size
        self.rtol, self.atol, self.adjoint, self.max_nfe = rtol, atol, adjoint, max_nfe
        self.compile_options: dict[str, Any] | None = None
        self.nfe, self.seconds = 0, 0.0

    def reset_parameters(self) -> None:
        self.func.reset_parameters()  # type: ignore[operator]

    def compile(self, **options: Any) -> None:  # type: ignore[override]
        """Compiles the function with :func:`torch.compile`; a solve cannot be compiled whole."""
        self.compile_options = options

    def forward(
        self,
        x: Tensor,
        edge_index: Any,
        edge_weight: Tensor | None = None,
        t: Tensor | Sequence[float] | None = None,
        **kwargs: Any,
    ) -> Tensor:
        """Further keyword arguments, such as ``edge_type``, go to the function."""
        states = self.solve(x, edge_index, edge_weight, [1.0] if t is None else t, **kwargs).states
        return (states[0] if t is None else states).contiguous()

    @torch.compiler.disable
    def solve(
        self,
        x: Tensor,
        edge_index: Any,
        edge_weight: Tensor | None,
        t: Tensor | Sequence[float] | np.ndarray,
        **kwargs: Any,
    ) -> Solution:
        """Like :meth:`forward`, but returns a :class:`Solution`."""
        started = time.perf_counter()
        times = np.array(t.tolist() if isinstance(t, Tensor) else t, dtype=np.float64)
        if times.ndim != 1 or not len(times) or not (np.isfinite(times) & (times >= 0)).all():
            raise InputError("'t' must be a list of times, none of them negative")
        if torch.is_autocast_enabled(x.device.type):
            x = x.to(torch.promote_types(x.dtype, torch.float32))
        field = bind(self.func, x, edge_index, edge_weight, kwargs)
        if self.compile_options is not None:
            field = torch.compile(field, **self.compile_options)
        grid, node_dim = self._grid(times), 0 if isinstance(self.func, ODEFunc) else -2
        inputs = [edge_weight, edge_index, *kwargs.values()]
        knots = self._integrate(field, x.movedim(-2, node_dim).contiguous(), grid, inputs)
        weights = None
        if not np.array_equal(grid, times):
            weights = interpolation_weights(times, grid, knots)
        self.seconds = time.perf_counter() - started
        knots = knots.movedim(1, -2) if node_dim == 0 else knots
        return Solution(knots, weights, self.nfe, self.seconds)

    def _grid(self, times: np.ndarray) -> np.ndarray:
        if self.method in ADAPTIVE and times.max() > 0:
            return np.union1d(0, times)
        steps = max(math.ceil(times.max() / self.step_size - 1e-6), 1)
        if steps > self.max_nfe:
            raise self._limit_error()
        return np.arange(steps + 1) * self.step_size

    def _integrate(self, field: Field, x: Tensor, grid: np.ndarray, inputs: list[Any]) -> Tensor:
        self.nfe, solving = 0, True
        if x.numel() == 0:
            return x.expand(len(grid), *x.shape)
        solver: Any = odeint
        if self.adjoint and self.method in FIXED_STEP:
            field = partial(checkpoint, field, use_reentrant=False)
        elif self.adjoint:
            solver = partial(odeint_adjoint, adjoint_params=self._sources(inputs))

        def rate(_: Tensor, state: Tensor) -> Tensor:
            self.nfe += solving
            if solving and self.nfe > self.max_nfe:
                raise self._limit_error()
            return field(state).to(state.dtype)

        if torch.compiler.is_exporting():
            if self.method in ADAPTIVE:
                raise InputError(f"an export needs a fixed-step method: one of {FIXED_STEP}")
            return unrolled_solve(rate, x, grid, self.method)
        dtype = (
            torch.float64 if self.method in ADAPTIVE else torch.promote_types(x.dtype, torch.float)
        )
        t = torch.from_numpy(grid).to(x.device, dtype, non_blocking=True)
        try:
            knots = solver(rate, x, t, method=self.method, rtol=self.rtol, atol=self.atol)
        except AssertionError as error:  # how torchdiffeq reports both of these
            if "underflow in dt" not in str(error) and "non-finite" not in str(error):
                raise
            raise self._divergence_error() from None
        solving = False
        if may_read(knots) and not knots[-1].detach().sum(dtype=dtype).isfinite():
            raise self._divergence_error()
        return knots

    def _sources(self, inputs: list[Any]) -> list[Tensor]:
        """Every tensor that the function depends on, since the adjoint skips all others."""
        tensors: list[Any] = [*self.func.parameters()]
        for value in inputs:
            if isinstance(value, Supports):
                tensors += [weight for _, weight in value.directions]
            else:
                tensors.append(value.edge_weight if isinstance(value, GraphOperators) else value)
        return [value for value in tensors if isinstance(value, Tensor) and value.requires_grad]

    def _limit_error(self) -> SolverError:
        remedy = "'rtol' and 'atol'" if self.method in ADAPTIVE else "'step_size'"
        return SolverError(
            f"{self.method} needs more than max_nfe={self.max_nfe} evaluations; raise {remedy} or "
            "'max_nfe', or, if this appeared during training, lower the learning rate"
        )

    def _divergence_error(self) -> SolverError:
        return SolverError(
            "the ODE state is not finite; check the input for NaN and infinity, scale it to about "
            "1, and lower 'step_size' or the learning rate"
        )

    def extra_repr(self) -> str:
        return f"method={self.method!r}"
