"""A :class:`Network` from a graph file or object."""

import re
import zipfile
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse
import torch
from torch_geometric.data import Data

from ..data import Network
from ..errors import InputError
from .files import File, beside, existing, expand, open_bytes, suffix, unzip
from .formats import libcity, tntp
from .formats.arrays import network_in
from .formats.pickles import read_adjacency_pickle
from .formats.sumo import read_net
from .layouts.ids import check_named_columns
from .links.nodes import Nodes, nodes_in, placed, read_nodes
from .links.objects import from_array, from_data, from_matrix, from_networkx
from .links.shapes import shape_column
from .links.tables import link_keys, network_from_tables
from .messages import listing, naming, reading, require
from .options import ReadOptions
from .tables.numbers import read_numbers
from .tables.sources import from_frame, load_table
from .tables.table import Table

# The names of GMNS's, TNTP's and LibCity's files of links, and of the nodes beside them.
_NODE_FILES = (
    (r"link(s?\.csv)$", r"node\1"),
    (r"_net\.tntp$", "_node.tntp"),
    (r"\.rel$", ".geo"),
)


class Graph(NamedTuple):
    """A network, and what its source says of its ids.

    Args:
        network: The network.
        header: The columns of its link table, if it came from one. Such a table gives its nodes
            no order, and may leave out those without a link.
        is_unlabelled: Whether it came from a matrix that only numbers its nodes.
    """

    network: Network
    header: list[str] | None = None
    is_unlabelled: bool = False


def read_graph(source: Any, **options: Any) -> Network:
    """Read a directed graph, with coordinates, shapes and road attributes where it has them.

    Args:
        source: An edge table or adjacency matrix (CSV, xlsx, Parquet, DataFrame), a GMNS folder,
            a ``.tntp``, ``.rel``, ``.graphml``, SUMO ``.net.xml``, ``.npy``, ``.npz`` or DCRNN
            ``.pkl`` file, a networkx graph, a PyG ``Data``, an ``edge_index``, or a dense or SciPy
            adjacency matrix.
        **options: Fields of :class:`ReadOptions`.
    """
    given = ReadOptions(**options)
    graph = load_graph(source, given)
    if graph.header:
        check_named_columns(given, [graph.header])
    return graph.network


def load_graph(source: Any, options: ReadOptions) -> Graph:
    # A run's network has its coordinates, and the file that gave them may be gone.
    is_placed = isinstance(source, Network) and source.pos is not None
    nodes = (
        read_nodes(existing(options.nodes), options) if options.nodes and not is_placed else None
    )
    graph = _load(source, nodes, options)
    network = graph.network
    if nodes and graph.header is None:
        network = placed(network, nodes, graph.is_unlabelled)
    if options.crs:
        network = Network(**{**network.state_dict(), "crs": options.crs})
    is_unlabelled = graph.is_unlabelled and network.node_id == graph.network.node_id
    return Graph(network, graph.header, is_unlabelled)


def _load(source: Any, nodes: Nodes | None, options: ReadOptions) -> Graph:
    if isinstance(source, Network):
        return Graph(source)
    if isinstance(source, str | PathLike | zipfile.Path):
        path = (
            source if isinstance(source, zipfile.Path) else _graph_file(Path(source).expanduser())
        )
        with naming(path):
            return _from_file(path, nodes, options)
    if isinstance(source, pd.DataFrame):
        return _from_table(from_frame(source, "the graph's DataFrame"), nodes, options)
    if isinstance(source, Data):
        return Graph(from_data(source))
    if hasattr(source, "is_directed"):
        return Graph(from_networkx(source, "the networkx graph", options))
    if isinstance(source, np.ndarray | torch.Tensor) or scipy.sparse.issparse(source):
        return Graph(from_array(source), is_unlabelled=source.shape[0] == source.shape[-1])
    raise InputError(f"A graph cannot be read from a {type(source).__name__}. See read_graph.")


def _graph_file(path: Path) -> File:
    """The file itself, or the file of links in a folder or zip."""
    files = expand(path) if path.is_dir() else unzip(existing(path))
    links = [file for file in files if any(re.search(rule[0], file.name) for rule in _NODE_FILES)]
    links = [file for file in links if file.name == "link.csv"] or links or files
    if len(links) > 1:
        raise InputError(
            f"{path}: which of {listing(f.name for f in links)} is the graph? Give it."
        )
    return links[0]


def _from_file(path: File, nodes: Nodes | None, options: ReadOptions) -> Graph:
    kind = suffix(path)
    if kind in (".pkl", ".pickle"):
        matrix, ids = read_adjacency_pickle(path)
        return Graph(from_matrix(matrix, ids), is_unlabelled=ids is None)
    if kind in (".npy", ".npz"):
        with reading(path, "a NumPy file"), path.open("rb") as file:
            content = np.load(file, allow_pickle=False)
            if not isinstance(content, np.ndarray):
                if "edge_index" in content:
                    return Graph(network_in(content, options))
                file.seek(0)
                content = scipy.sparse.load_npz(file)
            return _load(content, nodes, options)
    if kind == ".graphml":
        with reading(path, "GraphML"), open_bytes(path) as xml:
            graph = require("networkx", "graphml").read_graphml(xml, force_multigraph=True)
        return Graph(from_networkx(graph, str(path), options))
    if kind == ".xml":
        *frames, crs = read_net(path)
        links, junctions = (from_frame(frame, path) for frame in frames)
        own = options.with_defaults(crs=crs)
        return Graph(network_from_tables(links, nodes_in(junctions, own), own, tidy=False))
    nearby = [beside(path, re.sub(*rule, path.name)) for rule in _NODE_FILES]
    node_file = next((file for file in nearby if file.name != path.name and file.is_file()), None)
    nodes = nodes or (read_nodes(node_file, options) if node_file else None)
    if kind == ".tntp":
        links = from_frame(tntp.read_tntp(path, options, tntp.LINKS), path)
        return Graph(network_from_tables(links, nodes, options, tidy=False), links.header)
    links = _table(path, options, link_keys(options))
    links = libcity.links_of(links) if kind == ".rel" else _with_gmns_shapes(links, path, options)
    return _from_table(links, nodes, options.with_defaults(crs=_gmns_crs(path, options)))


def _table(path: File, options: ReadOptions, known: set[str]) -> Table:
    return load_table(path, ReadOptions(encoding=options.encoding), known)


def _with_gmns_shapes(links: Table, path: File, options: ReadOptions) -> Table:
    """GMNS may keep the links' shapes in a table of their own."""
    file, column = beside(path, "geometry.csv"), links.named("geometry_id")
    if column is None or not file.is_file() or shape_column(links) is not None:
        return links
    table = _table(file, options, {"geometry"})
    ids, lines = (table.texts(table.require(n, "the file")) for n in ("geometry_id", "geometry"))
    by_id = dict(zip(ids, lines, strict=True))
    shapes = pa.array([by_id.get(name) for name in links.texts(column)], pa.string())
    return replace(links, data=links.data.append_column("shape", shapes))


def _gmns_crs(path: File, options: ReadOptions) -> str | None:
    if not (file := beside(path, "config.csv")).is_file() or path.name != "link.csv":
        return None
    table = _table(file, options, {"crs"})
    crs = "" if (column := table.named("crs")) is None else table.first(column)
    return f"EPSG:{crs}" if crs.isdigit() else crs or None


def _from_table(table: Table, nodes: Nodes | None, options: ReadOptions) -> Graph:
    size, header = len(table), table.header
    labelled = size > 1 and len(header) == size + 1 and set(table.texts(0)) == set(header[1:])
    is_bare = not table.has_header or header == [str(i) for i in range(size)]
    # Three links without a header are square too, but their diagonal is not constant.
    is_square = is_bare and len(header) == size
    if labelled or (is_square and (size > 3 or len({table.texts(i)[i] for i in range(size)}) == 1)):
        ids = table.texts(0) if labelled else None
        columns = [header.index(name, 1) for name in ids] if ids else range(size)
        matrix = read_numbers(table, columns, options).T
        return Graph(from_matrix(matrix, ids), is_unlabelled=not labelled)
    return Graph(network_from_tables(table, nodes, options), header)
