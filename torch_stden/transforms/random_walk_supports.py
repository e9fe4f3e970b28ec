import torch
from torch_geometric.data import Data
from torch_geometric.data.datapipes import functional_transform
from torch_geometric.transforms import BaseTransform

from ..data.flow_data import make_flow_data
from ..ops.checks import check_data
from ..ops.supports import random_walk_weights


@functional_transform("stden_random_walk_supports")
class RandomWalkSupports(BaseTransform):
    r"""Adds both random walks of a graph (functional name: ``stden_random_walk_supports``).

    For an edge :math:`i \to j` of weight :math:`A_{ij}`, the forward message :math:`i \to j` has
    weight :math:`A_{ij} / d^\text{out}_i` and the backward message :math:`j \to i` has
    :math:`A_{ij} / d^\text{in}_j`. They are stored in ``fwd_edge_index``, ``fwd_edge_weight``,
    ``bwd_edge_index`` and ``bwd_edge_weight``, in ``edge_index`` order, for use by any PyG
    convolution. ``walked_edge_weight`` records :math:`A`, so that a model notices a later change.
    """

    def forward(self, data: Data) -> Data:
        check_data(data)
        weight = data.edge_weight
        if weight is None:
            double = "edge_flow" in data and data.edge_flow.dtype == torch.float64
            dtype = torch.float64 if double else torch.get_default_dtype()
            weight = data.edge_index.new_ones(data.edge_index.size(1), dtype=dtype)
        data.fwd_edge_index, data.bwd_edge_index = data.edge_index, data.edge_index.flip(0)
        data.fwd_edge_weight, data.bwd_edge_weight = random_walk_weights(
            data.edge_index, weight, data.num_nodes
        )
        data.walked_edge_weight = weight.detach().clone()
        return make_flow_data(data)
