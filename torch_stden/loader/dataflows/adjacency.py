from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.utils import add_remaining_self_loops, cumsum, scatter

from ...data.block import Degrees


class Neighbors(NamedTuple):
    """Messages to a frontier, one entry each.

    Attributes:
        node: The neighbour's number in the whole graph.
        target: The receiver's position in the frontier.
        e_id: The edge's number in the whole graph.
        weight: The edge's weight times its importance weight.
        reverse: Whether the message runs against its edge.
    """

    node: Tensor
    target: Tensor
    e_id: Tensor
    weight: Tensor
    reverse: Tensor

    def select(self, keep: Tensor, probability: Tensor | None = None) -> Neighbors:
        """Keeps the entries of a mask or index, each divided by its chance of being kept."""
        weight = self.weight if probability is None else self.weight / probability
        return Neighbors(*(v[keep] for v in self._replace(weight=weight.to(self.weight.dtype))))


class Choice:
    """Weighted draws, with replacement, from consecutive groups of items.

    Args:
        weight: One non-negative weight per item.
        group: Each item's group, ascending.
    """

    def __init__(self, weight: Tensor, group: Tensor) -> None:
        weight = weight.double()
        total = scatter(weight, group)[group]
        self.probability = (weight / total).nan_to_num(0.0)
        self._cumulative = cumsum(self.probability)
        self._ptr = cumsum(group.bincount())

    def draw(self, group: Tensor, uniform: Tensor) -> Tensor:
        """Turns numbers in [0, 1), a row for each ``group`` of positive weight, into items."""
        start, end = self._ptr[group, None], self._ptr[group + 1, None]
        item = torch.searchsorted(self._cumulative, self._cumulative[start] + uniform, right=True)
        return (item - 1).clamp(start, end - 1).flatten()


class Adjacency:
    """A graph's messages sorted by receiver, so that a look-up costs only what it returns.

    Args:
        edge_index: The whole graph's edges.
        edge_weight: Their weights.
        num_nodes: The number of nodes.
        edge_type: Their types, if any.
        types: The edge types to keep; all if ``None``.
        directed: If ``False``, an edge also carries a message against its direction.
        self_loops: Whether the degrees count one more self-loop per node.
    """

    def __init__(
        self,
        edge_index: Tensor,
        edge_weight: Tensor,
        num_nodes: int,
        edge_type: Tensor | None,
        types: frozenset[int] | None,
        directed: bool,
        self_loops: bool,
    ) -> None:
        self.types = types
        e_id = torch.arange(edge_index.size(1))
        if types is not None and edge_type is not None:
            e_id = e_id[torch.isin(edge_type, torch.tensor(list(types), dtype=torch.long))]
        (source, target), weight = edge_index[:, e_id], edge_weight[e_id]
        incoming, outgoing = (scatter(weight, end, 0, num_nodes) for end in (target, source))

        edges = Neighbors(source, target, e_id, weight, torch.zeros_like(e_id, dtype=torch.bool))
        if not directed:
            back = Neighbors(target, source, e_id, weight, ~edges.reverse).select(source != target)
            edges = Neighbors(*map(torch.cat, zip(edges, back, strict=True)))
        edges = edges.select(edges.target.argsort(stable=True))
        self._ptr = cumsum(edges.target.bincount(minlength=num_nodes)).numpy().copy()
        # Look-ups wait for memory, so all that one needs lies side by side. They use NumPy, whose
        # calls on a few thousand rows cost a fraction of torch's.
        number = np.min_scalar_type(max(num_nodes, edge_index.size(1)))
        columns = {"node": number, "e_id": number, "weight": weight.numpy().dtype, "reverse": bool}
        self._rows = np.empty(len(edges.node), np.dtype(list(columns.items()), align=True))
        for name in columns:
            self._rows[name] = getattr(edges, name).numpy()

        total = scatter(edges.weight, edges.target, 0, num_nodes)
        self._has_weight = total > 0
        index, weight = add_remaining_self_loops(
            torch.stack([edges.node, edges.target]), edges.weight, 1.0, num_nodes
        )
        looped, loop = scatter(weight, index[1], 0, num_nodes), weight[len(weight) - num_nodes :]
        if self_loops:  # An added loop comes last, so PyG lets it replace the graph's own.
            looped, loop = looped - loop + 1, torch.ones_like(loop)
            total, incoming, outgoing = total + 1, incoming + 1, outgoing + 1
        self._degrees = np.stack(Degrees(total, looped, loop, incoming, outgoing), axis=1)

    def degrees(self, nodes: Tensor) -> Degrees:
        """Returns the degrees of ``nodes``."""
        return Degrees(*map(torch.from_numpy, self._degrees.take(nodes.numpy(), axis=0).T))

    def neighbors(self, nodes: Tensor) -> Neighbors:
        """Returns every message to ``nodes``."""
        start = self._ptr.take(nodes.numpy())
        count = self._ptr[1:].take(nodes.numpy()) - start
        target = np.arange(len(count)).repeat(count)
        shift = start + count - count.cumsum()
        return self._at(np.arange(len(target)) + shift.take(target), torch.from_numpy(target))

    def sample(self, nodes: Tensor, uniform: Tensor) -> Neighbors:
        """Draws messages by weight, one for each entry of ``uniform`` ``[len(nodes), k]``."""
        target, k = self._has_weight[nodes].nonzero().flatten(), uniform.size(1)
        slot = self._by_weight.draw(nodes[target], uniform[target])
        drawn = self._at(slot.numpy(), target.repeat_interleave(k))
        expected_draws = k * self._by_weight.probability[slot]
        return drawn._replace(weight=(drawn.weight / expected_draws).to(drawn.weight.dtype))

    @cached_property
    def importance(self) -> Choice:
        """All nodes as one group, weighted by the squared weights of the messages they send."""
        edges = self.neighbors(torch.arange(len(self._degrees)))
        weight = scatter(edges.weight.double() ** 2, edges.node, 0, len(self._degrees))
        return Choice(weight, torch.zeros_like(weight, dtype=torch.long))

    @cached_property
    def _by_weight(self) -> Choice:
        edges = self.neighbors(torch.arange(len(self._degrees)))
        return Choice(edges.weight, edges.target)

    def _at(self, slot: np.ndarray, target: Tensor) -> Neighbors:
        rows = self._rows.take(slot)
        node, e_id = (torch.from_numpy(rows[name].astype(np.int64)) for name in ("node", "e_id"))
        weight, reverse = (torch.from_numpy(rows[name].copy()) for name in ("weight", "reverse"))
        return Neighbors(node, target, e_id, weight, reverse)
