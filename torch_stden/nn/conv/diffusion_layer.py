from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import is_sparse, to_edge_index

from ...errors import InputError
from ...ops.cache import GraphCache
from ...ops.checks import check_graph
from ...ops.supports import Supports, random_walk_weights
from .diffusion_linear import DiffusionLinear


class DiffusionLayer(MessagePassing):
    """What ``DiffusionConv`` and ``ODEFunc`` share: from a graph in any form to a hop."""

    def __init__(self, cached: bool) -> None:
        super().__init__(aggr="sum", node_dim=0)
        self.cached = cached
        self._cache: GraphCache[Supports] = GraphCache()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self._cache.clear()
        for module in self.modules():
            if isinstance(module, DiffusionLinear):
                module.reset_parameters()

    def check_features(self, x: Tensor, channels: int) -> None:
        if not isinstance(x, Tensor):
            raise InputError(
                f"{type(self).__name__} diffuses within one set of nodes, so 'x' must be a "
                "tensor and not a bipartite pair"
            )
        if x.dim() < 2 or (channels >= 0 and x.size(-1) != channels):
            raise InputError(
                f"'x' must have shape [..., num_nodes, {channels}] (got {list(x.shape)})"
            )

    def supports(self, x: Tensor, edge_index: Any, edge_weight: Tensor | None) -> Supports:
        num_nodes = x.size(-2)
        if isinstance(edge_index, Supports):
            if edge_index.num_nodes != num_nodes:
                raise InputError(f"'x' must have shape [..., {edge_index.num_nodes}, channels]")
            return edge_index
        if isinstance(edge_index, EdgeIndex):
            edge_index = edge_index.as_tensor()
        elif is_sparse(edge_index):
            if edge_weight is not None:
                raise InputError("a sparse adjacency matrix holds the weights; omit 'edge_weight'")
            if (edge_index.size(0), edge_index.size(1)) != (num_nodes, num_nodes):
                raise InputError(f"the adjacency matrix must have shape {[num_nodes] * 2}")
            if isinstance(edge_index, Tensor):  # PyG would mark it as coalesced in place
                edge_index = edge_index.to_sparse_coo().coalesce()
            transposed, edge_weight = to_edge_index(edge_index)
            edge_index = transposed.flip(0)
        arguments = (edge_index, edge_weight), num_nodes, torch.promote_types(x.dtype, torch.float)
        if self.cached:
            return self._cache.get(_random_walks, *arguments)
        return _random_walks(*arguments[0], *arguments[1:])

    def hop(self, supports: Supports) -> Callable[[Tensor], Tensor]:
        """The sparse product, unless an explainer or a hook needs to see the messages."""
        watched = (
            self.explain
            or self._propagate_forward_pre_hooks
            or self._propagate_forward_hooks
            or self._message_forward_pre_hooks
            or self._message_forward_hooks
            or self._aggregate_forward_pre_hooks
            or self._aggregate_forward_hooks
            or type(self).message is not DiffusionLayer.message
        )
        if not watched:
            return supports

        def pass_messages(x: Tensor) -> Tensor:
            sides = zip((x[0], x[-1]), supports.directions, strict=True)
            return torch.stack([self._pass(side, *direction) for side, direction in sides])

        return pass_messages

    def _pass(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor) -> Tensor:
        # propagate_type: (x: Tensor, edge_weight: Tensor)
        return self.propagate(edge_index, x=x, edge_weight=edge_weight.to(x.dtype))

    def message(self, x_j: Tensor, edge_weight: Tensor) -> Tensor:
        return x_j * edge_weight.view([-1] + [1] * (x_j.dim() - 1))


def _random_walks(
    edge_index: Tensor, edge_weight: Tensor | None, num_nodes: int, dtype: torch.dtype
) -> Supports:
    check_graph(edge_index, edge_weight, num_nodes)
    edge_index = edge_index.long()
    weight = torch.ones_like(edge_index[0]) if edge_weight is None else edge_weight
    weights = random_walk_weights(edge_index, weight.to(dtype), num_nodes)
    return Supports.both_ways(edge_index, *weights, num_nodes)
