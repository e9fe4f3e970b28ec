"""``read_flows``: from a user's files to a :class:`FlowDataset`."""

import zipfile
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..data import FlowDataset
from ..errors import InputError, option
from .channels import channel_index
from .files import expand, suffix, unzip
from .formats.arrays import read_arrays
from .graphs import Graph, load_graph
from .match import match
from .messages import naming
from .options import ReadOptions
from .series import Key, Series
from .side_files import read_covariates, read_holidays, read_ids, read_time
from .table_flows import read_tables
from .time.resample import resample
from .time.steps import HOUR, parse_step, regular_times


def read_flows(
    source: Any,
    graph: Any = None,
    *,
    history: int | None = None,
    horizon: int | None = None,
    split: Sequence[Any] | None = None,
    **options: Any,
) -> FlowDataset:
    """Read flows, and match them to the edges or sensors of a graph by their ids.

    Args:
        source: A file, folder, zip, glob or DataFrame, or a list of them; or one array.
        graph: Whatever :func:`read_graph` takes. Not needed if the flows name their end nodes.
        history: As for :class:`FlowDataset`, unless the file has its own.
        horizon: Likewise.
        split: Likewise.
        **options: Fields of :class:`ReadOptions`. ``covariates`` may be a DataFrame.

    Returns:
        The data set. Its ``options`` read later files of the same kind in the same way.

    Raises:
        InputError: The input is unusable or ambiguous. The message names place and remedy.
    """
    return read_and_explain(
        source, graph, history=history, horizon=horizon, split=split, **options
    )[0]


def read_and_explain(
    source: Any, graph: Any = None, **options: Any
) -> tuple[FlowDataset, dict[str, str]]:
    """What :func:`read_flows` returns, and how it understood the files."""
    windows = {name: options.pop(name, None) for name in ("history", "horizon", "split")}
    options.pop("simulated", None)  # a label that a simulated data set's options carry
    covariates = options.pop("covariates", None)
    if isinstance(covariates, str | PathLike):
        options["covariates"] = Path(covariates).expanduser().resolve()
    given = ReadOptions(**options)
    sources = [file for found in expand(source) for file in unzip(found)]
    if any(map(_is_array, sources)):
        series, loaded, given = _read_arrays(sources, graph, given)
    else:
        series, loaded = read_tables(sources, graph, given)
    series = _with_given_times(series, given)
    series = resample(series, given.with_defaults(**series.implied))
    network, observed = match(series, loaded, given)
    kept = given.with_defaults(**series.settled)
    kept = replace(
        kept, holidays=tuple(read_holidays(kept)), kind="sensors" if network.sensors else "edges"
    )
    # The channels after those asked for only served as weights.
    channels = series.channels[: len(series.channels) - series.hidden]
    flow = series.flow[..., : len(channels)]
    if (np.diff(observed) < 0).any() or series.hidden:
        flow, observed = np.take(flow, observed.argsort(), axis=1), np.sort(observed)
    dataset = FlowDataset(
        flow,
        network,
        time=series.time,
        observed=observed,
        channels=channels,
        targets=[channels[channel_index(n, channels, "targets")] for n in given.targets or ()],
        covariates=None if covariates is None else read_covariates(covariates, kept),
        holidays=kept.holidays or (),
        options=kept.to_dict(),
        **{**series.windows, **{k: v for k, v in windows.items() if v is not None}},
    )
    return dataset, series.account


def _with_given_times(series: Series, options: ReadOptions) -> Series:
    if series.time is not None or not (options.start or options.step):
        return series
    if not (options.start and (spelt := options.with_defaults(**series.implied).step)):
        raise InputError(
            f"{series.name} has no timestamps. Give both {option('start')} and {option('step')}."
        )
    start, step = read_time(options.start, "start", options), parse_step(spelt)
    start = start.tz_localize(None) if step > HOUR else start  # days follow the local clock
    start -= pd.Timedelta(seconds=step * (options.stamp == "end"))
    return replace(series, time=regular_times(start, step, len(series.flow)))


def _is_array(source: Any) -> bool:
    if isinstance(source, Path):
        return suffix(source) in (".npy", ".npz")
    return not isinstance(source, zipfile.Path | pd.DataFrame)


def _read_arrays(
    sources: list[Any], graph: Any, options: ReadOptions
) -> tuple[Series, Graph | None, ReadOptions]:
    """In the options returned, a list of the columns' ids replaces the name of that list's file."""
    for keyword in ("where", "absent", "layout", "clock", "sensor_id"):
        if getattr(options, keyword) not in (None, "missing"):
            raise InputError(f"{option(keyword)} applies to tables, not to arrays. Leave it out.")
    with naming(sources[0] if isinstance(sources[0], Path) else "the array"):
        # The features are those of whichever graph is used.
        series = read_arrays(
            sources, options if graph is None else replace(options, edge_attr=None)
        )
    graph = series.network if graph is None else graph
    if series.keys is None and isinstance(graph, str | PathLike):
        beside = Path(graph).with_suffix(".txt")  # where PEMS03 keeps its ids
        if beside.is_file() and beside != Path(graph):
            options = options.with_defaults(ids=beside)
    if series.keys is None and options.ids:
        ids = read_ids(options.ids, options)
        if not len(ids) == len(set(ids)) == series.flow.shape[1]:
            raise InputError(
                f"{series.name} has {series.flow.shape[1]} columns, but the id list "
                f"({options.ids[0]}) has {len(set(ids))} different ids in {len(ids)} entries. "
                f"Correct {option('ids')}."
            )
        options, series.keys = replace(options, ids=tuple(ids)), [Key(name) for name in ids]
    return series, None if graph is None else load_graph(graph, options), options
