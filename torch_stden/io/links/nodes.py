"""Tables of nodes, and the coordinates that they give a network."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ...data import Network
from ...errors import InputError, option
from ..files import File, suffix
from ..formats import libcity, tntp
from ..messages import listing, notice
from ..options import ReadOptions
from ..tables import names
from ..tables.numbers import read_numbers
from ..tables.sources import from_frame, load_table
from ..tables.table import Table


class Nodes(NamedTuple):
    ids: list[str]
    pos: np.ndarray | None


def read_nodes(path: File, options: ReadOptions) -> Nodes:
    if suffix(path) == ".tntp":
        return nodes_in(from_frame(tntp.read_tntp(path, options, tntp.NODES), path), options)
    known = {*names.NODE, *names.X}
    table = load_table(path, ReadOptions(encoding=options.encoding), known)
    if suffix(path) == ".geo":
        return nodes_in(libcity.nodes_of(table), options)
    if len(table.header) != 3 or not all(map(names.looks_like_number, table.header[1:])):
        return nodes_in(table, options)
    unnamed = ReadOptions(encoding=options.encoding, columns=("node_id", "x", "y"))
    ids, pos = nodes_in(load_table(path, unnamed, known), options)
    assert pos is not None
    first, second = np.nanmax(np.abs(pos), axis=0)
    if first <= 90 < second <= 180:  # latitude comes first, as in DCRNN's files
        return Nodes(ids, pos[:, ::-1].copy())
    if max(first, second) <= 90:
        notice(f"{path} has no header, and was read as id, x, y. If it is id, lat, lon, add that.")
    return Nodes(ids, pos)


def nodes_in(table: Table, options: ReadOptions) -> Nodes:
    column = next(iter(table.several(options.sensor_col)), table.find(names.NODE))
    if column is None:
        raise table.lacks("no column of node ids", "Name it node_id")
    codes, rows = table.joined_labels(table.several(options.sensor_col) or [column], "node id")
    ids = pd.Series([" ".join(rows[code]) for code in codes]).drop_duplicates()
    x, y = table.find(names.X), table.find(names.Y)
    if x is None or y is None:
        return Nodes(ids.tolist(), None)
    plain = ReadOptions(decimal=options.decimal)
    return Nodes(ids.tolist(), read_numbers(table, [x, y], plain, np.float64).T[ids.index])


def placed(network: Network, nodes: Nodes, is_unlabelled: bool) -> Network:
    """The network with the nodes' coordinates. A matrix without labels takes their ids too."""
    state = network.state_dict()
    if (
        is_unlabelled
        and len(nodes.ids) == network.num_nodes
        and set(nodes.ids) != set(network.node_id)
    ):
        state |= {"node_id": nodes.ids, "edge_id": None}
    own = state["node_id"]
    own = [name.rpartition(":")[0] for name in own] if network.sensors else own
    if set(own).isdisjoint(nodes.ids):
        raise InputError(
            f"{option('nodes')} lists {listing(nodes.ids, 3)}, but the graph's nodes are "
            f"{listing(own, 3)}. Give a table with the graph's ids."
        )
    if nodes.pos is not None:
        state["pos"] = pd.DataFrame(nodes.pos, nodes.ids).reindex(own).to_numpy(copy=True)
    return Network(**state)


def refuse_respelt_nodes(name: str, ids: list[str], listed: list[str]) -> None:
    """Birch and BIRCH are one junction typed in two ways, unless both are ``listed`` as nodes."""
    folded = pd.Series(ids, dtype="str").str.normalize("NFKC").str.casefold().str.rstrip(".")
    for _, alike in pd.Series(ids)[folded.duplicated(keep=False)].groupby(folded):
        if not set(alike) <= set(listed):
            raise InputError(
                f"{name}: the nodes {listing(alike)} look like one in different spellings. Use one "
                f"or, if they are different nodes, list both in a table given as {option('nodes')}."
            )
