"""A graph from a table of links and, if there is one, a table of nodes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ...data import Network
from ...errors import InputError
from ..files import natural_key
from ..options import ReadOptions
from ..tables import names
from ..tables.layouts import end_columns
from ..tables.numbers import read_numbers
from ..tables.table import Table
from .attributes import read_attributes
from .shapes import along_edges, read_lines, shape_column


def link_keys(options: ReadOptions) -> set[str]:
    """Column names that mark the header of a link table."""
    own = (options.source_col, options.target_col)
    return {*names.SOURCE, *names.TARGET, *(names.bare_key(name) for name in own if name)}


def network_from_tables(
    links: Table, nodes: Table | None, options: ReadOptions, *, tidy: bool = True
) -> Network:
    """Nodes come in the order of ``nodes``, and then in the order of their ids.

    With ``tidy``, a row that is listed twice counts once.
    """
    options = replace(options, missing_value=None)
    if not links.has_header and len(links.header) in (2, 3):
        usual = ["from", "to", "distance"][: len(links.header)]
        links = replace(links, data=links.data.rename_columns(usual))
    ends = end_columns(links, options, [])
    if not ends:
        raise links.lacks(
            "no source and target columns",
            "Name them with --source-col and --target-col; a matrix needs the same ids twice",
        )
    if not len(links):
        raise InputError(f"{links.name}: the table has no links. Export it again.")
    rows = np.arange(len(links))
    if tidy:
        rows = rows[~pd.Series(links.fingerprint()).duplicated()]
    source, target = (np.array(links.texts(end, "node id"), object)[rows] for end in ends)
    edge_id = _edge_ids(links, options, ends, rows)
    # GMNS marks a link that is driven both ways. The way back is an edge of its own.
    if (directed := links.named("directed")) is not None:
        back = np.isin(np.char.lower(links.texts(directed))[rows], ["false", "0", "no"])
        source, target = np.r_[source, target[back]], np.r_[target, source[back]]
        rows, edge_id = np.r_[rows, rows[back]], edge_id + [""] * back.sum()
    listed, pos = _nodes(nodes, options) if nodes else ([], None)
    node_id = pd.Index(listed + sorted({*source, *target} - set(listed), key=natural_key))
    index = np.stack([node_id.get_indexer(source), node_id.get_indexer(target)])
    if pos is not None:
        pos = np.pad(pos, [(0, len(node_id) - len(pos)), (0, 0)], constant_values=np.nan)
    elif (columns := _end_coordinates(links, ends)) is not None:
        pos = np.full((len(node_id), 2), np.nan)
        for end, pair in zip(index, columns, strict=True):
            pos[end] = read_numbers(links, pair, options, np.float64).T[rows]
    weight = (
        links.require(options.weight_col, "--weight-col")
        if options.weight_col
        else links.find(names.WEIGHT)
    )
    features, shape, crs = read_attributes(links, options), None, None
    if (column := shape_column(links)) is not None:
        lines, crs = read_lines(links, column)
        pos = np.full((len(node_id), 2), np.nan) if pos is None else pos
        shape = along_edges([lines[row] for row in rows], index, pos)
    if not all(edge_id):
        unnamed = Network(index, node_id).edge_id
        edge_id = [own or default for own, default in zip(edge_id, unnamed, strict=True)]
    return Network(
        index,
        node_id,
        edge_id,
        edge_weight=None if weight is None else _weights(links, weight, options)[rows],
        edge_attr=None if features.empty else features.to_numpy()[rows],
        edge_attr_names=None if features.empty else features.columns,
        pos=pos,
        edge_shape=shape,
        crs=options.crs or crs,
    )


def _edge_ids(links: Table, options: ReadOptions, ends: list[int], rows: np.ndarray) -> list[str]:
    """The id of each of ``rows``; empty for a link without one."""
    if options.graph_edge_col:
        column: int | None = links.require(options.graph_edge_col, "--graph-edge-col")
    elif (column := links.named(options.edge_col)) is None or column in ends:
        column = links.find((*names.EDGE_ID, "id"), ends)
    if column is None:
        return [""] * len(rows)
    ids = pd.Series(links.texts(column)).iloc[rows]
    if (repeated := ids.duplicated() & (ids != "")).any():
        row = repeated.idxmax()
        raise InputError(
            f"{links.where(row)}: a second, different link has the id {ids[row]!r}. Give each its "
            "own id, or name the id column with --graph-edge-col."
        )
    return ids.tolist()


def _weights(links: Table, column: int, options: ReadOptions) -> np.ndarray:
    weights = read_numbers(links, [column], options)[0]
    if not (valid := weights >= 0).all():
        raise InputError(
            f"{links.where(int(valid.argmin()))}: the weight is empty or negative. Correct it."
        )
    return weights


def _nodes(nodes: Table, options: ReadOptions) -> tuple[list[str], np.ndarray | None]:
    column = nodes.named(options.sensor_col)
    column = nodes.find(names.NODE) if column is None else column
    if column is None:
        raise nodes.lacks("no column of node ids", "Name it node_id")
    ids = pd.Series(nodes.texts(column, "node id")).drop_duplicates()
    x, y = nodes.find(names.X), nodes.find(names.Y)
    if x is None or y is None:
        return ids.tolist(), None
    return ids.tolist(), read_numbers(nodes, [x, y], options, np.float64).T[ids.index]


def _end_coordinates(links: Table, ends: list[int]) -> list[list[int]] | None:
    """Columns such as from_x, or POINT_1_LAT beside POINT_1_NAME: an x and a y for each end."""
    found = []
    for end, usual, number in zip(ends, (names.SOURCE, names.TARGET), "12", strict=True):
        stems = (names.key(links.header[end].rpartition("_")[0]) or number, *usual, number)
        pair = [
            links.find(name for stem in stems for a in axis for name in (stem + a, a + stem))
            for axis in (names.X, names.Y)
        ]
        if pair[0] is None or pair[1] is None:
            return None
        found.append([pair[0], pair[1]])
    return found if found[0] != found[1] else None
