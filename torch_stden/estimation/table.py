"""Estimates as a long table in the user's ids and times."""

import numpy as np
import pandas as pd

from ..data import FlowDataset
from ..errors import InputError, option
from .estimator import FlowEstimator, is_real

MOST_ROWS = 50_000_000


def estimate_flows(dataset: FlowDataset, *, seed: int = 0, verbose: bool = True) -> pd.DataFrame:
    """Estimates every edge at every step, from the counters, the graph and its attributes.

    An edge whose series has no reading is uncounted. Counted edges keep their readings, and their
    gaps are filled. Where there are too few counters, or none is connected, the flow is NaN and a
    warning says so.

    Args:
        dataset: The flows. One step is a snapshot.
        seed: Fixes which counters are hidden together, and all other draws.
        verbose: Print the error on hidden counters.

    Returns:
        The columns ``time``, ``edge``, ``source``, ``target`` (or ``sensor`` for these three),
        ``channel``, ``flow``, ``q05``, ``q95`` and ``counted``. Ids are categorical; without
        timestamps, ``time`` is the step number. ``attrs["scores"]`` holds the printed errors.
    """
    network, steps = dataset.network, np.arange(len(dataset.flow))
    edges, channels = int(is_real(network).sum()), dataset.targets
    if (rows := len(steps) * edges * len(channels)) > MOST_ROWS:
        raise InputError(
            f"The table would have {rows:,} rows, and the limit is {MOST_ROWS:,}. Give a shorter "
            f"period, or a coarser step with {option('resample')}."
        )
    estimator = FlowEstimator.fit(dataset, seed=seed)
    if verbose:
        print(describe(estimator.scores), end="", flush=True)
    *values, counted = estimator.estimate(dataset)

    ids = {"edge": network.edge_id, "source": network.source_id, "target": network.target_id}
    labels = {"sensor": network.edge_id} if network.sensors else ids
    one_step = {name: np.repeat(names[:edges], len(channels)) for name, names in labels.items()}
    one_step["channel"] = np.tile(channels, edges)
    time = pd.Index(steps) if dataset.time is None else dataset.time
    columns = {"time": time.repeat(edges * len(channels))}
    for name, texts in one_step.items():
        coded = pd.Categorical(texts)
        columns[name] = pd.Categorical.from_codes(
            np.tile(coded.codes, len(steps)), dtype=coded.dtype
        )
    for name, table in zip(("flow", "q05", "q95"), values, strict=True):
        columns[name] = table[:, :edges].reshape(-1)
    columns["counted"] = np.tile(counted[:edges].ravel(), len(steps))
    frame = pd.DataFrame(columns, copy=False)
    frame.attrs["scores"] = estimator.scores
    return frame


def describe(scores: dict[str, dict[str, float]]) -> str:
    """:attr:`FlowEstimator.scores` as lines of text."""
    return "".join(
        f"{name}: error (WAPE) on {score['counters']:,} counters, each hidden in turn\n"
        f"  this estimate           {score['wape']:7.1%}\n"
        f"  harmonic interpolation  {score['harmonic_wape']:7.1%}\n"
        f"  least divergence        {score['least_divergence_wape']:7.1%}\n"
        for name, score in scores.items()
    )
