"""Forecasts as long tables in the user's ids and times."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from ..data import FlowDataset, StaticBatch
from ..errors import InputError
from ..evaluation.predictor import Prediction
from .reference import Clock

MOST_ROWS = 50_000_000


def forecast_table(
    dataset: FlowDataset,
    windows: Sequence[int],
    forecasts: Iterable[tuple[StaticBatch, Prediction]],
    clock: Clock,
    ids: Sequence[str] | None = None,
) -> pd.DataFrame:
    """A row per window, edge, channel and step. Ids are categorical, to save memory."""
    columns = np.arange(len(dataset.ids))
    if ids is not None:
        columns = pd.Index(dataset.ids).get_indexer([str(name) for name in ids])
        if (columns < 0).any():
            unknown = ids[columns.argmin()]
            raise InputError(f"The run has no id {unknown!r}; its first is {dataset.ids[0]!r}.")
    shape = len(windows), len(columns), len(dataset.targets), dataset.horizon
    if (rows := np.prod(shape)) > MOST_ROWS:
        raise InputError(
            f"The backtest would have {rows:,} rows, and the limit is {MOST_ROWS:,}. Keep fewer "
            f"windows with --every {-(-rows // MOST_ROWS)}, or fewer ids with --edge."
        )
    values, done = np.empty((4, *shape), np.float32), 0
    for batch, forecast in forecasts:
        for table, part in zip(values, (*forecast[:3], batch.edge_target), strict=True):
            table[done : done + len(part)] = part.numpy()[:, columns].swapaxes(2, 3)
        done += len(batch.window)

    network, edges = dataset.network, dataset.observed.numpy()[columns]
    names = {"sensor": network.edge_id}
    if not network.sensors:
        names = {"edge": network.edge_id, "source": network.source_id, "target": network.target_id}
    frame = {
        **_time_columns(dataset, windows, clock, shape),
        **{key: _spread(np.array(ids, object)[edges], 1, shape) for key, ids in names.items()},
        "channel": _spread(dataset.targets, 2, shape),
        **dict(zip(("forecast", "q05", "q95", "actual"), values.reshape(4, -1), strict=True)),
    }
    return pd.DataFrame(frame, copy=False)


def field_table(
    dataset: FlowDataset, window: int, forecast: Prediction, clock: Clock
) -> pd.DataFrame:
    """A row per node, channel and step, with the net inflow and the potentials."""
    network, flow = dataset.network, forecast.mean[0].transpose(1, 2)
    source, target = network.edge_index[:, dataset.observed]
    inflow = flow.new_zeros(network.num_nodes, *flow.shape[1:])
    inflow.index_add_(0, target, flow).index_add_(0, source, flow, alpha=-1)
    shape = (1, *inflow.shape)
    potential: Tensor = forecast.potential[0, :, None].float().expand(*inflow.shape, -1)
    frame = {
        **_time_columns(dataset, [window], clock, shape),
        "node": _spread(network.node_id, 1, shape),
        "channel": _spread(dataset.targets, 2, shape),
        "inflow": inflow.flatten().numpy(),
        **{f"potential_{z}": p.flatten().numpy() for z, p in enumerate(potential.unbind(-1))},
    }
    return pd.DataFrame(frame)


def plain_text(frame: pd.DataFrame) -> pd.DataFrame:
    """Turns categorical columns into text; ``astype(str)`` takes many times as long."""
    coded = {name: column.cat for name, column in frame.select_dtypes("category").items()}
    return frame.assign(**{name: ids.categories.take(ids.codes) for name, ids in coded.items()})


def _time_columns(
    dataset: FlowDataset, windows: Sequence[int], clock: Clock, shape: tuple[int, ...]
) -> dict[str, Any]:
    issued = np.asarray(windows).reshape(-1, 1, 1, 1) + dataset.history - 1
    ahead = np.arange(1, dataset.horizon + 1)
    first = issued.min()
    labels = clock(np.arange(first, issued.max() + dataset.horizon + 1))
    return {
        "time": labels[np.broadcast_to(issued + ahead - first, shape).ravel()],
        "issued_at": labels[np.broadcast_to(issued - first, shape).ravel()],
        "step": np.broadcast_to(ahead, shape).flatten(),
    }


def _spread(names: Any, axis: int, shape: tuple[int, ...]) -> pd.Categorical:
    """Repeats ``names``, which run along ``axis``, for every row."""
    unique = pd.Categorical(names)
    codes = unique.codes.reshape(-1, *[1] * (len(shape) - axis - 1))
    return pd.Categorical.from_codes(np.broadcast_to(codes, shape).flatten(), dtype=unique.dtype)
