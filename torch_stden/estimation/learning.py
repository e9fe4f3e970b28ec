"""Learns a channel's model from hidden counters, and scores it on them."""

from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from .baselines import harmonic_interpolation, least_divergence
from .channel import ChannelModel, expected_flow
from .intervals import calibrate
from .links import Links
from .sizes import estimate_sizes
from .spread import Spread, fit_weights
from .trials import FOLDS, Trials

FEWEST_STEPS, MOST_STEPS, SAMPLE_VALUES = 24, 256, 2_000_000
FLOOR = 0.6  # of the low end of a counter's usual share


class HiddenReadings(NamedTuple):
    """A row per hidden reading, with what its trial made of it."""

    edge: np.ndarray
    trial: np.ndarray
    truth: np.ndarray
    level: np.ndarray
    harmonic: np.ndarray
    least_divergence: np.ndarray
    terms: np.ndarray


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
    folds = [_hide(links, trials, trial, size, signed, readings, flow) for trial in range(FOLDS)]
    hidden = HiddenReadings(*map(np.concatenate, zip(*folds, strict=True)))

    # Each half of the counters is estimated with the weights that the other half gives.
    odd, lowest = trials.team[hidden.edge] % 2 == 1, -np.inf if signed else 0
    of_odd, of_even = (
        fit_weights(hidden.terms[half], hidden.truth[half], len(set(hidden.edge[half])), signed)
        for half in (odd, ~odd)
    )
    estimate = np.where(odd, hidden.terms @ of_even, hidden.terms @ of_odd).clip(lowest)
    results = np.stack([hidden.truth, estimate, hidden.level])
    cell = hidden.edge, hidden.trial
    width, noise, quantiles = calibrate(links, trials, size, error, cell, results)
    width[np.isinf(trials.hops[:, -1])] = np.nan
    floor = np.zeros(links.count)
    share = flow[known] / (expected_flow(size[known, -1], abs(flow[known])) + 1e-30)
    floor[known] = FLOOR * np.quantile(share, 0.02, axis=1)
    progress.update()

    def wape(flow: np.ndarray) -> float:
        return float(
            abs(flow.clip(lowest) - hidden.truth).sum() / (abs(hidden.truth).sum() + 1e-30)
        )

    learned = size[:, -1], (of_odd + of_even) / 2, width, noise, quantiles, floor
    return ChannelModel(links, known, signed, unit, *learned), {
        "wape": wape(estimate),
        "harmonic_wape": wape(hidden.harmonic),
        "least_divergence_wape": wape(hidden.least_divergence),
    }


def _hide(
    links: Links,
    trials: Trials,
    trial: int,
    size: np.ndarray,
    signed: bool,
    readings: np.ndarray,
    flow: np.ndarray,
) -> HiddenReadings:
    seen = ~np.isnan(trials.counts[:, trial])
    spread, given = Spread(links, seen, size[:, trial], signed), flow * seen[:, None]
    cells = np.nonzero(trials.scored[:, trial, None] & ~np.isnan(readings))
    return HiddenReadings(
        cells[0],
        np.full(len(cells[0]), trial),
        readings[cells],
        spread.level(abs(given))[cells],
        harmonic_interpolation(links, seen, given)[cells],
        least_divergence(links, seen, given)[cells],
        np.stack([term[cells] for term in spread.terms(given)], 1),
    )
