"""Which readings of one channel, ``[steps, counters]``, are fit to learn from."""

import numpy as np
import pandas as pd
from scipy.ndimage import binary_opening
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ..series.calendar import DAY, Calendar

OFTEN_ZERO = 0.2  # the share of busy steps at zero above which a silence is believed
WILD_MEAN = 10  # times the 98th percentile of the counters' means
TELLING_VALUES = 5  # distinct values; series with fewer can be equal by chance


def dead_readings(flow: np.ndarray, calendar: Calendar | None) -> np.ndarray:
    """Marks zeros that last a day, or the whole series, at a counter that is seldom at zero."""
    day = 24 if calendar is None else DAY // calendar.step_seconds
    zero, silent = flow == 0, (flow == 0) | np.isnan(flow)
    if len(flow) < 3:
        return np.zeros_like(zero)
    dead = zero & binary_opening(silent, np.ones((np.clip(day, 3, len(flow)), 1), bool))
    traffic = np.nansum(abs(flow), 1)
    alive = traffic @ (~np.isnan(flow) & ~dead)
    return dead & (traffic @ (zero & ~dead) <= OFTEN_ZERO * alive)


def wild_counters(size: np.ndarray) -> np.ndarray:
    """Marks means that dwarf all but a few. The guard cannot see them: it knows one series."""
    if not (size > 0).any():
        return np.zeros(len(size), bool)
    return size > WILD_MEAN * np.quantile(size[size > 0], 0.98, method="lower")


def twin_groups(flow: np.ndarray, adjacent: csr_array) -> np.ndarray:
    """Numbers the counters so that copies of one series share a number.

    A copy would give a hidden counter away. Short or flat series count as copies only where their
    links are ``adjacent``.
    """
    series = pd.factorize(np.array([column.tobytes() for column in flow.T], object))[0]
    first = np.unique(series, return_index=True)[1][series]
    copies = np.flatnonzero(first != np.arange(len(first)))
    varied = copies[pd.DataFrame(flow[:, copies]).nunique().to_numpy() >= TELLING_VALUES]
    a, b = adjacent.nonzero()
    pairs = np.column_stack([np.stack([a, b])[:, series[a] == series[b]], [varied, first[varied]]])
    twins = csr_array((np.ones(pairs.shape[1]), tuple(pairs)), adjacent.shape)
    return connected_components(twins, directed=False)[1]
