"""Forecasts as long tables in the user's ids and times."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..data import FlowDataset, StaticBatch
from ..errors import InputError, option
from ..evaluation.calibration import check_level
from ..evaluation.predictor import Predictor
from ..io.messages import listing
from ..ops.contraction import contract
from ..ops.gradient import net_inflow
from .totals import no_whole_period, period_seconds, whole_periods
from .training_data import Clock
from .uncounted import AllEdges

MOST_ROWS = 50_000_000


def forecast_table(
    predictor: Predictor,
    dataset: FlowDataset,
    windows: Sequence[int],
    clock: Clock,
    *,
    level: float,
    total: Any = None,
    ids: Sequence[str] | None = None,
    all_edges: AllEdges | None = None,
) -> pd.DataFrame:
    """A row per window, edge, channel and step or period. Ids are categorical, to save memory."""
    check_level(level)
    seconds = None if total is None else period_seconds(total, dataset)
    network, numbers = dataset.network, np.asarray(windows)
    edges = _edges(dataset, dataset.observed if all_edges is None else all_edges.edges, ids)
    counted = None if all_edges is None else all_edges.counted[edges]
    columns = torch.searchsorted(dataset.observed, edges).clamp(max=len(dataset.observed) - 1)
    unread = dataset.observed[columns] != edges
    _check_size(len(numbers) * len(edges) * len(dataset.targets), dataset, seconds)

    parts, leads = [], []
    for batch in predictor.batches(dataset, numbers):
        periods = None if seconds is None else whole_periods(dataset, batch.window.numpy(), seconds)
        values = predictor(batch, level, periods)
        if all_edges is None or counted is None or counted.all():
            shown = [part[:, columns] for part in values]
        else:
            shown = [part[:, edges] for part in all_edges(*values, level)]
        actual, ahead = _actual(batch, periods)
        actual = actual[:, columns].masked_fill(unread[:, None, None], torch.nan)
        parts.append(torch.stack([*shown, actual]).transpose(3, 4))
        leads.append(ahead)
    table, lead = torch.cat(parts, 1).numpy(), torch.cat(leads).numpy()
    if seconds is not None and not lead.any():
        raise no_whole_period(dataset, seconds)

    shape, tail = table.shape[1:], 50 * (1 - level)
    names = {"sensor": network.edge_id}
    if not network.sensors:
        names = {"edge": network.edge_id, "source": network.source_id, "target": network.target_id}
    median, mean, lower, upper, given = table.reshape(5, -1)
    frame = {
        **_time_columns(dataset, numbers, lead, clock, shape),
        **{key: _spread(np.array(v, object)[edges.numpy()], 1, shape) for key, v in names.items()},
        "channel": _spread(dataset.targets, 2, shape),
        "forecast": median,
        _quantile_name(tail): lower,
        _quantile_name(100 - tail): upper,
        "mean": mean,
    }
    if counted is not None:
        frame["counted"] = np.broadcast_to(counted.numpy()[:, None, None], shape).flatten()
    result = pd.DataFrame(frame | {"actual": given}, copy=False)
    return result if lead.all() else result[result["step"] > 0].reset_index(drop=True)


def field_table(
    predictor: Predictor, dataset: FlowDataset, window: int, clock: Clock
) -> pd.DataFrame:
    """A row per node, channel and step, with the net inflow and the potentials."""
    network, (batch,) = dataset.network, predictor.batches(dataset, [window])
    flow = predictor.outlook(batch).median[0].transpose(1, 2)
    inflow = net_inflow(flow, network.edge_index[:, dataset.observed], network.num_nodes)
    with torch.no_grad():
        potential = predictor.model.forecast(predictor.scaled(batch)).potential[0].float().cpu()  # type: ignore[operator]
    if dataset.contracted:
        node = contract(network.edge_index, None, network.num_nodes, dataset.observed).node
        potential = potential[node].masked_fill((node < 0)[:, None, None], torch.nan)
    shape, potential = (1, *inflow.shape), potential[:, None].expand(*inflow.shape, -1)
    lead = np.arange(1, dataset.horizon + 1)[None]
    frame = {
        **_time_columns(dataset, np.array([window]), lead, clock, shape),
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


def _edges(dataset: FlowDataset, offered: Tensor, ids: Sequence[str] | None) -> Tensor:
    if ids is None:
        return offered
    names, asked = pd.Index(dataset.network.edge_id)[offered.numpy()], pd.Index(ids).astype(str)
    if ((found := names.get_indexer(asked)) < 0).any():
        unknown = listing(asked[found < 0])
        raise InputError(f"The run has no id {unknown}; its first is {names[0]!r}.")
    return offered[found]


def _check_size(series: int, dataset: FlowDataset, seconds: int | None) -> None:
    per_series = dataset.horizon
    if seconds is not None:
        per_series = whole_periods(dataset, np.zeros(1, np.int64), seconds).size(1)
    if (rows := series * per_series) > MOST_ROWS:
        raise InputError(
            f"The table would have {rows:,} rows, and the limit is {MOST_ROWS:,}. Keep fewer "
            f"windows with {option('every', -(-rows // MOST_ROWS))}, or fewer edges."
        )


def _actual(batch: StaticBatch, periods: Tensor | None) -> tuple[Tensor, Tensor]:
    """What happened in each step or period, and how far ahead it starts; 0 for a spare period."""
    target = batch.edge_target
    if periods is None:
        return target, torch.arange(1, target.size(2) + 1).expand(len(target), -1)
    sums, gaps = (periods.unsqueeze(1) @ v for v in (target.nan_to_num(), target.isnan().float()))
    return sums.masked_fill(gaps > 0, torch.nan), (periods.argmax(2) + 1) * periods.any(2)


def _quantile_name(percent: float) -> str:
    whole, _, rest = f"{percent:.6g}".partition(".")
    return f"q{whole:0>2}" + (f".{rest}" if rest else "")


def _time_columns(
    dataset: FlowDataset,
    windows: np.ndarray,
    lead: np.ndarray,
    clock: Clock,
    shape: tuple[int, ...],
) -> dict[str, Any]:
    issued, ahead = windows.reshape(-1, 1, 1, 1) + dataset.history - 1, lead[:, None, None]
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
