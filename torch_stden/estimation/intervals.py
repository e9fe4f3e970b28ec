"""Intervals from the errors on hidden counters."""

import numpy as np
from scipy.optimize import minimize

from .candidates import SMALL, log_flow
from .links import Links
from .trials import Trials

LEVELS = np.linspace(0, 1, 401)
LEAST_WIDENING = 0.15  # the width grows at least with this power of the distance to a counter
MOST_ROWS = 30_000


def error_scale(width: np.ndarray, noise: float, level: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """An error in the link's mean, which grows with the traffic, and counting noise."""
    return np.sqrt((width * level) ** 2 + noise * abs(flow))


def calibrate(
    links: Links,
    trials: Trials,
    size: np.ndarray,
    error: np.ndarray,
    cell: tuple[np.ndarray, np.ndarray],
    readings: np.ndarray,
) -> tuple[np.ndarray, float, np.ndarray]:
    """Fits :func:`error_scale` to the hidden readings.

    Args:
        links: The network.
        trials: The trials.
        size: The estimated mean flows, ``[E, R]``.
        error: Their expected errors.
        cell: The link and trial of each hidden reading.
        readings: ``[3, rows]``: the reading, its estimate and the level around it.

    Returns:
        Each link's width, the noise, and the errors' quantiles at ``LEVELS`` in units of the scale.
    """
    hops = np.nan_to_num(trials.hops, posinf=1).clip(1)
    traits = np.stack([np.ones_like(size), np.log(error), log_flow(size), np.log(hops)], -1)
    truth, flow, level = readings
    rows, counters = traits[cell], len(np.unique(cell[0]))
    some = np.random.default_rng(0).permutation(len(rows))[:MOST_ROWS]
    start = np.array([0, 0.7, 0.2, 0.3, -5])

    def scale(weights: np.ndarray, at: np.ndarray | slice) -> np.ndarray:
        width = np.exp(rows[at] @ weights[:-1])
        return error_scale(width, np.exp(weights[-1]), level[at], flow[at]) + 1e-4

    def surprise(weights: np.ndarray) -> float:
        expected = scale(weights, some)
        drift = ((weights - start)[1:-1] ** 2).sum() * 10 / counters
        return (
            np.mean(np.log1p(abs(truth - flow)[some] / expected / 4) * 5 + np.log(expected)) + drift
        )

    bounds = [(-10, 5), (0, 1.5), (0, 1.5), (LEAST_WIDENING, 1.5), (-20, 2)]
    weights = minimize(surprise, start, bounds=bounds, options={"ftol": 1e-5}).x
    # Few counters show less of the tails than there is.
    levels = (0.5 + (LEVELS - 0.5) * (1 + 1 / counters)).clip(0, 1)
    quantiles = np.quantile((truth - flow) / scale(weights, slice(None)), levels)
    width = _widened(links, trials, size[:, -1], np.exp(traits[:, -1] @ weights[:-1]))
    return width, float(np.exp(weights[-1])), quantiles


def _widened(links: Links, trials: Trials, size: np.ndarray, width: np.ndarray) -> np.ndarray:
    """Widens the links that are further out than any hidden counter was, or unlike all counters."""
    tried = np.quantile(trials.hops[trials.scored], 0.99)
    beyond = (np.nan_to_num(trials.hops[:, -1], posinf=1) / tried).clip(1)
    # Far out, the estimate is no better than the counters' mean, which is 1.
    ignorance = np.nanmean(abs(trials.truth - 1)) * np.sqrt(size.clip(SMALL))
    width = np.maximum(width * np.sqrt(beyond), (1 - 1 / beyond) * ignorance)
    counted = links.features[trials.team >= 0]
    outside = np.maximum(links.features - counted.max(0), counted.min(0) - links.features)
    return width * (1 + outside.max(1).clip(0) / 2)
