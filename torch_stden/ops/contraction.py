"""Shrinks a graph of which few edges are counted to what connects the counters."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse.csgraph import dijkstra
from torch import Tensor
from torch_geometric.utils import coalesce, to_scipy_sparse_matrix


class Contraction(NamedTuple):
    """A graph on the ends of the counted edges, which come first among its edges.

    Args:
        edge_index: Its edges.
        edge_weight: Their strengths, if the whole graph has any; merged edges keep the largest.
        num_nodes: Its nodes.
        node: The node that each of the whole graph's has joined; -1 where no counter is in reach.
    """

    edge_index: Tensor
    edge_weight: Tensor | None
    num_nodes: int
    node: Tensor


def contract(
    edge_index: Tensor, edge_weight: Tensor | None, num_nodes: int, counted: Tensor
) -> Contraction:
    """Merges each node into the nearest end of a ``counted`` edge, in hops either way."""
    ends = edge_index[:, counted].unique()
    adjacency = to_scipy_sparse_matrix(edge_index, num_nodes=num_nodes).tocsr()
    *_, nearest = dijkstra(adjacency, False, ends.numpy(), True, unweighted=True, min_only=True)
    node = torch.from_numpy(np.where(nearest < 0, -1, np.searchsorted(ends.numpy(), nearest)))
    merged = node[edge_index]
    joins = merged[0] != merged[1]
    joins[counted] = False
    weight = None if edge_weight is None else edge_weight[joins]
    links, weight = coalesce(merged[:, joins], weight, len(ends), reduce="max")
    if edge_weight is not None:
        weight = torch.cat([edge_weight[counted], weight])
    return Contraction(torch.cat([merged[:, counted], links], 1), weight, len(ends), node)
