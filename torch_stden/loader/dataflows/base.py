from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import get_worker_info
from torch_geometric.data import Data

from ...data.block import Block
from ...errors import InputError
from ...ops.checks import check_graph
from .adjacency import Adjacency, Neighbors


class Frontier(NamedTuple):
    """The nodes whose neighbours a hop takes: the seeds and every node reached so far.

    Attributes:
        n_id: Their distinct numbers in the whole graph.
        hop: The hop's number, from 0 at the seeds.
        fanout: The hop's entry in ``fanouts``; -1 stands for all neighbours.
        graph: The edges that the hop may use.
        earlier: The blocks of the hops so far, from the seeds outwards.
    """

    n_id: Tensor
    hop: int
    fanout: int
    graph: Adjacency
    earlier: list[Block]

    def neighbors(self) -> Neighbors:
        """Returns every message to the frontier."""
        return self.graph.neighbors(self.n_id)


class DataFlow(ABC):
    """Turns seed nodes into one :class:`~torch_stden.data.Block` per hop, outermost first.

    The graph is indexed once, on the CPU; after that a call costs only what it visits.
    A subclass overrides :meth:`neighbors`.

    Args:
        data: The graph: ``edge_index``, and optionally ``edge_weight`` and ``edge_type``.
        fanouts: How many to draw on each hop, from the seeds outwards; -1 takes all neighbours.
            Flows that draw nothing use only its length.
        num_hops: Short for ``fanouts=[-1] * num_hops``.
        metapath: The edge types allowed on each hop; ``None`` allows all.
        directed: If ``False``, edges are followed in both directions.
        self_loops: Gives every target one more edge, from itself, which is never sampled away.
            It has weight 1, ``e_id`` -1 and the first edge type that the graph does not use.
        seed: Seeds the flow's own random numbers; without it, torch's global ones are used.
    """

    def __init__(
        self,
        data: Data,
        fanouts: Sequence[int] | None = None,
        *,
        num_hops: int | None = None,
        metapath: Sequence[Collection[int] | None] | None = None,
        directed: bool = True,
        self_loops: bool = False,
        seed: int | None = None,
    ) -> None:
        lengths = {len(per_hop) for per_hop in (fanouts, metapath) if per_hop is not None}
        lengths |= set() if num_hops is None else {num_hops}
        if len(lengths) != 1 or min(lengths) < 1:
            raise InputError(
                "Give at least one hop through 'fanouts', 'num_hops' or 'metapath'; those that "
                f"are given must agree on the number of hops (got {sorted(lengths)})."
            )
        self.num_hops = lengths.pop()
        self.fanouts = [-1] * self.num_hops if fanouts is None else list(fanouts)
        if any(k < 1 and k != -1 for k in self.fanouts):
            raise InputError(f"'fanouts' must be positive, or -1 for all (got {self.fanouts}).")
        self.directed, self.self_loops, self.seed = directed, self_loops, seed
        self._streams: dict[int, np.random.Generator] = {}

        self.num_nodes: int = data.num_nodes
        edge_index, weight, edge_type = _checked_edges(data)
        if metapath is not None and edge_type is None:
            raise InputError("'metapath' needs 'data.edge_type', an integer per edge.")
        allowed = [t if t is None else frozenset(t) for t in metapath or [None] * self.num_hops]
        graphs = {
            types: Adjacency(
                edge_index, weight, self.num_nodes, edge_type, types, directed, self_loops
            )
            for types in set(allowed)
        }
        self._graphs = [graphs[types] for types in allowed]
        if self_loops and edge_type is not None:  # Stored last, where e_id -1 finds it.
            unused = int(edge_type.numpy().max(initial=-1)) + 1
            edge_type = torch.cat([edge_type, torch.tensor([unused])])
        self.edge_type = edge_type

    @abstractmethod
    def neighbors(self, frontier: Frontier) -> Neighbors:
        """Returns the messages that ``frontier`` receives on its hop."""

    def rand(self, *size: int) -> Tensor:
        """Returns uniform numbers that differ between DataLoader workers and their epochs."""
        if self.seed is None:
            return torch.rand(size, dtype=torch.float64)
        worker = get_worker_info()
        stream = 0 if worker is None else worker.seed
        if stream not in self._streams:
            self._streams[stream] = np.random.default_rng([self.seed, stream])
        return torch.from_numpy(self._streams[stream].random(size))

    def __call__(self, seeds: Tensor | Sequence[int]) -> list[Block]:
        """Returns the blocks for ``seeds``, given as node numbers or as a mask."""
        n_id, seed_index = _deduplicate(self._checked_seeds(seeds), self.num_nodes)
        blocks: list[Block] = []
        for hop, (fanout, graph) in enumerate(zip(self.fanouts, self._graphs, strict=True)):
            found = self.neighbors(Frontier(n_id, hop, fanout, graph, blocks))
            blocks.append(self._block(n_id, found, graph))
            n_id = blocks[-1].n_id
        if len(seed_index) > blocks[0].size[1]:
            blocks[0].seed_index = torch.from_numpy(seed_index).long()
        return blocks[::-1]

    def _block(self, targets: Tensor, found: Neighbors, graph: Adjacency) -> Block:
        n = len(targets)
        if self.self_loops:
            e_id, reverse = torch.full((n,), -1), found.reverse.new_zeros(n)
            loops = Neighbors(targets, torch.arange(n), e_id, found.weight.new_ones(n), reverse)
            found = Neighbors(*map(torch.cat, zip(found, loops, strict=True)))
        n_id, position = _deduplicate(
            np.concatenate([targets.numpy(), found.node.numpy()]), self.num_nodes
        )
        return Block(
            edge_index=torch.from_numpy(np.stack([position[n:], found.target.numpy()])),
            n_id=n_id,
            e_id=found.e_id,
            size=(len(n_id), n),
            edge_weight=found.weight,
            degree_of=graph.degrees,
            edge_type=None if self.edge_type is None else self.edge_type[found.e_id],
            metapath=graph.types,
            reverse=None if self.directed else found.reverse,
        )

    def _checked_seeds(self, seeds: Tensor | Sequence[int]) -> np.ndarray:
        given = torch.as_tensor(seeds).numpy(force=True)
        if given.dtype == bool and given.shape == (self.num_nodes,):
            return given.nonzero()[0]
        whole = given.dtype.kind in "iu" or not given.size
        if given.ndim != 1 or not (whole and ((given >= 0) & (given < self.num_nodes)).all()):
            raise InputError(
                f"'seeds' must be a list of node numbers from 0 to {self.num_nodes - 1}, or a "
                f"mask with one entry per node (got {seeds})."
            )
        return given.astype(np.int64)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(fanouts={self.fanouts})"


def _deduplicate(ids: np.ndarray, limit: int) -> tuple[Tensor, np.ndarray]:
    """Returns the distinct ``ids`` (all below ``limit``) as first seen, and each id's position."""
    # The table is never initialised: only the entries at `ids` are touched, whatever `limit` is.
    table = torch.empty(limit, dtype=torch.int32).numpy()
    order = np.arange(len(ids), dtype=np.int32)
    table[ids[::-1]] = order[::-1]  # The last write to an entry wins.
    distinct = ids.compress(table.take(ids) == order)
    table[distinct] = order[: len(distinct)]
    return torch.from_numpy(distinct), table.take(ids)


def _checked_edges(data: Data) -> tuple[Tensor, Tensor, Tensor | None]:
    edge_index, weight, edge_type = (
        data[key].detach().cpu() if key in data else None
        for key in ("edge_index", "edge_weight", "edge_type")
    )
    if edge_index is None:
        raise InputError("A dataflow needs 'data.edge_index'.")
    check_graph(edge_index, weight, data.num_nodes)
    if edge_type is not None and edge_type.shape != edge_index.shape[1:]:
        raise InputError(f"'edge_type' needs one entry per edge (got {list(edge_type.shape)}).")
    weight = torch.ones(edge_index.size(1)) if weight is None else weight
    weight = weight.to(torch.promote_types(weight.dtype, torch.float32))
    return edge_index.long(), weight, edge_type
