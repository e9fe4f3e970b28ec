from functools import cached_property

import torch
import torch_geometric.typing
from torch import Tensor
from torch_geometric.utils import segment

from .checks import is_traced
from .gradient import gradient_entries, net_inflow
from .sparse import SparseOperator, spmm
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
        (node, edge), sign = gradient_entries(self.edge_index, dtype)
        weight = sign if gradient_weight is None else gradient_weight.to(dtype).flatten()
        self.gradient_weight, self.walk_weights = weight.view(-1, 2), walk_weights
        self._gradient = SparseOperator(edge, node, weight, (self.num_edges, num_nodes))
        self._incidence = SparseOperator(
            node + num_nodes * (sign < 0), edge, sign.abs(), (2 * num_nodes, self.num_edges)
        )
        self._whole: GraphOperators | None = None

    @property
    def whole(self) -> GraphOperators:
        """The operators on all edges, of which these may be a selection."""
        return self._whole or self

    def select(self, edges: Tensor) -> GraphOperators:
        """The operators with rows for just ``edges``, a mask or a list of numbers."""
        weight = None if self.edge_weight is None else self.edge_weight[edges]
        return self._part(self.edge_index[:, edges], weight, self.gradient_weight[edges])

    def masked(self, mask: Tensor) -> GraphOperators:
        """The operators with all their rows, those outside ``mask`` being zero; for an export."""
        part = self._part(self.edge_index, self.edge_weight, self.gradient_weight * mask[:, None])
        part._incidence.value = part._incidence.value * mask[part._incidence.col]
        return part

    def _part(self, index: Tensor, weight: Tensor | None, gradient: Tensor) -> GraphOperators:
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
        if torch_geometric.typing.WITH_TORCH_SCATTER and not is_traced():
            rows = self._incidence.by_row
            sums = segment(state.index_select(0, rows.col), rows.ptr)
        else:
            sums = spmm(self._incidence, state)
        outgoing, incoming = sums.unflatten(0, (2, self.num_nodes))
        return outgoing, incoming

    @cached_property
    def supports(self) -> Supports:
        """The transition matrices along and against the edges."""
        walks = self.walk_weights
        if walks is None:
            weight = self.edge_weight
            if weight is None:
                weight = self.gradient_weight.new_ones(self.num_edges)
            walks = random_walk_weights(self.edge_index, weight, self.num_nodes)
        return Supports.both_ways(self.edge_index, *walks, self.num_nodes)
