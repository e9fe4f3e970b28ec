"""``read_flows``: from a user's files to a :class:`FlowDataset`."""

from collections.abc import Sequence
from dataclasses import fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ..data import FlowDataset, Network
from ..errors import InputError
from .channels import channel_index
from .files import expand, suffix
from .formats.arrays import read_array
from .formats.hdf import read_hdf
from .formats.sumo import read_edge_data
from .formats.tntp import read_link_flows
from .graphs import Graph, load_graph
from .match import match
from .messages import naming
from .options import ReadOptions
from .series import Key, Series
from .side_files import read_covariates, read_holidays, read_ids, read_time
from .tables.layouts import check_named_columns, header_keys, id_name, read_records
from .tables.pivot import pivot
from .tables.records import Records, merge
from .tables.sources import from_frame, joined, load_table
from .tables.table import Table
from .time.grid import parse_step, regular_times
from .time.resample import resample
from .time.zones import HOUR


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
        source: A file, folder, glob or DataFrame, or a list of them; or one array.
        graph: Whatever :func:`read_graph` takes. Not needed if the flows name their end nodes.
        history: Steps that a window reads. Defaults to the file's own, or 12.
        horizon: Steps that it predicts. Defaults to the file's own, or 12.
        split: As for :class:`FlowDataset`, unless the file has its own.
        **options: Fields of :class:`ReadOptions`. ``covariates`` may be a DataFrame.

    Returns:
        The data set. Its ``options`` read later files of the same kind in the same way.

    Raises:
        InputError: The input is unusable or ambiguous. The message names place and remedy.
    """
    covariates = options.pop("covariates", None)
    given = _checked(options)
    if isinstance(covariates, str | PathLike):
        given.covariates = str(Path(covariates).expanduser().resolve())
    sources = expand(source)
    if any(map(_is_array, sources)):
        series, loaded = _read_array(sources, graph, given)
    else:
        series, loaded = _read_tables(sources, graph, given)
    if series.time is None and (given.start or given.step):
        if not (given.start and given.step):
            raise InputError(f"{series.name} has no timestamps. Give both --start and --step.")
        start = read_time(given.start, "--start", given)
        step = parse_step(given.step)
        start = start.tz_localize(None) if step > HOUR else start  # days follow the local clock
        series.time = regular_times(start, step, len(series.flow))
    kept = replace(given, **{k: v for k, v in series.settled.items() if getattr(given, k) is None})
    kept.holidays = read_holidays(kept) or None
    series = resample(series, given)
    network, observed = match(series, loaded, given)
    kept.kind = "sensors" if network.sensors else "edges"
    # The channels after those asked for only served as weights.
    channels = series.channels[: len(series.channels) - series.hidden]
    flow = series.flow[..., : len(channels)]
    if (np.diff(observed) < 0).any() or series.hidden:
        flow, observed = np.take(flow, observed.argsort(), axis=1), np.sort(observed)
    if covariates is not None:
        covariates = read_covariates(covariates, kept)
    windows = {"history": history, "horizon": horizon, "split": split}
    return FlowDataset(
        flow,
        network,
        time=series.time,
        observed=observed,
        channels=channels,
        targets=[channels[channel_index(n, channels, "--targets")] for n in given.targets or ()],
        covariates=covariates,
        holidays=kept.holidays or (),
        options=kept.to_dict(),
        **{**series.windows, **{k: v for k, v in windows.items() if v is not None}},
    )


def _checked(options: dict[str, Any]) -> ReadOptions:
    options.pop("simulated", None)  # a label that a simulated data set's options carry
    checked = ReadOptions(**options)
    for option in fields(checked):
        value, choices = getattr(checked, option.name), option.metadata.get("choices")
        if choices and value not in (None, *choices):
            flag = "--" + option.name.replace("_", "-")
            raise InputError(f"{flag} takes one of {list(choices)} (got {value!r}).")
    return checked


def _is_array(source: Any) -> bool:
    if isinstance(source, Path):
        return suffix(source) in (".npy", ".npz")
    return not isinstance(source, pd.DataFrame)


def _read_array(
    sources: list[Any], graph: Any, options: ReadOptions
) -> tuple[Series, Graph | None]:
    """Read one array. A list of its ids replaces the name of that list's file in ``options``."""
    if len(sources) > 1:
        raise InputError(f"{sources[1]}: arrays are read one at a time. Give one file.")
    with naming(sources[0] if isinstance(sources[0], Path) else "the array"):
        # The features are those of whichever graph is used.
        series = read_array(
            sources[0], options if graph is None else replace(options, edge_attr=None)
        )
    graph = series.network if graph is None else graph
    if series.keys is None and not options.ids and isinstance(graph, str | PathLike):
        beside = Path(graph).with_suffix(".txt")  # where PEMS03 keeps its ids
        options.ids = [str(beside)] if beside.is_file() and beside != Path(graph) else None
    if series.keys is None and options.ids:
        name, ids = options.ids[0], read_ids(options.ids, options)
        if not len(ids) == len(set(ids)) == series.flow.shape[1]:
            raise InputError(
                f"{series.name} has {series.flow.shape[1]} columns, but the id list ({name}) has "
                f"{len(set(ids))} different ids in {len(ids)} entries. Correct --ids."
            )
        options.ids, series.keys = ids, [Key(name) for name in ids]
    return series, None if graph is None else load_graph(graph, options)


def _read_tables(
    sources: list[Any], graph: Any, options: ReadOptions
) -> tuple[Series, Graph | None]:
    options = replace(options)
    parts, name, linked = _read_records(sources, graph, options)
    pa.default_memory_pool().release_unused()  # the grid can then use the tables' memory
    return pivot(merge(parts), options, name), linked


def _read_records(
    sources: list[Any], graph: Any, options: ReadOptions
) -> tuple[list[Records], str, Graph | None]:
    loaded = [_load(source, options) for source in sources]
    tables = list(joined(table for table in loaded if len(table)))
    name = loaded[0].name + (f" and {len(loaded) - 1} more" if len(loaded) > 1 else "")
    if not tables:
        raise InputError(f"{name}: there are no data rows. Export the table again.")
    linked, known_ids, header = None, set(), tables[0].header
    if graph is not None:
        like_flows = replace(options, edge_col=id_name(tables[0], options) or options.edge_col)
        linked = load_graph(graph, like_flows)
        known_ids = {*linked.network.node_id, *linked.network.edge_id}
        tables = [_with_id_header(table, linked.network, known_ids) for table in tables]
        header = header + (linked.header or [])
    if not isinstance(graph, Network):  # a run's options may name columns of its first graph
        check_named_columns(options, header)
    return [read_records(table, options, known_ids) for table in tables], name, linked


def _with_id_header(table: Table, network: Network, known_ids: set[str]) -> Table:
    """A header of numeric ids, with no time column, looks like data until the graph is known."""
    if table.has_header or 2 * len(table.header) < min(network.num_nodes, network.num_edges):
        return table
    ids = [table.first(column) for column in range(len(table.header))]
    if len(known_ids.intersection(ids)) < len(ids) or len(table.origins) > 1:
        return table
    origin = replace(table.origins[0], lines=table.origins[0].lines[1:])
    return Table(table.data.slice(1).rename_columns(ids), [origin], table.separator)


def _load(source: Path | pd.DataFrame, options: ReadOptions) -> Table:
    """Load a table. A format that knows its channel or step sets them in ``options``."""
    kind = suffix(source) if isinstance(source, Path) else None
    if isinstance(source, Path) and kind in (".h5", ".hdf5", ".hdf"):
        options.value_col = options.value_col or ["speed"]
        return from_frame(read_hdf(source, options.sheet), str(source))
    if isinstance(source, Path) and kind == ".xml":
        frame, step = read_edge_data(source)
        options.value_col = options.value_col or ["entered" if "entered" in frame else "count"]
        options.step = options.step or f"{round(step)}s"
        start = read_time(options.start or "1970-01-01", "--start", options)
        return from_frame(frame.assign(time=start + frame["time"]), str(source))
    if isinstance(source, Path) and kind == ".tntp":
        return from_frame(read_link_flows(source, options), str(source))
    return load_table(source, options, header_keys(options))
