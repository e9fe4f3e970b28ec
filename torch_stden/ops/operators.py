from functools import cached_property

import torch
import torch_geometric.typing
from torch import Tensor
from torch_geometric.utils import segment

from .gradient import gradient_entries, net_inflow
from .sparse import SparseOperator, sparse_operator, spmm
from .supports import Supports, random_walk_weights


class GraphOperators:
    """The sparse operators on all edges of a graph. Rows come first in what they take and return.

    Args:
        edge_index: ``[2, E]``.
        num_nodes: ``N``.
        edge_weight: Connection strengths, ``[E]``, which shape the supports alone.
        gradient_weight: The gradient's entries at each edge's source and target, ``[E, 2]``.
            Defaults to 1 and -1.
        walk_weights: The forward and the backward support's entry for each edge. Defaults to
            the random walks.
        dtype: The type of the entries.
    """

    def __init__(
        self,
        edge_index: Tensor,
        num_nodes: int,
        edge_weight: Tensor | None = None,
        *,
        gradient_weight: Tensor | None = None,
        walk_weights: tuple[Tensor, Tensor] | None = None,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self.edge_index, self.num_nodes, self.dtype = edge_index.long(), num_nodes, dtype
        self.num_edges = edge_index.size(1)
        self.edge_weight = None if edge_weight is None else edge_weight.to(dtype)
        if gradient_weight is None:
            gradient_weight = gradient_entries(edge_index)[1].view(-1, 2)
        self.gradient_weight, self.walk_weights = gradient_weight.to(dtype), walk_weights
        self._pool_weight = torch.ones_like(self.gradient_weight)
        self._whole: GraphOperators | None = None

    @property
    def whole(self) -> "GraphOperators":
        """The operators on all edges, of which these may be a selection."""
        return self._whole or self

    def select(self, edges: Tensor) -> "GraphOperators":
        """The operators with rows for just ``edges``, a mask or a list of numbers."""
        weight = None if self.edge_weight is None else self.edge_weight[edges]
        return self._part(self.edge_index[:, edges], weight, self.gradient_weight[edges])

    def masked(self, mask: Tensor) -> "GraphOperators":
        """The operators with all their rows, those outside ``mask`` being zero."""
        part = self._part(self.edge_index, self.edge_weight, self.gradient_weight * mask[:, None])
        part._pool_weight = self._pool_weight * mask[:, None]
        return part

    def _part(self, index: Tensor, weight: Tensor | None, gradient: Tensor) -> "GraphOperators":
        part = GraphOperators(
            index, self.num_nodes, weight, gradient_weight=gradient, dtype=self.dtype
        )
        part._whole = self.whole
        return part

    def gradient(self, potential: Tensor) -> Tensor:
        """Source minus target: ``[N, ...]`` to ``[E, ...]``."""
        return spmm(self._gradient, potential)

    def inflow(self, flow: Tensor) -> Tensor:
        """Incoming minus outgoing: ``[E, ...]`` to ``[N, ...]``."""
        return net_inflow(flow, self.edge_index, self.num_nodes)

    def pool(self, state: Tensor) -> tuple[Tensor, Tensor]:
        """The sums over each node's outgoing and over its incoming edges, each ``[N, ...]``."""
        if torch_geometric.typing.WITH_TORCH_SCATTER and not torch.compiler.is_compiling():
            rows = self._incidence.by_row
            weight = rows.value.to(state.dtype).view(-1, *[1] * (state.dim() - 1))
            sums = segment(state.index_select(0, rows.col) * weight, rows.ptr)
        else:
            sums = spmm(self._incidence, state)
        outgoing, incoming = sums.unflatten(0, (2, self.num_nodes))
        return outgoing, incoming

    @cached_property
    def supports(self) -> Supports:
        """The transition matrices along and against the edges."""
        walks = self.walk_weights
        if walks is None:
            weight = self._pool_weight[:, 0] if self.edge_weight is None else self.edge_weight
            walks = random_walk_weights(self.edge_index, weight, self.num_nodes)
        return Supports.both_ways(self.edge_index, *walks, self.num_nodes)

    @cached_property
    def _gradient(self) -> SparseOperator:
        (node, edge), _ = gradient_entries(self.edge_index)
        shape = self.num_edges, self.num_nodes
        return sparse_operator(edge, node, self.gradient_weight.flatten(), shape)

    @cached_property
    def _incidence(self) -> SparseOperator:
        (node, edge), sign = gradient_entries(self.edge_index)
        row, shape = node + self.num_nodes * (sign < 0), (2 * self.num_nodes, self.num_edges)
        return sparse_operator(row, edge, self._pool_weight.flatten(), shape)
