"""A :class:`Network` from a matrix, a PyG ``Data`` or a networkx graph."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from torch_geometric.data import Data

from ...data import Network
from ...errors import InputError
from ..options import ReadOptions
from ..tables.sources import from_frame
from .nodes import nodes_in
from .tables import network_from_tables


def from_array(array: Any) -> Network:
    if isinstance(array, torch.Tensor):
        if array.dtype == torch.long and len(array) == 2:
            return Network(array)
        array = array.to_dense().numpy(force=True)
    if array.ndim == 2 and array.shape[0] == 2 != array.shape[1] and array.dtype.kind in "iu":
        return Network(array.astype(np.int64))
    return from_matrix(array, None)


def from_matrix(matrix: Any, ids: list[str] | None) -> Network:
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


def from_data(data: Data) -> Network:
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


def from_networkx(graph: Any, name: str, options: ReadOptions) -> Network:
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
    own = replace(options, source_col="source", target_col="target", sensor_col=None)
    own = own.with_defaults(crs=graph.graph.get("crs"))
    listed = nodes_in(from_frame(nodes, name), own)
    return network_from_tables(from_frame(links, name), listed, own, tidy=False)
