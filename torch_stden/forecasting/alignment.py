"""Matches new data to the training data by id, channel name and time."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from ..data import FlowDataset
from ..errors import InputError
from ..io.messages import listing
from ..io.time.grid import spell_step


def align(ours: FlowDataset, feed: FlowDataset) -> FlowDataset:
    """Puts ``feed`` on the graph, columns, channels, clock, scaler and profile of ``ours``."""
    changes = {"time": _times(ours, feed), "flow": _series(ours, feed), "options": feed.options}
    if feed.holidays and not ours.holidays:
        _warn("Ignoring the holidays: the run was trained without any.")
    if feed.covariates is not None and ours.covariates is None:
        _warn("Ignoring the covariates: the run was trained without any.")
    if ours.holidays:
        changes["holidays"] = (*ours.holidays, *feed.holidays)
    if ours.covariates is not None and feed.covariates is not None:
        changes["covariates"] = _merge_covariates(ours.covariates, feed.covariates)
    return ours.replace(**changes)


def _times(ours: FlowDataset, feed: FlowDataset) -> pd.DatetimeIndex | None:
    if ours.time is None:
        return None
    if feed.time is None:
        raise InputError("The run needs timestamps. Give the flows a --start and a --step.")
    if feed.step != ours.step:
        raise InputError(
            f"The flows have a step of {_spell(feed.step)}, but the run was trained on "
            f"{_spell(ours.step)}. Give flows at that step; --resample converts finer ones."
        )
    if (feed.time.tz is None) != (ours.time.tz is None):
        raise InputError(
            f"The run's times have the zone {ours.time.tz}, and the flows' {feed.time.tz}. "
            "Give both in the same form, or fit and predict with the same --timezone."
        )
    return feed.time if ours.time.tz is None else feed.time.tz_convert(ours.time.tz)


def _series(ours: FlowDataset, feed: FlowDataset) -> np.ndarray:
    flow = feed.flow
    if len(feed.channels) == len(ours.channels) == 1:
        if feed.channels != ours.channels:
            _warn(f"Reading {feed.channels[0]!r} as the run's channel {ours.channels[0]!r}.")
    elif lacking := [name for name in ours.channels if name not in feed.channels]:
        raise InputError(
            f"The flows lack the run's channel {listing(lacking)}; they have "
            f"{listing(feed.channels)}. Add it, or name it with --value-col."
        )
    elif feed.channels != ours.channels:
        flow = flow[:, :, [feed.channels.index(name) for name in ours.channels]]
    if feed.ids == ours.ids:
        return flow
    column = pd.Index(feed.ids).get_indexer(ours.ids)
    if (column < 0).all():
        raise InputError(
            f"None of the flows' ids ({listing(feed.ids, 3)}) is among the run's "
            f"({listing(ours.ids, 3)}). Check that they come from the same network."
        )
    if new := sorted(set(feed.ids) - set(ours.ids)):
        _warn(f"Skipping ids that the run was not trained on: {listing(new, 20)}.")
    if absent := [ours.ids[i] for i in np.flatnonzero(column < 0)]:
        _warn(f"Ids absent from the flows count as missing: {listing(absent, 20)}.")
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


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=5)
