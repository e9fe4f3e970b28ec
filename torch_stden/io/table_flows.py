"""Flows from tables, and from the formats that hold one."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

import pandas as pd
import pyarrow as pa
from tqdm import tqdm

from ..data import Network
from ..errors import InputError
from .files import is_compressed, size, suffix
from .formats import hdf, sumo, tntp
from .graphs import Graph, load_graph
from .layouts.choose import header_keys, read_records
from .layouts.ids import check_named_columns, find_ids
from .layouts.paths import with_path_columns
from .layouts.rows import select_rows
from .options import ReadOptions
from .readings.pivot import pivot
from .readings.records import Records, merge
from .series import Series
from .tables.sources import from_frame, joined, load_table, load_tables
from .tables.table import Table

# Each gives a frame, and the options that the format implies.
_FORMATS = {
    ".h5": hdf.read_flows,
    ".hdf5": hdf.read_flows,
    ".hdf": hdf.read_flows,
    ".xml": sumo.read_output,
    ".tntp": tntp.read_link_flows,
}


def read_tables(
    sources: list[Any], graph: Any, options: ReadOptions
) -> tuple[Series, Graph | None]:
    """The series, and the graph, which is loaded here because its ids help to tell the layout."""
    by_suffix = {suffix(s): s for s in sources if not isinstance(s, pd.DataFrame)}
    if ".dyna" in by_suffix:  # a LibCity folder holds its graph too
        graph = by_suffix.get(".rel") if graph is None else graph
        sources = [source for source in sources if suffix(source) == ".dyna"]
    name = "the DataFrame" if isinstance(sources[0], pd.DataFrame) else str(sources[0])
    name += f" and {len(sources) - 1} more" if len(sources) > 1 else ""
    implied: dict[str, Any] = {}
    records, linked = _read_records(sources, graph, options, implied, name)
    pa.default_memory_pool().release_unused()  # the grid can then use the tables' memory
    series = pivot(records, options.with_defaults(**implied), name)
    series.implied = implied
    if by_suffix.keys() & hdf.SUFFIXES and not options.value_col:
        series.quantities = hdf.quantity(sources[0], series.channels[0])
    return series, linked


def _read_records(
    sources: list[Any], graph: Any, options: ReadOptions, implied: dict[str, Any], name: str
) -> tuple[Records, Graph | None]:
    loaded = joined(table for table in _load(sources, options, implied) if len(table))
    tables = [with_path_columns(table, options) for table in loaded]
    if not tables:
        raise InputError(f"{name}: there are no data rows. Export the table again.")
    tables, options = select_rows(tables, options), options.with_defaults(**implied)
    linked, known_ids, headers = None, set(), [tables[0].header]
    if graph is not None:
        # The graph may well call its id column as the flows do.
        id_names = [tables[0].header[i] for i in find_ids(tables[0], options, []).parts]
        linked = load_graph(
            graph, replace(options, edge_col=",".join(id_names) or options.edge_col)
        )
        known_ids = {*linked.network.node_id, *linked.network.edge_id}
        tables = [_with_id_header(table, linked.network, known_ids) for table in tables]
        headers.append(linked.header or [])
    if not isinstance(graph, Network):  # a run's options may name columns of its first graph
        check_named_columns(options, headers)
    return merge([read_records(table, options, known_ids) for table in tables]), linked


def _load(sources: list[Any], options: ReadOptions, implied: dict[str, Any]) -> Iterator[Table]:
    """The tables in the order of ``sources``. A format adds its options to ``implied``."""
    known, files = header_keys(options), [s for s in sources if not isinstance(s, pd.DataFrame)]
    total = None if any(map(is_compressed, files)) else sum(map(size, files))
    with tqdm(
        desc="Reading", total=total, unit="B", unit_scale=True, delay=2, leave=False, disable=None
    ) as bar:
        for is_plain, group in groupby(
            sources, lambda s: not isinstance(s, pd.DataFrame) and suffix(s) not in _FORMATS
        ):
            if is_plain:
                yield from load_tables(list(group), options, known, bar.update)
                continue
            for source in group:
                if isinstance(source, pd.DataFrame):
                    yield load_table(source, options, known)
                    continue
                frame, own = _FORMATS[suffix(source)](source, options)
                implied |= own
                bar.update(size(source))
                yield from_frame(frame, source)


def _with_id_header(table: Table, network: Network, known_ids: set[str]) -> Table:
    """A header of numeric ids, with no time column, looks like data until the graph is known."""
    if table.has_header or 2 * len(table.header) < min(network.num_nodes, network.num_edges):
        return table
    ids = [table.first(column) for column in range(len(table.header))]
    if len(known_ids.intersection(ids)) < len(ids) or len(table.origins) > 1:
        return table
    origin = replace(table.origins[0], lines=table.origins[0].lines[1:])
    return Table(table.data.slice(1).rename_columns(ids), [origin], table.separator)
