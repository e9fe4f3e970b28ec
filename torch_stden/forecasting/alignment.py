"""Matches new data to the training data by id, channel name and time."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..data import FlowDataset
from ..errors import InputError, option
from ..io.messages import listing, notice
from ..io.tables.names import quantity
from ..io.time.steps import spell_step
from ..io.time.zones import on_clock_of

# What a channel may hold, by its name. One that does not say, such as "flow", is no speed.
_KINDS = {"count": {"count"}, "rate": {"rate"}, "level": {"level"}, None: {"count", "rate"}}


def align(ours: FlowDataset, feed: FlowDataset, new_counters: bool) -> FlowDataset:
    """Puts ``feed`` on the graph, columns, channels, clock, scaler and profile of ``ours``."""
    changes: dict[str, Any] = {"time": _times(ours, feed), "options": feed.options}
    ids = ours.ids
    if new_counters and len(edges := _new_edges(ours, feed)):
        observed, order = torch.cat([ours.observed, edges]).sort()
        columns = order.where(order < len(ids), -1)
        changes |= {"observed": observed, "embedding_id": columns}
        changes |= {"profile": ours.profile.select(columns), "guard": ours.guard.select(columns)}
        ids = [ours.network.edge_id[edge] for edge in observed.tolist()]
    changes["flow"] = _columns(ids, feed, _channels(ours, feed))
    if ours.time is not None:
        changes["holidays"] = (*ours.holidays, *feed.holidays)
    elif feed.holidays:
        notice("Ignoring the holidays: the run was trained without timestamps.")
    if feed.covariates is not None and ours.covariates is None:
        notice("Ignoring the covariates: the run was trained without any.")
    if ours.covariates is not None and feed.covariates is not None:
        changes["covariates"] = _merge_covariates(ours.covariates, feed.covariates)
    return ours.replace(**changes)


def _times(ours: FlowDataset, feed: FlowDataset) -> pd.DatetimeIndex | None:
    if ours.time is None:
        return None
    if feed.time is None:
        raise InputError(
            f"The run needs timestamps. Give the flows a {option('start')} and a {option('step')}."
        )
    if feed.step != ours.step:
        raise InputError(
            f"The flows have a step of {_spell(feed.step)}, but the run was trained on "
            f"{_spell(ours.step)}. Give flows at that step; "
            f"{option('resample')} converts finer ones."
        )
    if (feed.time.tz is None) != (ours.time.tz is None):
        raise InputError(
            f"The run's times have the zone {ours.time.tz}, and the flows' {feed.time.tz}. "
            f"Give both in the same form, or fit and predict with the same {option('timezone')}."
        )
    return feed.time if ours.time.tz is None else on_clock_of(ours.time, feed.time)


def _new_edges(ours: FlowDataset, feed: FlowDataset) -> Tensor:
    """The edges of the run's network that have a column in the feed alone."""
    if feed.ids == ours.ids:
        return ours.observed[:0]
    edges = pd.Index(ours.network.edge_id).get_indexer(feed.ids)
    return torch.from_numpy(np.setdiff1d(edges[edges >= 0], ours.observed.numpy()))


def _channels(ours: FlowDataset, feed: FlowDataset) -> np.ndarray:
    flow = feed.flow
    if len(feed.channels) == len(ours.channels) == 1:
        (theirs,), (name,) = feed.channels, ours.channels
        if _KINDS[quantity(theirs)].isdisjoint(_KINDS[quantity(name)]):
            raise InputError(
                f"The flows hold {theirs!r}, but the run forecasts {name!r}, another kind of "
                "quantity. Give flows like those of its training; if these are, rename the column."
            )
        if theirs != name:
            notice(f"Reading {theirs!r} as the run's channel {name!r}.")
    elif lacking := [name for name in ours.channels if name not in feed.channels]:
        raise InputError(
            f"The flows lack the run's channel {listing(lacking)}; they have "
            f"{listing(feed.channels)}. Add it, or name it with {option('value_col')}."
        )
    elif feed.channels != ours.channels:
        flow = flow[:, :, [feed.channels.index(name) for name in ours.channels]]
    return flow


def _columns(ids: list[str], feed: FlowDataset, flow: np.ndarray) -> np.ndarray:
    if feed.ids == ids:
        return flow
    column = pd.Index(feed.ids).get_indexer(ids)
    if (column < 0).all():
        raise InputError(
            f"None of the flows' ids ({listing(feed.ids, 3)}) is among the run's "
            f"({listing(ids, 3)}). Check that they come from the same network."
        )
    if new := sorted(set(feed.ids) - set(ids)):
        notice(f"Skipping ids that the run was not trained on: {listing(new, 20)}.")
    if absent := [ids[i] for i in np.flatnonzero(column < 0)]:
        notice(f"Ids absent from the flows count as missing: {listing(absent, 20)}.")
    flow = np.take(flow, column, axis=1)
    flow[:, column < 0] = np.nan
    return flow


def _merge_covariates(ours: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    ours, new = ours.rename(columns=str), new.rename(columns=str)
    if lacking := [name for name in ours.columns if name not in new.columns]:
        raise InputError(f"The covariates lack the run's column {listing(lacking)}. Add it.")
    if (ours.index.tz is None) != (new.index.tz is None):
        return new[ours.columns]
    return new.combine_first(ours)[ours.columns]


def _spell(step: Any) -> str:
    return spell_step(int(step.total_seconds()))
