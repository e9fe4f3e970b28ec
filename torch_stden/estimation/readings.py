"""Which readings and counters are fit to learn from."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ..data import FlowDataset
from ..evaluation.health import find_episodes

FEWEST_STEPS = 3  # to tell a dead counter from an empty road
OFTEN_ZERO = 0.05  # of the steps, weighted by the network's traffic
WILD_MEAN = 10  # times the 98th percentile of the counters' means
TELLING_VALUES = 5  # distinct values; series with fewer can be equal by chance


def sound_readings(dataset: FlowDataset, steps: int | None = None) -> np.ndarray:
    """The first ``steps`` of the flows, with NaN for wild readings and a dead counter's zeros."""
    flow = np.array(dataset.guarded[:steps])
    flow[np.isinf(flow)] = np.nan
    zero = flow == 0
    if len(flow) < FEWEST_STEPS or not zero.any():
        return flow
    time = None if dataset.time is None else dataset.time[:steps]
    part = dataset.replace(flow=flow, time=time, guard=dataset.guard, covariates=None)
    episodes, dead = (
        find_episodes(part, clock=np.asarray).query("kind == 'zero'"),
        np.zeros_like(zero),
    )
    column = pd.Index(dataset.ids).get_indexer(episodes.iloc[:, 0])
    channel = pd.Index(dataset.channels).get_indexer(episodes["channel"])
    for start, end, *at in zip(episodes["start"], episodes["end"], column, channel, strict=True):
        dead[start : end + 1, *at] = True
    # A line that often carries nothing is believed; one that never carries anything is not.
    busy = np.nansum(abs(flow), 1, keepdims=True)
    zeros, alive = ((busy * (mask & ~dead)).sum(0) for mask in (zero, ~np.isnan(flow)))
    flow[(dead & (zeros <= OFTEN_ZERO * alive)) | ~np.nan_to_num(flow).any(0)] = np.nan
    return flow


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
