import math
import time
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.parameter import is_lazy
from torch.utils.checkpoint import checkpoint

from ...errors import InputError
from ...ops.interpolation import interpolation_weights
from ...ops.operators import GraphOperators
from ...ops.supports import Supports
from ..conv.diffusion_layer import DiffusionLayer
from .fields import Field, bind
from .solvers import ADAPTIVE, FIXED_STEP, Integration, limit_error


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
    r"""Solves :math:`dx/dt = f(t, x, \text{graph})` from :math:`t = 0`, with torchdiffeq.

    After a call, ``nfe`` and ``seconds`` hold its number of function evaluations and its time.

    Args:
        func: A module that keeps the state's shape, such as an :class:`ODEFunc` or a PyG
            convolution. It is called as ``func(x, edge_index)``, and also gets the time if its
            ``forward`` has an argument ``t`` or ``time``, in any place.
        method: Adaptive: ``dopri5``, ``dopri8``, ``bosh3``, ``fehlberg2``, ``adaptive_heun``.
            Fixed-step: ``euler``, ``midpoint``, ``heun2``, ``heun3``, ``rk4``.
        step_size: The step of a fixed-step method. Its grid does not depend on the requested
            times, which are interpolated linearly.
        rtol: Relative tolerance of an adaptive method. One step size serves a whole batch.
        atol: Absolute tolerance of an adaptive method.
        first_training_step: The step that an adaptive method tries first in training mode. The
            solver's own guess is safe for any function, but often so small that a step is wasted.
            The tolerances hold either way.
        adjoint: Whether to save memory by recomputing in the backward pass. Adaptive methods
            solve the adjoint equation. That is inexact on a fixed grid, so fixed-step methods
            repeat each evaluation instead, which gives the exact gradient.
        max_nfe: The most evaluations that one solve may take, forward or backward.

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
        first_training_step: float | None = None,
        adjoint: bool = False,
        max_nfe: int = 10_000,
    ) -> None:
        super().__init__()
        if method not in FIXED_STEP + ADAPTIVE:
            raise InputError(f"'method' must be one of {FIXED_STEP + ADAPTIVE} (got {method!r})")
        if not step_size > 0:
            raise InputError(f"'step_size' must be positive (got {step_size})")
        if first_training_step is not None and not first_training_step > 0:
            raise InputError(f"'first_training_step' must be positive (got {first_training_step})")
        self.func, self.method, self.step_size = func, method, step_size
        self.first_training_step = first_training_step
        self.rtol, self.atol, self.adjoint, self.max_nfe = rtol, atol, adjoint, max_nfe
        self.nfe, self.seconds = 0, 0.0

    def reset_parameters(self) -> None:
        self.func.reset_parameters()  # type: ignore[operator]

    def compile(self, **options: Any) -> None:  # type: ignore[override]
        """Compiles the function with :func:`torch.compile`; a solve cannot be compiled whole."""
        self.func.compile(**options)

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
        times = _times(t)
        if torch.is_autocast_enabled(x.device.type):
            x = x.to(torch.promote_types(x.dtype, torch.float32))
        field, grid = bind(self.func, x, edge_index, edge_weight, kwargs), self._grid(times)
        knots = self._integrate(field, x, grid, [edge_weight, edge_index, *kwargs.values()])
        weights = None
        if not np.array_equal(grid, times):
            weights = interpolation_weights(times, grid, knots)
        self.seconds = time.perf_counter() - started
        return Solution(knots, weights, self.nfe, self.seconds)

    def _grid(self, times: np.ndarray) -> np.ndarray:
        if self.method in ADAPTIVE and times.max() > 0:
            return np.union1d(0, times)
        steps = max(math.ceil(times.max() / self.step_size - 1e-6), 1)
        if steps > self.max_nfe:
            raise limit_error(self.method, self.max_nfe)
        return np.arange(steps + 1) * self.step_size

    def _integrate(self, field: Field, x: Tensor, grid: np.ndarray, inputs: list[Any]) -> Tensor:
        self.nfe, sources = 0, None
        if x.numel() == 0:
            return x.expand(len(grid), *x.shape)
        if self.adjoint and any(map(is_lazy, self.func.parameters())):
            with torch.no_grad():
                field(x.new_zeros(()), x)
        if self.adjoint and self.method in FIXED_STEP:
            field = partial(checkpoint, field, use_reentrant=False)
        elif self.adjoint:
            sources = self._sources(inputs)
        # Diffusion is fastest with the nodes outermost in memory.
        dim = 0 if isinstance(self.func, DiffusionLayer) else x.dim() - 2
        solve = Integration(
            lambda t, state: field(t, state.movedim(dim, -2)).movedim(-2, dim),
            self.method,
            self.max_nfe,
        )
        start = x.movedim(-2, dim).contiguous()
        first_step = self.first_training_step if self.training else None
        knots = solve.run(start, grid, sources, first_step, rtol=self.rtol, atol=self.atol)
        self.nfe = solve.nfe
        return knots.movedim(dim + 1, -2)

    def _sources(self, inputs: list[Any]) -> list[Tensor]:
        """Every tensor that the function depends on, since the adjoint skips all others."""
        tensors: list[Any] = [*self.func.parameters()]
        for value in inputs:
            if isinstance(value, GraphOperators):
                weight = value.edge_weight  # if it is trained, the walks follow from it
                trained = weight is not None and weight.requires_grad
                tensors += [weight] if trained else value.walk_weights or []
            elif isinstance(value, Supports):
                tensors += [walk.edge_weight for walk in value.walks]
            else:
                tensors.append(value)
        return [value for value in tensors if isinstance(value, Tensor) and value.requires_grad]

    def extra_repr(self) -> str:
        return f"method={self.method!r}"


def _times(t: Any) -> np.ndarray:
    values = t if isinstance(t, list | tuple) else [t]
    if torch.is_grad_enabled() and any(getattr(v, "requires_grad", False) for v in values):
        raise InputError(
            "gradients do not reach 't'; detach it, or let the function scale its rate"
        )
    times = np.array(t.tolist() if isinstance(t, Tensor) else t, dtype=np.float64)
    if times.ndim != 1 or not len(times) or not (np.isfinite(times) & (times >= 0)).all():
        raise InputError("'t' must be a list of times, none of them negative")
    return times
