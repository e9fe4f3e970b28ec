"""A graph from a table of links and, if there is one, a table of nodes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ...data import Network
from ...errors import InputError, option
from ..files import natural_key
from ..layouts.ids import end_columns, join_id
from ..messages import notice
from ..options import ReadOptions
from ..tables import names
from ..tables.numbers import read_numbers
from ..tables.table import Table
from .attributes import read_attributes
from .nodes import Nodes, refuse_respelt_nodes
from .shapes import along_edges, read_lines, shape_column


def link_keys(options: ReadOptions) -> set[str]:
    """Column names that mark the header of a link table."""
    own = (options.source_col, options.target_col)
    return {*names.SOURCE, *names.TARGET, *(names.bare_key(name) for name in own if name)}


def network_from_tables(
    links: Table, nodes: Nodes | None, options: ReadOptions, *, tidy: bool = True
) -> Network:
    """Nodes come in the order of ``nodes``, and then in the order of their ids.

    With ``tidy``, as for a table that people type, a row that is listed twice counts once, and
    nodes that look like one in two spellings are refused.
    """
    options = replace(options, missing_value=None)
    if not links.has_header and len(links.header) in (2, 3):
        usual = ["from", "to", "distance"][: len(links.header)]
        links = replace(links, data=links.data.rename_columns(usual))
    ends = end_columns(links, options, [])
    if not ends:
        raise links.lacks(
            "no source and target columns",
            f"Name them with {option('source_col')} and {option('target_col')}; a matrix needs the "
            "same ids twice",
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
    listed, pos = nodes or ([], None)
    node_id = pd.Index(listed + sorted({*source, *target} - set(listed), key=natural_key))
    if tidy:
        refuse_respelt_nodes(links.name, node_id.tolist(), listed)
    index = np.stack([node_id.get_indexer(source), node_id.get_indexer(target)])
    if pos is not None:
        pos = np.pad(pos, [(0, len(node_id) - len(pos)), (0, 0)], constant_values=np.nan)
    elif (columns := _end_coordinates(links, ends)) is not None:
        pos = np.full((len(node_id), 2), np.nan)
        for end, pair in zip(index, columns, strict=True):
            pos[end] = read_numbers(links, pair, options, np.float64).T[rows]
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
        edge_weight=None if (weight := _weights(links, options)) is None else weight[rows],
        edge_attr=None if features.empty else features.to_numpy()[rows],
        edge_attr_names=None if features.empty else features.columns,
        pos=pos,
        edge_shape=shape,
        crs=options.crs or crs,
    )


def _edge_ids(links: Table, options: ReadOptions, ends: list[int], rows: np.ndarray) -> list[str]:
    """The id of each of ``rows``; empty for a link without one."""
    if options.graph_edge_col:
        columns = links.several(options.graph_edge_col)
        columns = columns or [links.require(options.graph_edge_col, option("graph_edge_col"))]
    elif not (columns := links.several(options.edge_col)) or set(columns) <= set(ends):
        column = links.find((*names.EDGE_ID, "id"), ends)
        columns = [] if column is None else [column]
    if not columns:
        return [""] * len(rows)
    codes, parts = links.joined_labels(columns)
    ids = pd.Series([join_id(parts[code]) for code in codes[rows]], rows)
    if (repeated := ids.duplicated() & (ids != "")).any():
        row = repeated.idxmax()
        raise InputError(
            f"{links.where(row)}: a second, different link has the id {ids[row]!r}. Give each its "
            f"own id, or name the id column with {option('graph_edge_col')}."
        )
    return ids.tolist()


def _weights(links: Table, options: ReadOptions) -> np.ndarray | None:
    if options.weight_col in (None, "none"):
        column = None if options.weight_col else links.find(names.WEIGHT)
    else:
        column = links.require(str(options.weight_col), option("weight_col"))
    if column is None:
        return None
    weights = read_numbers(links, [column], options)[0]
    if not (valid := weights >= 0).all():
        raise InputError(
            f"{links.where(int(valid.argmin()))}: the weight is empty or negative. Correct it."
        )
    if not options.weight_col and weights.max() > 1:
        notice(
            f"{links.name}: column {links.header[column]!r}, up to {weights.max():g}, was taken as "
            "the strength of each link. If it is a length or cost, give "
            f"{option('weight_col', 'none')}."
        )
    return weights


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
