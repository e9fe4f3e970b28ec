from functools import cached_property

import torch
from torch import Tensor
from torch_geometric.utils import scatter

from .sparse import sparse_operator, spmm
from .stacked import StackedTerms, stack_terms


def random_walk_weights(
    edge_index: Tensor, edge_weight: Tensor | None, num_nodes: int
) -> tuple[Tensor, Tensor]:
    """Each edge's weight over its source's out-degree, and over its target's in-degree.

    Degrees are weighted, and a zero degree gives zero.
    """
    if edge_weight is None:
        edge_weight = torch.ones(edge_index.size(1), device=edge_index.device)

    def share(node: Tensor) -> Tensor:
        degree = scatter(edge_weight, node, dim_size=num_nodes)[node]
        return edge_weight / degree.masked_fill(degree == 0, 1)

    return share(edge_index[0]), share(edge_index[1])


class Supports:
    """The forward and the backward transition matrix of a graph, ready to multiply.

    ``DiffusionConv`` and ``ODEFunc`` take one in place of ``edge_index``, for weights that are
    normalised already. Messages go from row 0 to row 1 of each index.
    """

    def __init__(
        self,
        fwd_edge_index: Tensor,
        fwd_edge_weight: Tensor,
        bwd_edge_index: Tensor,
        bwd_edge_weight: Tensor,
        num_nodes: int,
    ) -> None:
        self.directions = (fwd_edge_index, fwd_edge_weight), (bwd_edge_index, bwd_edge_weight)
        self.num_nodes = num_nodes
        # Both directions share each product: they are stacked as 2N rows.
        col, row = torch.cat([fwd_edge_index, bwd_edge_index + num_nodes], 1)
        value = torch.cat([fwd_edge_weight, bwd_edge_weight])
        self.requires_grad = value.requires_grad
        self._stacked: dict[int, StackedTerms | None] = {}
        self._unweighted: Supports | None = None
        shared_col = torch.cat([fwd_edge_index[0], bwd_edge_index[0]])
        self._from_one = sparse_operator(row, shared_col, value, (2 * num_nodes, num_nodes))
        self._from_two = sparse_operator(row, col, value, (2 * num_nodes, 2 * num_nodes))

    @classmethod
    def both_ways(
        cls, edge_index: Tensor, forward: Tensor, backward: Tensor, num_nodes: int
    ) -> "Supports":
        """Supports with the given weights along and against the edges."""
        return cls(edge_index, forward, edge_index.flip(0), backward, num_nodes)

    def unweighted(self) -> "Supports":
        """The same messages with weight 1."""
        if self._unweighted is None:
            (fwd, forward), (bwd, backward) = self.directions
            ones = torch.ones_like
            self._unweighted = Supports(fwd, ones(forward), bwd, ones(backward), self.num_nodes)
        return self._unweighted

    def stacked(self, order: int) -> "StackedTerms | Supports":
        """The fastest form for diffusing to ``order`` many times."""
        if self.requires_grad or torch.compiler.is_compiling():
            return self
        if order not in self._stacked:
            self._stacked[order] = stack_terms(self.directions, self.num_nodes, order)
        return self._stacked[order] or self

    @cached_property
    def transposed(self) -> "Supports":
        (fwd, forward), (bwd, backward) = self.directions
        return Supports(fwd.flip(0), forward, bwd.flip(0), backward, self.num_nodes)

    def __call__(self, x: Tensor) -> Tensor:
        """One hop in both directions: ``[1 or 2, N, ...]`` to ``[2, N, ...]``."""
        operator = self._from_one if len(x) == 1 else self._from_two
        return spmm(operator, x.flatten(0, 1)).view(2, *x.shape[1:])
