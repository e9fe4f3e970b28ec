from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn import Module
from torch_geometric.data import Data

from ...errors import InputError
from ...ops.gradient import net_inflow
from ...ops.interpolation import interpolation_weights
from ..ode.graph_ode import Solution
from ..signatures import named_arguments
from . import assembly
from .inputs import Inputs, Layout
from .results import QUANTILES, Decoding, Encoding, Forecast


class STDEN(Module):
    r"""Forecasts flows on edges: encode them as node potentials, evolve those, decode the gradient.

    ``STDEN()`` is the default model and :meth:`published` the one from `"STDEN: Towards
    Physics-Guided Neural Networks for Traffic Flow Prediction"
    <https://arxiv.org/abs/2209.00225>`_. Both work in the units they are given, which should be
    scaled to about 1, and take the graph with each call.

    Args:
        history: Steps read.
        horizon: Steps forecast.
        encoder: Replaces the encoder: ``encoder(data)`` returns potentials ``[B, N, Z]`` or an
            :class:`Encoding`.
        ode_func: Replaces the :class:`ODEFunc`: any layer that :class:`GraphODE` takes.
        decoder: Replaces the decoder: ``decoder(potential, data)`` maps ``[steps, ..., N, Z]`` to
            flows ``[..., E, steps, F]`` or a :class:`Decoding`. It also gets those of these
            arguments that its ``forward`` names:

            - ``encoding``: the encoder's result.
            - ``steps``: the steps to forecast as an array, or ``None`` for 1 to ``horizon``.
            - ``knot_weights``: ``potential`` is then the few states that the solver computed, and
              this ``[steps + 1, knots]`` mixes them into each step and the end of the horizon.

        preset: ``"default"`` or ``"published"``.
        **options: Sizes of the data (``input_dim``, ``output_dim``, ``num_edges``, ``edge_dim``,
            ``covariate_dim``, ``context_dim``; see ``FlowDataset.model_sizes``), of the parts
            (``latent_dim``, ``hidden_dim``, ``embedding_dropout``, ``adaptive``, ``rnn_units``,
            ``n_traj_samples``, ``filter_type``, ``gen_dim``, ``gen_layers``, ``gcn_step``) and of
            the solver (``ode_method``, ``step_size``, ``rtol``, ``atol``, ``adjoint``,
            ``max_nfe``).

    Shapes:
        - input: a ``Data`` or ``Batch`` with ``edge_index`` ``[2, E]`` and ``edge_flow``
          ``[E, history, input_dim]``, or ``[B, E, history, input_dim]`` over one graph
        - output: ``[E, horizon, output_dim]`` or ``[B, E, horizon, output_dim]``, for the first
          ``output_dim`` channels
    """

    def __init__(
        self,
        history: int = 12,
        horizon: int = 12,
        *,
        encoder: Module | None = None,
        ode_func: Module | None = None,
        decoder: Module | None = None,
        preset: str = "default",
        **options: Any,
    ) -> None:
        super().__init__()
        config = assembly.settings(preset, history, horizon, options)
        self.history, self.horizon = config["history"], config["horizon"]
        self.input_dim, self.output_dim = config["input_dim"], config["output_dim"]
        self.n_traj_samples, self.preset = config["n_traj_samples"], preset
        # Whether a shift of all flows, `edge_zero` among them, only shifts the forecast.
        self.adaptive = config.get("adaptive", False) and encoder is decoder is None
        self.config = config if encoder is ode_func is decoder is None else None
        self._inputs = Inputs(self.input_dim)
        ode = assembly.make_ode(config, ode_func)
        if encoder is None:
            encoder = assembly.make_encoder(config, getattr(ode.func, "drive_dim", 0))
        self.encoder, self.ode = encoder, ode
        self.decoder = assembly.make_decoder(config) if decoder is None else decoder

    @classmethod
    def published(cls, history: int = 12, horizon: int = 12, **options: Any) -> STDEN:
        """The paper's model with the authors' settings. It reads a history of any length."""
        return cls(history, horizon, preset="published", **options)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> STDEN:
        """A new model with another's ``config``, which is ``None`` if that has custom parts."""
        return cls(**config)

    def reset_parameters(self) -> None:
        """Resets all learnable parameters."""
        # Innermost first, so that a part has the last word on its layers.
        for module in reversed(list(self.modules())[1:]):
            if hasattr(module, "reset_parameters"):
                module.reset_parameters()  # type: ignore[operator]

    def compile(self, **options: Any) -> None:  # type: ignore[override]
        """Compiles the encoder, the ODE's function and the decoder with :func:`torch.compile`."""
        for part in (self.encoder, self.ode, self.decoder):
            part.compile(**options)

    def forward(self, data: Data) -> Tensor:
        """The forecast: a mean of sampled trajectories in training, deterministic in eval."""
        return self.decode(data).flow

    def decode(self, data: Data) -> Decoding:
        """Like :meth:`forward`, with the interval's widths, for a loss on both."""
        samples = self.n_traj_samples if self.training else 0
        (flow, widths), _, layout = self._run(data, None, samples, None, None)
        if flow.dim() == 5:
            flow, widths = flow.mean(0), None if widths is None else widths.mean(1)
        return Decoding(layout.edges(flow), None if widths is None else layout.edges(widths))

    def forecast(
        self,
        data: Data,
        num_samples: int = 0,
        *,
        steps: Sequence[float] | Tensor | None = None,
        generator: Generator | None = None,
        noise: Tensor | None = None,
    ) -> Forecast:
        """The forecast with its uncertainty, its field and its cost.

        Args:
            data: As for :meth:`forward`.
            num_samples: How many samples to draw. An encoder with a ``std`` gives sampled
                trajectories. Otherwise each edge's sample is a random quantile of its interval,
                the same at all steps and independent of other edges.
            steps: The steps to forecast, from 1 to ``horizon``, whole or not.
            generator: The source of randomness.
            noise: Standard normal draws for the initial potentials, ``[samples, ..., N, Z]``.
        """
        (flow, widths), solution, layout = self._run(data, steps, num_samples, generator, noise)
        potential = solution.states.movedim(0, -2)
        samples = trajectories = quantiles = None
        if flow.dim() == 5:
            samples, trajectories = flow, layout.nodes(potential)
            flow, potential = flow.mean(0), potential.mean(0)
            widths = None if widths is None else widths.mean(1)
        if widths is not None:
            quantiles = torch.stack([flow - widths[0], flow + widths[1]])
            if samples is None and num_samples:
                draw = _normal((num_samples, *flow.shape[:2], 1, flow.size(-1)), flow, generator)
                draw = draw / NormalDist().inv_cdf(QUANTILES[1])
                samples = flow + draw * torch.where(draw < 0, widths[0], widths[1])
        elif samples is not None:
            rank = np.array(QUANTILES) * (len(samples) - 1)
            weights = interpolation_weights(rank, np.arange(len(samples)), samples)
            quantiles = torch.tensordot(weights, samples.sort(0).values, 1)
        inflow = net_inflow(flow, layout.graph.edge_index, layout.graph.num_nodes, dim=1)
        return Forecast(
            mean=layout.edges(flow),
            quantiles=None if quantiles is None else layout.edges(quantiles),
            samples=None if samples is None else layout.edges(samples),
            potential=layout.nodes(potential),
            trajectories=trajectories,
            inflow=layout.nodes(inflow),
            nfe=solution.nfe,
            seconds=solution.seconds,
        )

    def _run(
        self,
        given: Data,
        steps: Any,
        samples: int,
        generator: Generator | None,
        noise: Tensor | None,
    ) -> tuple[Decoding, Solution, Layout]:
        whole = np.arange(1, self.horizon + 1)
        at = whole if steps is None else np.array([float(step) for step in steps])
        if not len(at) or not ((at >= 1) & (at <= self.horizon)).all():
            raise InputError(f"'steps' must lie between 1 and {self.horizon} (got {at.tolist()})")
        data, layout = self._inputs(given, next(self.parameters(), torch.empty(0)).dtype)
        encoding = self.encoder(data)
        encoding = encoding if isinstance(encoding, Encoding) else Encoding(encoding)
        start = _initial_state(encoding, data.edge_flow.size(0), samples, generator, noise)
        drive = {} if encoding.drive is None else {"drive": encoding.drive}
        graph, times = layout.graph.whole, (at - 1) / self.horizon
        wanted = named_arguments(self.decoder)
        offered: dict[str, Any] = {"encoding": encoding, "steps": None if steps is None else at}
        if "knot_weights" in wanted:
            solution = self.ode.solve(start, graph, None, [*times, 1], **drive)
            potential, offered["knot_weights"] = solution.knots, solution.knot_weights
            solution = solution._replace(weights=offered["knot_weights"][:-1])
        else:
            solution = self.ode.solve(start, graph, None, times, **drive)
            potential = solution.states
        decoding = self.decoder(potential, data, **{k: offered[k] for k in offered if k in wanted})
        decoding = decoding if isinstance(decoding, Decoding) else Decoding(decoding)
        expected = (*start.shape[:-2], layout.graph.num_edges, len(at))
        if decoding.flow.shape[:-1] != expected:
            raise InputError(
                f"the decoder must return the shape {[*expected, 'channels']} "
                f"(got {list(decoding.flow.shape)})"
            )
        return decoding, solution, layout


def _normal(shape: Sequence[int], like: Tensor, generator: Generator | None) -> Tensor:
    device = like.device if generator is None else generator.device
    return torch.randn(*shape, generator=generator, dtype=like.dtype, device=device).to(like.device)


def _initial_state(
    encoding: Encoding,
    windows: int,
    samples: int,
    generator: Generator | None,
    noise: Tensor | None,
) -> Tensor:
    mean = encoding.mean.expand(windows, -1, -1)
    if encoding.std is None and noise is not None:
        raise InputError("'noise' needs an encoder that gives a 'std', as the published one does")
    if encoding.std is None or (noise is None and not samples):
        return mean
    if noise is None:
        noise = _normal((samples, *mean.shape), mean, generator)
    if noise.shape[1:].numel() != mean.numel() or noise.size(-1) != mean.size(-1):
        raise InputError(
            f"'noise' must have shape {['samples', *mean.shape]} (got {list(noise.shape)})"
        )
    return mean + encoding.std * noise.reshape(len(noise), *mean.shape)
