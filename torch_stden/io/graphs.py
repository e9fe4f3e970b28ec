"""A :class:`Network` from a graph file or object."""

import re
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
from .files import existing, open_bytes, suffix
from .formats import tntp
from .formats.arrays import network_in
from .formats.pickles import read_adjacency_pickle
from .formats.sumo import read_net
from .links.shapes import shape_column
from .links.tables import link_keys, network_from_tables
from .messages import naming, reading, require
from .options import ReadOptions
from .tables import names
from .tables.layouts import check_named_columns
from .tables.numbers import read_numbers
from .tables.sources import from_frame, load_table
from .tables.table import Table

# The file of node coordinates that lies beside a GMNS or TNTP file of links.
_NODE_FILES = ((r"link(s?\.csv)$", r"node\1"), (r"_net\.tntp$", "_node.tntp"))


class Graph(NamedTuple):
    """A network, and the column names of its link table if it came from one.

    Such a table gives its nodes no order, and may leave out those without a link.
    """

    network: Network
    header: list[str] | None = None


def read_graph(source: Any, **options: Any) -> Network:
    """Read a directed graph, with node coordinates where the source has them.

    Args:
        source: An edge table or adjacency matrix (CSV, xlsx, Parquet, DataFrame), a GMNS folder,
            a ``.tntp``, ``.graphml``, SUMO ``.net.xml``, ``.npy``, ``.npz`` or DCRNN ``.pkl``
            file, a networkx graph, a PyG ``Data``, an ``edge_index``, or a dense or SciPy
            adjacency matrix.
        **options: Fields of :class:`ReadOptions`.
    """
    given = ReadOptions(**options)
    graph = load_graph(source, given)
    if graph.header:
        check_named_columns(given, graph.header)
    return graph.network


def load_graph(source: Any, options: ReadOptions) -> Graph:
    if isinstance(source, Network):
        return Graph(source)
    if isinstance(source, str | PathLike):
        path = existing(Path(source) / "link.csv" if Path(source).is_dir() else source)
        with naming(path):
            return _from_file(path, options)
    if isinstance(source, pd.DataFrame):
        return _from_table(from_frame(source, "the graph's DataFrame"), None, options)
    if isinstance(source, Data):
        return Graph(_from_data(source))
    if hasattr(source, "is_directed"):
        return Graph(_from_networkx(source, "the networkx graph", options))
    if isinstance(source, np.ndarray | torch.Tensor) or scipy.sparse.issparse(source):
        return Graph(_from_array(source))
    raise InputError(f"A graph cannot be read from a {type(source).__name__}. See read_graph.")


def _from_file(path: Path, options: ReadOptions) -> Graph:
    kind = suffix(path)
    if kind in (".pkl", ".pickle"):
        return Graph(_from_matrix(*read_adjacency_pickle(path)))
    if kind in (".npy", ".npz"):
        with reading(path, "a NumPy file"), path.open("rb") as file:
            content = np.load(file, allow_pickle=False)
            if isinstance(content, np.ndarray):
                return Graph(_from_array(content))
            if "edge_index" in content:
                return Graph(network_in(content, options))
            return Graph(_from_array(scipy.sparse.load_npz(path)))
    if kind == ".graphml":
        with reading(path, "GraphML"), open_bytes(path) as xml:
            graph = require("networkx", "graphml").read_graphml(xml, force_multigraph=True)
        return Graph(_from_networkx(graph, str(path), options))
    if kind == ".xml":
        *frames, crs = read_net(path)
        links, nodes = (from_frame(frame, str(path)) for frame in frames)
        options = replace(options, crs=options.crs or crs)
        return Graph(network_from_tables(links, nodes, options, tidy=False))
    beside = [path.with_name(re.sub(*rule, path.name)) for rule in _NODE_FILES]
    node_file = next((file for file in beside if file != path and file.is_file()), None)
    links = _with_gmns_geometry(_table(path, options, link_keys(options)), path, options)
    options = replace(options, crs=options.crs or _gmns_crs(path, options))
    return _from_table(links, node_file, options)


def _table(
    path: Path, options: ReadOptions, known: set[str], tntp_columns: str = tntp.LINKS
) -> Table:
    if suffix(path) != ".tntp":
        return load_table(path, ReadOptions(encoding=options.encoding), known)
    return from_frame(tntp.read_tntp(path, options, tntp_columns), str(path))


def _with_gmns_geometry(links: Table, path: Path, options: ReadOptions) -> Table:
    """GMNS may keep the links' shapes in a table of their own."""
    file, column = path.with_name("geometry.csv"), links.named("geometry_id")
    if column is None or not file.is_file() or shape_column(links) is not None:
        return links
    table = _table(file, options, {"geometry"})
    ids, lines = (table.texts(table.require(n, "the file")) for n in ("geometry_id", "geometry"))
    by_id = dict(zip(ids, lines, strict=True))
    shapes = pa.array([by_id.get(name) for name in links.texts(column)], pa.string())
    return replace(links, data=links.data.append_column("shape", shapes))


def _gmns_crs(path: Path, options: ReadOptions) -> str | None:
    if not (file := path.with_name("config.csv")).is_file() or path.name != "link.csv":
        return None
    table = _table(file, options, {"crs"})
    crs = "" if (column := table.named("crs")) is None else table.first(column)
    return f"EPSG:{crs}" if crs.isdigit() else crs or None


def _from_table(table: Table, node_file: Path | None, options: ReadOptions) -> Graph:
    size, header = len(table), table.header
    labelled = size > 1 and len(header) == size + 1 and set(table.texts(0)) == set(header[1:])
    is_bare = not table.has_header or header == [str(i) for i in range(size)]
    # Three links without a header are square too, but their diagonal is not constant.
    is_square = is_bare and len(header) == size
    if labelled or (is_square and (size > 3 or len({table.texts(i)[i] for i in range(size)}) == 1)):
        ids = table.texts(0) if labelled else None
        columns = [header.index(name, 1) for name in ids] if ids else range(size)
        return Graph(_from_matrix(read_numbers(table, columns, options).T, ids))
    node_file = existing(options.nodes) if options.nodes else node_file
    nodes = _table(node_file, options, {*names.NODE, *names.X}, tntp.NODES) if node_file else None
    tidy = not table.name.endswith(".tntp")
    return Graph(network_from_tables(table, nodes, options, tidy=tidy), header)


def _from_array(array: Any) -> Network:
    if isinstance(array, torch.Tensor):
        if array.dtype == torch.long and len(array) == 2:
            return Network(array)
        array = array.to_dense().numpy(force=True)
    if array.ndim == 2 and array.shape[0] == 2 != array.shape[1] and array.dtype.kind in "iu":
        return Network(array.astype(np.int64))
    return _from_matrix(array, None)


def _from_matrix(matrix: Any, ids: list[str] | None) -> Network:
    """An edge from row to column for each entry that is not zero, in row-major order."""
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"an adjacency matrix must be square (got {list(matrix.shape)}).")
    size = matrix.shape[0]
    if not scipy.sparse.issparse(matrix):
        matrix = np.nan_to_num(matrix.astype(np.float32), posinf=0)
    sparse = scipy.sparse.csr_array(matrix, copy=True)
    sparse.sum_duplicates()
    sparse.eliminate_zeros()
    entries = sparse.tocoo()
    weight = entries.data.astype(np.float32)
    is_complete = size > 3 and len(weight) == size * (size - 1) and not sparse.diagonal().any()
    if is_complete and weight.max() > max(weight.min(), 1):
        raise InputError(
            "every pair of nodes has an entry above the zero diagonal, as in a matrix of "
            "distances. A distance is not a weight: give a matrix that is 0 where there is no link."
        )
    index = np.stack([entries.row, entries.col]).astype(np.int64)
    return Network(index, ids or range(size), edge_weight=None if (weight == 1).all() else weight)


def _from_data(data: Data) -> Network:
    if data.edge_index is None:
        raise InputError("The graph's Data has no edge_index.")
    attr, ids = data.edge_attr, data.get("node_id")
    return Network(
        data.edge_index,
        range(data.num_nodes) if ids is None else np.asarray(ids),
        np.asarray(data.edge_id) if "edge_id" in data else None,
        edge_weight=data.edge_weight,
        edge_attr=None if attr is None else attr.reshape(len(attr), -1),
        edge_attr_names=data.get("edge_attr_names"),
        pos=None if data.pos is None else data.pos[:, :2],
    )


def _from_networkx(graph: Any, name: str, options: ReadOptions) -> Network:
    """An undirected edge becomes two edges."""
    edges = list(graph.to_directed().edges(data=True))
    links = pd.DataFrame([facts for *_, facts in edges], dtype=object)
    if options.graph_edge_col is None and "id" in links and not links["id"].is_unique:
        del links["id"]
    if "weight" in links:
        links["weight"] = links["weight"].astype(float).fillna(1)
    links = links.assign(source=[str(e[0]) for e in edges], target=[str(e[1]) for e in edges])
    nodes = pd.DataFrame(
        {**facts, **dict(zip("xy", facts.get("pos", ()), strict=False)), "node_id": str(node)}
        for node, facts in graph.nodes(data=True)
    )
    options = replace(
        options, source_col="source", target_col="target", crs=options.crs or graph.graph.get("crs")
    )
    return network_from_tables(
        from_frame(links, name), from_frame(nodes, name), options, tidy=False
    )
