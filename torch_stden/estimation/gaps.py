"""Fills a counter's gaps from its own past and future, and from the counters around it."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, diags_array

from ..series.calendar import DAY, Calendar
from .links import Links


class Filled(NamedTuple):
    """``[steps, counters]``: the series, and the ends of its 90% interval."""

    flow: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def fill_gaps(flow: np.ndarray, nearby: csr_array, calendar: Calendar | None) -> Filled:
    """Fills the NaN in ``flow``, ``[steps, counters]``. Each counter must have a reading.

    A gap gets the counter's share of the network's traffic, corrected by its usual deviation at
    that time of day, by the deviations of the ``nearby`` counters, and by its own on either side.
    """
    seen = ~np.isnan(flow)
    if seen.all():
        return Filled(flow, flow, flow)
    slot = _slots(len(flow), calendar)
    unit = _expected_size(abs(np.nan_to_num(flow)), seen, slot)
    rest = flow / unit
    rest -= np.nanmean(rest, 0)
    by_slot = pd.DataFrame(rest).groupby(slot)
    total, number = by_slot.transform("sum").to_numpy(), by_slot.transform("count").to_numpy()
    usual = np.nanmean(flow / unit, 0) + total / (number + 1)
    # A reading must not explain itself, or the errors would look too small.
    rest = np.nan_to_num(rest - (total - rest) / number.clip(1))
    around = (rest @ nearby.T) / (seen @ nearby.T + 1)
    around *= _slope(around * seen, rest)
    rest = (rest - around) * seen

    bridge, doubt = _bridge(rest, seen)
    pooled = abs(rest).sum() / seen.sum()
    scale = (abs(rest).sum(0) + 3 * pooled) / (seen.sum(0) + 3) + 1e-12
    noise = np.sqrt(unit * unit.mean(0))  # counting noise grows with the root of the count
    errors = rest * unit / (noise * scale)
    low, high = np.quantile(errors[seen], [0.05, 0.95])
    filled = np.where(seen, flow, unit * (usual + around + bridge))
    width = noise * scale * doubt * ~seen
    return Filled(filled, filled + min(low, 0) * width, filled + max(high, 0) * width)


def nearby_counters(links: Links, known: np.ndarray) -> csr_array:
    """Joins the counters, ``[counters, counters]``, whose nearest links touch."""
    hops, nearest = links.nearest(known)
    reached = np.flatnonzero(np.isfinite(hops))
    owner = csr_array((np.ones(len(reached)), (reached, nearest[reached])), links.around.shape)
    touching = (owner.T @ links.around @ owner).tocsr()[known][:, known].sign()
    return csr_array(touching - diags_array(touching.diagonal()))


def _slots(steps: int, calendar: Calendar | None) -> np.ndarray:
    """The hour, or the step if longer, and the kind of day."""
    if calendar is None:
        return np.zeros(steps, int)
    seconds = calendar.seconds(np.arange(steps))
    return 2 * (seconds % DAY // 3600) + calendar.is_day_off(seconds)


def _expected_size(size: np.ndarray, seen: np.ndarray, slot: np.ndarray) -> np.ndarray:
    """The counter's mean times the step's level, fitted in turn: gaps bias a plain mean."""
    level = np.ones(len(size))
    for _ in range(5):
        mean = size.sum(0) / (level @ seen) + 1e-6 * size.mean() + 1e-12
        observed = pd.Series(size.sum(1)) / (seen @ mean)
        usual = observed.groupby(slot).transform("mean").fillna(1)
        # Where few counters report, they say little about the rest.
        number = seen.sum(1)
        level = ((number * observed.fillna(0) + usual) / (number + 1)).to_numpy() + 0.02
    return np.outer(level, mean)


def _bridge(rest: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Carries the deviations at a gap's ends into it, and says how much error remains.

    A deviation is taken to be noise plus a part that decays by a constant factor a step.
    """
    one, two = (_slope(rest[:-lag] * seen[lag:], rest[lag:]) for lag in (1, 2))
    decay = np.clip(two / max(one, 1e-6), max(one, 1e-3), 0.999)
    step = np.arange(len(rest))[:, None]
    before = np.maximum.accumulate(np.where(seen, step, -1))
    after = np.minimum.accumulate(np.where(seen, step, len(rest))[::-1])[::-1]
    lasting = min(one / decay, 0.999)
    back = lasting * decay ** (step - before) * (before >= 0)
    ahead = lasting * decay ** (after - step) * (after < len(rest))
    across = back * ahead / max(lasting, 1e-6)
    weights = np.stack([back - across * ahead, ahead - across * back]) / (1 - across**2)
    ends = [np.take_along_axis(rest, at.clip(0, len(rest) - 1), 0) for at in (before, after)]
    return (weights * ends).sum(0), np.sqrt((1 - weights[0] * back - weights[1] * ahead).clip(0))


def _slope(x: np.ndarray, y: np.ndarray) -> float:
    return float(np.clip((x * y).sum() / ((x * x).sum() + 1e-30), 0, 1))
