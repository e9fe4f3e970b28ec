from functools import cached_property

import torch
import torch_geometric.typing
from torch import Tensor
from torch_geometric.utils import scatter, segment

from ..errors import InputError
from .checks import check_graph
from .gradient import gradient_entries
from .sparse import sparse_operator, spmm
from .supports import Supports, random_walk_weights

_SUPPORT_KEYS = ("fwd_edge_index", "fwd_edge_weight", "bwd_edge_index", "bwd_edge_weight")


class Graph:
    """The operators of one graph. Rows come first in all that they take and return.

    The arguments are the attributes of a ``Data`` named in :attr:`KEYS`. Flows live on the
    observed edges only, so the others enter the supports and cost nothing else.
    """

    KEYS = (
        *("edge_index", "edge_weight", "edge_observed", "grad_edge_index", "grad_edge_weight"),
        *_SUPPORT_KEYS,
    )

    def __init__(
        self,
        edge_index: Tensor,
        edge_weight: Tensor | None,
        edge_observed: Tensor | None,
        grad_edge_index: Tensor | None,
        grad_edge_weight: Tensor | None,
        fwd_edge_index: Tensor | None,
        fwd_edge_weight: Tensor | None,
        bwd_edge_index: Tensor | None,
        bwd_edge_weight: Tensor | None,
        num_nodes: int,
        dtype: torch.dtype,
    ) -> None:
        check_graph(edge_index, edge_weight, num_nodes)
        self.edge_index, self.num_nodes = edge_index.long(), num_nodes
        self.edge_weight = None if edge_weight is None else edge_weight.to(dtype)
        self.num_edges = edge_index.size(1)
        self.observed = self._observed(edge_observed)
        self.ends = self.edge_index if self.observed is None else self.edge_index[:, self.observed]
        self.num_observed = self.ends.size(1)
        if grad_edge_index is not None:
            self._check_gradient(grad_edge_index, grad_edge_weight)
        weight = self.edge_weight
        weight = edge_index.new_ones(self.num_edges, dtype=dtype) if weight is None else weight
        if fwd_edge_index is None and bwd_edge_index is None:
            self._walks = random_walk_weights(self.edge_index, weight, num_nodes)
        else:
            self._walks = (
                self._given_walk(fwd_edge_index, fwd_edge_weight, self.edge_index, weight),
                self._given_walk(bwd_edge_index, bwd_edge_weight, self.edge_index.flip(0), weight),
            )
        (node, edge), sign = gradient_entries(self.ends, dtype)
        self._gradient = sparse_operator(edge, node, sign, (self.num_observed, num_nodes))
        self._incidence = sparse_operator(
            node + num_nodes * (sign < 0), edge, sign.abs(), (2 * num_nodes, self.num_observed)
        )

    @cached_property
    def supports(self) -> Supports:
        return Supports.both_ways(self.edge_index, *self._walks, self.num_nodes)

    def gradient(self, potential: Tensor) -> Tensor:
        """Source minus target: ``[N, ...]`` to ``[observed edges, ...]``."""
        return spmm(self._gradient, potential)

    def inflow(self, flow: Tensor) -> Tensor:
        """Incoming minus outgoing: ``[observed edges, ...]`` to ``[N, ...]``."""
        return -spmm(self._gradient.transpose(), flow)

    def pool(self, state: Tensor) -> tuple[Tensor, Tensor]:
        """The sums over each node's outgoing and over its incoming edges, each ``[N, ...]``."""
        if torch_geometric.typing.WITH_TORCH_SCATTER and not torch.compiler.is_compiling():
            rows = self._incidence.by_row
            sums = segment(state.index_select(0, rows.col), rows.ptr)
        else:
            sums = spmm(self._incidence, state)
        outgoing, incoming = sums.unflatten(0, (2, self.num_nodes))
        return outgoing, incoming

    def _observed(self, mask: Tensor | None) -> Tensor | None:
        if mask is None:
            return None
        if mask.dtype != torch.bool or mask.shape != (self.num_edges,):
            raise InputError(f"'edge_observed' must be a boolean mask of shape [{self.num_edges}]")
        return mask.nonzero().squeeze(1)

    def _check_gradient(self, index: Tensor, sign: Tensor | None) -> None:
        expected_index, expected_sign = gradient_entries(self.edge_index)
        if sign is None or not (
            index.equal(expected_index) and sign.float().equal(expected_sign.float())
        ):
            raise _stale("grad_edge_index", "GraphGradient")

    def _given_walk(
        self, index: Tensor | None, share: Tensor | None, expected: Tensor, weight: Tensor
    ) -> Tensor:
        if (
            index is None
            or share is None
            or not index.equal(expected)
            or share.shape != weight.shape
        ):
            raise _stale("fwd_edge_index' or 'bwd_edge_index", "RandomWalkSupports")
        # A subgraph may keep the whole graph's degrees, so only proportions at a node must hold.
        share, sender = share.to(weight.dtype), expected[0]
        total = scatter(share, sender, dim_size=self.num_nodes)[sender]
        local, _ = random_walk_weights(expected, weight, self.num_nodes)
        tolerance = max(1e-3, 4 * torch.finfo(share.dtype).eps)
        if not torch.allclose(share, local * total, rtol=tolerance):
            raise _stale("fwd_edge_weight' or 'bwd_edge_weight", "RandomWalkSupports")
        # Trainable weights get their gradient through the normalisation.
        return local * total.detach() if weight.requires_grad else share


def _stale(key: str, transform: str) -> InputError:
    return InputError(
        f"'{key}' no longer fits the graph, which changed after {transform}() ran; "
        "apply that transform again, last"
    )
