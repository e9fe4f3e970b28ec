"""Scores a model and the baselines on the same windows, a batch at a time."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from torch import Tensor

from ..data import FlowDataset, StaticBatch
from ..errors import InputError
from .baselines import baselines
from .metrics import ForecastErrors
from .predictor import Prediction

Scores = dict[str, dict[str, Tensor]]


def score(
    dataset: FlowDataset, forecasts: Iterable[tuple[StaticBatch, Prediction]], part: str
) -> dict[str, Any]:
    """Builds the contents of ``metrics.json``."""
    sizes = len(dataset.observed), dataset.horizon, len(dataset.targets)
    model = ForecastErrors(*sizes, intervals=True, sync_on_compute=False)
    simple: dict[str, Any] = defaultdict(lambda: ForecastErrors(*sizes, sync_on_compute=False))
    windows = 0
    for batch, forecast in forecasts:
        windows += len(batch.window)
        model.update(forecast.median, batch.edge_target, forecast.lower, forecast.upper)
        for name, values in baselines(dataset, batch.window.numpy()).items():
            simple[name].update(values, batch.edge_target)
    if not model.by_step[0].any():
        raise InputError(f"The {part} part has no observed value to score. Give other flow files.")
    ours, others = model.compute(), {name: errors.compute() for name, errors in simple.items()}
    channels = {
        channel: {
            part: _summary(ours, index),
            "baselines": {name: _summary(scores, index) for name, scores in others.items()},
        }
        for index, channel in enumerate(dataset.targets)
    }
    return {
        "part": part,
        "windows": windows,
        "simulated": bool(dataset.options.get("simulated")),
        **channels[dataset.targets[0]],
        "channels": channels,
        "edges": _edge_table(dataset, ours, others),
    }


def _summary(scores: Scores, channel: int) -> dict[str, Any]:
    channels = scores["overall"]["mae"].numel()
    return {
        **{name: _plain(values)[channel] for name, values in scores["overall"].items()},
        "horizon": {name: _plain(v)[channel::channels] for name, v in scores["horizon"].items()},
    }


def _edge_table(dataset: FlowDataset, ours: Scores, others: dict[str, Scores]) -> dict[str, list]:
    key = "sensor" if dataset.network.sensors else "edge"
    return {
        key: [name for name in dataset.ids for _ in dataset.targets],
        "channel": dataset.targets * len(dataset.ids),
        **{name: _plain(values) for name, values in ours["edge"].items()},
        **{f"{name}_mae": _plain(scores["edge"]["mae"]) for name, scores in others.items()},
    }


def _plain(values: Tensor) -> list[float | None]:
    """JSON has no NaN or infinity."""
    return [value if math.isfinite(value) else None for value in values.flatten().tolist()]
