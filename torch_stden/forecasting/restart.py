"""Starting from earlier work: another run's weights, or this run's checkpoint."""

import json
import zlib
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.nn import Module

from ..data import FlowDataset
from ..errors import InputError, option
from ..io.messages import notice
from ..nn import STDEN
from ..series.storage import column_blocks
from .trained import Trained, load_weights
from .training_data import TrainingData

_PER_EDGE = "edge_embedding.weight"


def is_outdated(run: Trained) -> bool:
    """Whether a run has the default model of release 0.1, whose weights fit no later one."""
    outdated = (run.training["model"] or {}).get("adaptive") is False
    if outdated:
        notice(f"The {option('init_from')} run has the model of release 0.1; training a new one.")
    return outdated


def resized(config: dict[str, Any], dataset: FlowDataset) -> STDEN:
    """A model like an earlier one, sized for ``dataset``."""
    sizes = {name: size for name, size in dataset.model_sizes.items() if config.get(name)}
    return STDEN.from_config(config | sizes)


def warm_start(
    model: Module, dataset: FlowDataset, weights: dict[str, Any], run: TrainingData
) -> None:
    """Loads ``weights``, matching per-edge rows by id. New ids start at the mean row."""
    earlier = run.dataset
    for name in ("history", "horizon", "step", "channels", "targets"):
        if (old := getattr(earlier, name)) != (new := getattr(dataset, name)):
            raise InputError(
                f"{option('init_from')} needs the same {name}: the run has {old}, and the data "
                f"{new}. Change it, or train from scratch."
            )
    rows = pd.Index(earlier.ids).get_indexer(dataset.ids)  # -1 picks the mean row
    state = {
        key: torch.cat([value, value.mean(0, keepdim=True)])[rows]
        if key.endswith(_PER_EDGE)
        else value
        for key, value in weights.items()
    }
    load_weights(model, state)
    if dataset.time is not None and (test := dataset.windows("test")):
        trained_to = earlier.times([run.val.start + earlier.history - 1])[0].tz_localize(None)
        if dataset.time[test.start + dataset.history].tz_localize(None) <= trained_to:
            notice(
                f"The {option('init_from')} run was trained on data up to {trained_to}, which is "
                "in the test part, so the test scores may look too good."
            )


def identity(dataset: FlowDataset, **settings: Any) -> dict[str, Any]:
    """All that decides the result of training, as plain values."""
    checksum = zlib.crc32(repr((dataset.ids, dataset.targets, dataset.holidays)).encode())
    for block in column_blocks(dataset.flow):
        checksum = zlib.crc32(np.ascontiguousarray(dataset.flow[:, block]).data, checksum)
    others = [value.numpy() for value in dataset.graph.values() if torch.is_tensor(value)]
    if dataset.covariates is not None:
        others.append(pd.util.hash_pandas_object(dataset.covariates).to_numpy())
    for values in others:
        checksum = zlib.crc32(values.tobytes(), checksum)
    start = None if dataset.time is None else dataset.time[0]
    data = {"data checksum": checksum, "start": start, "split": dataset.windows("val")}
    return json.loads(json.dumps(data | settings, default=str))


def check_identity(saved: dict[str, Any], ours: dict[str, Any], place: object) -> None:
    for name, value in ours.items():
        if saved.get(name) != value:
            raise InputError(
                f"{place} was started with {name} {saved.get(name)}, not {value}. "
                f"{option('resume')} needs the same data and settings; to go on with others, use "
                f"{option('init_from')}."
            )
