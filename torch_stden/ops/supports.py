from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.utils import scatter

from .checks import is_traced
from .sparse import SparseOperator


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


class Walk:
    """One transition matrix, as weighted messages from row 0 to row 1 of ``edge_index``."""

    def __init__(self, edge_index: Tensor, edge_weight: Tensor, num_nodes: int) -> None:
        self.edge_index, self.edge_weight, self.num_nodes = edge_index, edge_weight, num_nodes
        if edge_weight.requires_grad and not is_traced():
            _ = self.sorted  # now, since an adjoint solve would first ask without gradients

    @cached_property
    def sorted(self) -> tuple[EdgeIndex, Tensor]:
        """The messages by receiver, for which PyG calls ``message_and_aggregate``."""
        order, shape = self.edge_index[1].argsort(stable=True), (self.num_nodes, self.num_nodes)
        index, weight = self.edge_index[:, order], self.edge_weight[order]
        edges = EdgeIndex(index, sparse_size=shape, sort_order="col")
        edges.operator = SparseOperator(index[1], index[0], weight, shape)
        return edges, weight

    @staticmethod
    def operator_of(edge_index: Any, edge_weight: Tensor, num_nodes: int) -> SparseOperator:
        """The matrix that :attr:`sorted` has prepared, or a new one for other messages."""
        operator = getattr(edge_index, "operator", None)
        if operator is not None and operator.value is edge_weight:
            return operator
        sender, receiver = edge_index.as_tensor()
        return SparseOperator(receiver, sender, edge_weight, (num_nodes, num_nodes))

    def __reduce__(self) -> tuple[Any, ...]:
        return Walk, (self.edge_index, self.edge_weight, self.num_nodes)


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
        self.num_nodes = num_nodes
        self._unweighted: Supports | None = None
        self.walks = (
            Walk(fwd_edge_index, fwd_edge_weight, num_nodes),
            Walk(bwd_edge_index, bwd_edge_weight, num_nodes),
        )

    @classmethod
    def both_ways(
        cls, edge_index: Tensor, forward: Tensor, backward: Tensor, num_nodes: int
    ) -> Supports:
        """Supports with the given weights along and against the edges."""
        return cls(edge_index, forward, edge_index.flip(0), backward, num_nodes)

    def unweighted(self) -> Supports:
        """The same messages with weight 1."""
        if self._unweighted is None:
            fwd, bwd = ((walk.edge_index, torch.ones_like(walk.edge_weight)) for walk in self.walks)
            self._unweighted = Supports(*fwd, *bwd, self.num_nodes)
        return self._unweighted

    def attach(self, edge_index: Tensor, edge_weight: Tensor | None) -> Tensor:
        """An alias of ``edge_index`` that any module takes, and on which :meth:`find` succeeds."""
        alias: Any = edge_index.view_as(edge_index)
        alias.supports = self, edge_weight
        return alias

    @staticmethod
    def find(edge_index: Any, edge_weight: Tensor | None) -> Supports | None:
        """The supports that these arguments are, or that were attached to just these."""
        if isinstance(edge_index, Supports):
            return edge_index
        supports, weight = getattr(edge_index, "supports", (None, None))
        return supports if weight is edge_weight else None
