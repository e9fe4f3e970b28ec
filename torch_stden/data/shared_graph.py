"""The graph that all windows of a data set share."""

import torch
from torch import Tensor

from ..features.scaler import moments
from ..ops.contraction import contract
from .flow_data import FlowData
from .network import Network


def shared_graph(
    network: Network, observed: Tensor, embedding_id: Tensor | None, contracted: bool
) -> FlowData:
    """The network's edges, or their contraction, with standardised attributes."""
    edge_index, weight, nodes, rows = (
        network.edge_index,
        network.edge_weight,
        network.num_nodes,
        observed,
    )
    if contracted:
        edge_index, weight, nodes, _ = contract(edge_index, weight, nodes, observed)
        rows = torch.arange(len(observed))
    graph, edges = FlowData(edge_index=edge_index, num_nodes=nodes), edge_index.size(1)
    graph.edge_weight = weight
    ids = torch.arange(len(rows)) if embedding_id is None else embedding_id
    graph.edge_embedding_id = ids.new_zeros(edges).index_copy_(0, rows, ids)
    if len(rows) < edges:
        graph.edge_observed = torch.zeros(edges, dtype=torch.bool).index_fill_(0, rows, True)
    if network.edge_attr is not None:
        # Columns that a model has no embedding for came later, and must not move its inputs.
        mean, std = moments(network.edge_attr[None, observed[ids >= 0]].numpy())
        attr = ((network.edge_attr - mean) / std).nan_to_num()
        if contracted:
            attr = attr.new_zeros(edges, attr.size(1)).index_copy_(0, rows, attr[observed])
        graph.edge_attr = attr
    return graph
