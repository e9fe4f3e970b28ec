from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import scatter

from ...errors import InputError
from .adjacency import Choice, Neighbors
from .base import DataFlow, Frontier


class WholeFlow(DataFlow):
    """Every hop takes the subgraph induced by the seeds."""

    def neighbors(self, frontier: Frontier) -> Neighbors:
        found = frontier.neighbors()
        return found.select(torch.isin(found.node, frontier.n_id))


class FullFlow(DataFlow):
    """Every hop takes all neighbours."""

    def neighbors(self, frontier: Frontier) -> Neighbors:
        return frontier.neighbors()


class RelationFlow(FullFlow):
    """Every hop takes all neighbours, with the types of their edges."""

    def __init__(self, data: Data, fanouts: Sequence[int] | None = None, **options: Any) -> None:
        if "edge_type" not in data:
            raise InputError("The relation flow needs 'data.edge_type', an integer per edge.")
        super().__init__(data, fanouts, **options)


class SageFlow(DataFlow):
    """Every hop draws ``fanout`` neighbours per node, by edge weight and with replacement."""

    def neighbors(self, frontier: Frontier) -> Neighbors:
        k = frontier.fanout
        if k < 0:
            return frontier.neighbors()
        # One draw from each k-th of a node's weight: the same distribution, with less variance.
        uniform = (torch.arange(k) + self.rand(len(frontier.n_id), k)) / k
        return frontier.graph.sample(frontier.n_id, uniform)


class FastFlow(DataFlow):
    """A hop draws ``fanout`` nodes from the whole graph, and keeps their edges to the frontier.

    As in FastGCN, a node's chance follows the sum of its squared edge weights. The last hop
    takes all neighbours.
    """

    def neighbors(self, frontier: Frontier) -> Neighbors:
        found, k = frontier.neighbors(), frontier.fanout
        if k < 0 or frontier.hop == self.num_hops - 1:
            return found
        choice = frontier.graph.importance
        return _drawn(found, found.node, choice, torch.tensor([0]), self.rand(1, k))


class AdaptFlow(DataFlow):
    """A hop draws one pool of ``fanout`` nodes from the frontier's neighbours.

    A node's chance follows the weight of its edges to the frontier. The last hop takes all
    neighbours.
    """

    def neighbors(self, frontier: Frontier) -> Neighbors:
        if frontier.hop == self.num_hops - 1:
            return frontier.neighbors()
        return _pooled(self, frontier, torch.zeros_like(frontier.n_id))


class LayerwiseFlow(SageFlow):
    """The first hop is :class:`SageFlow`'s; later hops draw a pool of ``fanout`` nodes per seed.

    A seed's pool comes from the neighbours of the nodes that it was the first to reach.
    """

    def neighbors(self, frontier: Frontier) -> Neighbors:
        if frontier.hop == 0:
            return super().neighbors(frontier)
        root = torch.arange(frontier.earlier[0].size[1])
        for block in frontier.earlier:
            source, target = block.edge_index
            reached = scatter(root[target], source, 0, block.size[0], "min")
            root = torch.cat([root, reached[len(root) :]])
        return _pooled(self, frontier, root)


def _pooled(flow: DataFlow, frontier: Frontier, group: Tensor) -> Neighbors:
    """Draws a pool for each group of frontier nodes, and keeps the edges from it to the group."""
    found, n = frontier.neighbors(), flow.num_nodes
    if frontier.fanout < 0:
        return found
    found = found.select(found.weight > 0)
    candidates, item = (group[found.target] * n + found.node).unique(return_inverse=True)
    choice = Choice(scatter(found.weight, item), candidates // n)
    groups = (candidates // n).unique_consecutive()
    return _drawn(found, item, choice, groups, flow.rand(len(groups), frontier.fanout))


def _drawn(
    found: Neighbors, item: Tensor, choice: Choice, groups: Tensor, uniform: Tensor
) -> Neighbors:
    """Keeps the messages whose ``item`` is drawn, weighted by the chance of that happening."""
    missed = uniform.size(1) * torch.log1p(-choice.probability[item])
    keep = torch.isin(item, choice.draw(groups, uniform)) & (found.weight > 0)
    return found.select(keep, -torch.expm1(missed))


FLOWS: dict[str, type[DataFlow]] = {
    "whole": WholeFlow,
    "full": FullFlow,
    "sage": SageFlow,
    "fast": FastFlow,
    "adapt": AdaptFlow,
    "layerwise": LayerwiseFlow,
    "relation": RelationFlow,
}


def dataflow(
    name: str, data: Data, fanouts: Sequence[int] | None = None, **options: Any
) -> DataFlow:
    """Builds a dataflow by name: ``dataflow("sage", data, fanouts=[10, 10])(seeds)``.

    Args:
        name: ``whole``, ``full``, ``sage``, ``fast``, ``adapt``, ``layerwise`` or ``relation``.
        data: The graph.
        fanouts: How many to draw on each hop, from the seeds outwards.
        **options: The other arguments of :class:`DataFlow`.
    """
    if name not in FLOWS:
        raise InputError(f"Unknown dataflow {name!r}. Choose one of: {', '.join(FLOWS)}.")
    return FLOWS[name](data, fanouts, **options)
