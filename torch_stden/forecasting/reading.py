"""Reads new flows as a run's training data was read."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from .. import io
from ..data import FlowDataset
from ..errors import InputError, option
from .training_data import HEAD_STEPS, TrainingData


def read_like(run: TrainingData, source: Any, **options: Any) -> FlowDataset:
    """Reads ``source`` with the run's graph and options; ``options`` take precedence."""
    ours, kept = run.dataset, dict(run.dataset.options)
    if "covariates" in kept and not Path(kept["covariates"]).is_file():
        del kept["covariates"]  # the run has its own copy
    sizes = {"history": ours.history, "horizon": ours.horizon}
    split = ours.split if ours.time is None else None
    settings = {**kept, "unknown": "keep", **options, **sizes, "split": split}
    dataset = io.read_flows(source, ours.network, **settings)
    # The kept start belongs to the training file, and would misdate any other.
    inherited = "start" in kept and "start" not in options and ours.time is not None
    was_used = inherited and dataset.times([0])[0] == ours.times([-run.dropped])[0]
    if was_used and not _begins_alike(run, dataset):
        raise InputError(
            "These flows have no timestamps, and their first steps do not show them to be the "
            f"training data, which started at {kept['start']}. Give the time of their first step "
            f"with {option('start')}."
        )
    return dataset


def _begins_alike(run: TrainingData, dataset: FlowDataset) -> bool:
    """Gaps and a night of zeros look the same on any date, so they prove nothing."""
    with warnings.catch_warnings(action="ignore"):
        head = run.align(dataset).gather(np.arange(HEAD_STEPS))
    shared = head.isfinite() & run.head.isfinite()
    ours, theirs = run.head[shared], head[shared]
    telling = len(ours.unique()) > 2 and ours.count_nonzero() >= HEAD_STEPS // 2
    return bool(telling) and theirs.allclose(ours, rtol=1e-4)
