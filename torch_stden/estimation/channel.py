"""One channel's estimator: how it is learned from hidden counters, and applied."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from .baselines import harmonic_interpolation, least_divergence
from .intervals import LEVELS, calibrate, error_scale
from .links import Links
from .sizes import estimate_sizes
from .spread import Spread, fit_weights
from .trials import FOLDS, Trials

MOST_STEPS, FEWEST_STEPS, SAMPLE_VALUES = 256, 24, 2_000_000
FLOOR = 0.6  # of the low end of a counter's usual share


@dataclass(eq=False)
class ChannelModel:
    """What has been learned about one channel.

    Args:
        links: The network.
        known: The counters whose flows are spread, ``[E]``.
        signed: Whether flows can be negative.
        unit: The counters' mean absolute flow. ``size``, ``width`` and ``noise`` are in this unit.
        size: Each link's mean absolute flow, ``[E]``.
        weights: For the terms of :class:`Spread`.
        width: For :func:`error_scale`, ``[E]``; NaN where no counter is connected.
        noise: Likewise.
        quantiles: Of the errors on hidden counters, in units of their scale.
        floor: Each counter's least plausible flow, ``[E]``, as a share of :meth:`expected`.
    """

    links: Links
    known: np.ndarray
    signed: bool
    unit: float
    size: np.ndarray
    weights: np.ndarray
    width: np.ndarray
    noise: float
    quantiles: np.ndarray
    floor: np.ndarray

    @cached_property
    def spread(self) -> Spread:
        return Spread(self.links, self.known, self.size, self.signed)

    def expected(self, flow: np.ndarray) -> np.ndarray:
        """Each link's mean times the counters' overall level in ``flow``, ``[E, K]``."""
        return _expected(self.size, np.where(self.known[:, None], flow, np.nan))

    def complete(self, flow: np.ndarray) -> np.ndarray:
        """Replaces the NaN in ``flow`` by what is expected."""
        return np.where(np.isnan(flow), self.expected(flow), flow)

    def estimate(self, flow: np.ndarray) -> np.ndarray:
        """All links' flows from ``flow``, ``[E, K]``, which is read at the known links."""
        return np.where(np.isnan(self.width)[:, None], np.nan, self.spread(flow, self.weights))

    def margins(self, flow: np.ndarray, estimate: np.ndarray, level: float) -> list[np.ndarray]:
        """How far the interval at ``level`` reaches below and above the estimate."""
        traffic = self.spread.level(abs(flow))
        scale = error_scale(self.width[:, None], self.noise * self.unit, traffic, estimate)
        low, high = np.interp([(1 - level) / 2, (1 + level) / 2], LEVELS, self.quantiles)
        return [max(-low, 0) * scale, max(high, 0) * scale]

    def state_dict(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        return {k: torch.tensor(v) if isinstance(v, np.ndarray) else v for k, v in values.items()}

    @classmethod
    def from_state_dict(cls, links: Links, state: dict[str, Any]) -> "ChannelModel":
        return cls(links, **{k: v.numpy() if torch.is_tensor(v) else v for k, v in state.items()})


def learn_channel(
    links: Links,
    trials: Trials,
    series: tuple[np.ndarray, np.ndarray],
    unit: float,
    signed: bool,
    rng: np.random.Generator,
    progress: tqdm,
) -> tuple[ChannelModel, dict[str, float]]:
    """Learns from the counters' ``series``, ``[steps, counters]`` with gaps and filled.

    Returns:
        The model; and its WAPE and the baselines' on the hidden counters.
    """
    size, error = estimate_sizes(links, trials, rng, progress)
    known, count = trials.team >= 0, np.clip(SAMPLE_VALUES // links.count, FEWEST_STEPS, MOST_STEPS)
    steps = rng.permutation(np.flatnonzero(~np.isnan(series[0]).all(1)))[:count]
    readings, flow = np.zeros((2, links.count, len(steps)))
    readings[known], flow[known] = (values[steps].T / unit for values in series)

    cells, columns = [], []
    for trial in range(FOLDS):
        seen = ~np.isnan(trials.counts[:, trial])
        spread = Spread(links, seen, size[:, trial], signed)
        given = flow * seen[:, None]
        hidden = np.nonzero(trials.scored[:, trial, None] & ~np.isnan(readings))
        baselines = [
            method(links, seen, given) for method in (harmonic_interpolation, least_divergence)
        ]
        tables = [readings, spread.level(abs(given)), *baselines, *spread.terms(given)]
        columns.append(np.stack([table[hidden] for table in tables], 1))
        cells.append(np.stack([hidden[0], np.full(len(hidden[0]), trial)]))
    (edge, trial_of), rows = np.concatenate(cells, 1), np.concatenate(columns)
    (truth, level, harmonic, divergence), terms = rows[:, :4].T, rows[:, 4:]

    second = trials.team[edge] % 2 == 1
    halves = [
        fit_weights(terms[half], truth[half], len(np.unique(edge[half])), signed)
        for half in (second, ~second)
    ]
    estimate = np.where(second, terms @ halves[1], terms @ halves[0])
    lowest = -np.inf if signed else 0
    estimate = estimate.clip(lowest)
    results = np.stack([truth, estimate, level])
    width, noise, quantiles = calibrate(links, trials, size, error, (edge, trial_of), results)
    width[np.isinf(trials.hops[:, -1])] = np.nan
    progress.update()

    methods = {"wape": estimate, "harmonic_wape": harmonic, "least_divergence_wape": divergence}
    total = abs(truth).sum() + 1e-30
    scores = {k: float(abs(v.clip(lowest) - truth).sum() / total) for k, v in methods.items()}
    floor = np.zeros(links.count)
    share = flow[known] / (_expected(size[known, -1], abs(flow[known])) + 1e-30)
    floor[known] = FLOOR * np.quantile(share, 0.02, axis=1)
    learned = size[:, -1], np.mean(halves, 0), width, noise, quantiles, floor
    return ChannelModel(links, known, signed, unit, *learned), scores


def _expected(size: np.ndarray, flow: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):  # a step without any flow
        return np.outer(size, np.nansum(flow, 0) / (size @ ~np.isnan(flow)))
