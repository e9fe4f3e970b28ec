from functools import partial
from typing import Any, Final, Optional

import torch
import torch_geometric.typing
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn import SumAggregation
from torch_geometric.nn.resolver import aggregation_resolver
from torch_geometric.typing import OptTensor, torch_scatter
from torch_geometric.utils import is_sparse, to_edge_index

from ...errors import InputError
from ...ops.cache import GraphCache
from ...ops.chebyshev import Hops
from ...ops.checks import check_graph, is_traced
from ...ops.sparse import spmm
from ...ops.supports import Supports, Walk, random_walk_weights
from .diffusion_linear import DiffusionLinear
from .watched import WatchedMessagePassing


class DiffusionLayer(WatchedMessagePassing):
    """What ``DiffusionConv`` and ``ODEFunc`` share: from a graph in any form to its two hops.

    Each hop is a call of ``propagate``. That is one sparse product, unless something needs the
    single messages: an explainer, a hook on them, another ``aggr`` or ``flow``, or a subclass.
    """

    SUPPORTS_FUSED_EDGE_INDEX: Final[bool] = True

    def __init__(self, cached: bool, aggr: Any = "sum", **kwargs: Any) -> None:
        # PyG generates `propagate` once per class, with a fused path only if the first layer sums.
        super().__init__("sum", node_dim=-2, **kwargs)
        self.aggr = aggr if isinstance(aggr, str) else str(aggr)
        self.aggr_module = aggregation_resolver(aggr, **kwargs.get("aggr_kwargs") or {})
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

    def supports(self, x: Tensor, edge_index: Any, edge_weight: OptTensor) -> Supports:
        num_nodes = x.size(-2)
        if (ready := Supports.find(edge_index, edge_weight)) is not None:
            if ready.num_nodes != num_nodes:
                raise InputError(f"'x' must have shape [..., {ready.num_nodes}, channels]")
            return ready
        graph = _edge_list(edge_index, edge_weight, num_nodes)
        sizes = num_nodes, torch.promote_types(x.dtype, torch.float)
        if self.cached:
            return self._cache.get(_random_walks, graph, *sizes)
        return _random_walks(*graph, *sizes)

    def hops(self, supports: Supports) -> Hops:
        """One hop along and one against the flow, each from and to ``[..., N, C]``."""
        walks: list[tuple[Any, Tensor]] = [(w.edge_index, w.edge_weight) for w in supports.walks]
        transposed = None
        if self.flow == "target_to_source":
            walks = [(index.flip(0), weight) for index, weight in walks[::-1]]
        elif not (is_traced() or self._needs_messages()):
            walks = [walk.sorted for walk in supports.walks]
            trained = any(weight.requires_grad for _, weight in walks)
            if self.is_linear and not (trained or self.hooked_steps):
                transposed = [partial(spmm, i.operator.transposed, dim=-2) for i, _ in walks]
        return Hops([partial(self._hop, *walk) for walk in walks], transposed)

    @property
    def is_linear(self) -> bool:
        """Whether a hop is known to be linear, so that channels may be narrowed before it."""
        plain = self._inherits("message_and_aggregate", "update") and not self.has_own_propagate
        return plain and self._sums_messages()

    def _needs_messages(self) -> bool:
        watched = self.explain or self.hooked_steps & {"message", "aggregate"}
        return bool(watched) or self.decomposed_layers > 1 or not self._sums_messages()

    def _sums_messages(self) -> bool:
        return type(self.aggr_module) is SumAggregation and self._inherits("message", "aggregate")

    def _inherits(self, *methods: str) -> bool:
        return all(
            getattr(type(self), name) is getattr(DiffusionLayer, name) and name not in self.__dict__
            for name in methods
        )

    def _hop(self, edge_index: Tensor, edge_weight: Tensor, x: Tensor) -> Tensor:
        # propagate_type: (x: Tensor, edge_weight: Tensor)
        return self.propagate(edge_index, x=x, edge_weight=edge_weight)

    def message(self, x_j: Tensor, edge_weight: Tensor) -> Tensor:
        return edge_weight.to(x_j.dtype).view(-1, 1) * x_j

    def aggregate(
        self,
        inputs: Tensor,
        index: Tensor,
        ptr: OptTensor = None,
        dim_size: Optional[int] = None,  # noqa: UP045 (PyG cannot read `int | None`)
    ) -> Tensor:
        # PyG calls on torch-scatter for other reductions, but never for a sum.
        sums = type(self.aggr_module) is SumAggregation
        if torch_geometric.typing.WITH_TORCH_SCATTER and sums and not is_traced():
            return torch_scatter.scatter(inputs, index, self.node_dim, dim_size=dim_size)
        return super().aggregate(inputs, index, ptr, dim_size)

    def message_and_aggregate(self, edge_index: Tensor, x: Tensor, edge_weight: Tensor) -> Tensor:
        return spmm(Walk.operator_of(edge_index, edge_weight, x.size(-2)), x, self.node_dim)


def _edge_list(edge_index: Any, edge_weight: OptTensor, num_nodes: int) -> tuple[Tensor, OptTensor]:
    if isinstance(edge_index, EdgeIndex):
        return edge_index.as_tensor(), edge_weight
    if not is_sparse(edge_index):
        return edge_index, edge_weight
    if edge_weight is not None:
        raise InputError("a sparse adjacency matrix holds the weights; omit 'edge_weight'")
    if (edge_index.size(0), edge_index.size(1)) != (num_nodes, num_nodes):
        raise InputError(f"the adjacency matrix must have shape {[num_nodes] * 2}")
    if isinstance(edge_index, Tensor):  # PyG would mark it as coalesced in place
        edge_index = edge_index.to_sparse_coo().coalesce()
    transposed, edge_weight = to_edge_index(edge_index)
    return transposed.flip(0), edge_weight


def _random_walks(
    edge_index: Tensor, edge_weight: OptTensor, num_nodes: int, dtype: torch.dtype
) -> Supports:
    check_graph(edge_index, edge_weight, num_nodes)
    edge_index = edge_index.long()
    weight = torch.ones_like(edge_index[0]) if edge_weight is None else edge_weight
    weights = random_walk_weights(edge_index, weight.to(dtype), num_nodes)
    return Supports.both_ways(edge_index, *weights, num_nodes)
