from collections.abc import Iterator, Sequence
from itertools import count, islice

import numpy as np
import torch
from torch import Tensor

from ..data import FlowDataset, StaticBatch
from ..errors import InputError, option
from ..ops.supports import random_walk_weights
from .dataflows.flows import FullFlow
from .partition import partition_edges
from .windows import WindowLoader

_WIDEST_HALO = 1000


class PatchLoader(WindowLoader):
    """Yields shuffled windows on subgraphs: a connected patch of seed edges, and a halo.

    The edges are split into patches once, and the batches take them in turn. An epoch uses every
    window and every patch: with more patches than batches, windows repeat. A batch costs the same
    however large the network is.

    A batch has ``n_id`` and ``e_id``, its nodes' and edges' numbers in the network, and
    ``edge_seed``, a mask of the patch. Its supports are normalised by the whole graph's degrees,
    and its ``edge_target`` is NaN outside the patch.

    Args:
        dataset: The series.
        windows: The window numbers, such as ``dataset.windows("train")``.
        patch_edges: The most edges in a patch, observed or not.
        halo: Nodes within this many hops of the patch, in either direction, keep all their edges.
        batch_size: Windows per batch and process.
        seed: Fixes the patches and, together with the epoch, the order.
        rank: This process's number.
        world_size: The number of processes. In each step they share a patch and split the windows.
        steps: The batches in an epoch, if that is not one pass.
    """

    def __init__(
        self,
        dataset: FlowDataset,
        windows: Sequence[int],
        *,
        patch_edges: int,
        halo: int = 2,
        batch_size: int = 32,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
        steps: int | None = None,
    ) -> None:
        super().__init__(dataset, windows, batch_size, True, seed, rank, world_size, steps)
        if patch_edges < 1 or halo < 0:
            raise InputError(
                f"'patch_edges' must be positive and 'halo' at least 0 (got {patch_edges}, {halo})"
            )
        graph = dataset.graph
        if halo > _WIDEST_HALO:
            raise InputError(f"{option('halo')} must be at most {_WIDEST_HALO} hops (got {halo}).")
        self.flow = FullFlow(graph, num_hops=halo + 1, directed=False)
        self.patches = partition_edges(graph.edge_index, graph.num_nodes, patch_edges, seed)
        if "edge_observed" in graph:
            self.patches = [edges for edges in self.patches if graph.edge_observed[edges].any()]
        if steps is None and 0 < len(self) < len(self.patches):
            self.windows = np.resize(self.windows, len(self.patches) * batch_size * world_size)

        self._column = graph.get("edge_observed", torch.ones(graph.num_edges)).long().cumsum(0) - 1
        self._per_edge = {k: v for k, v in graph.items() if k != "edge_index" and "edge" in k}
        self._per_edge["fwd_edge_weight"], self._per_edge["bwd_edge_weight"] = random_walk_weights(
            graph.edge_index, graph.edge_weight, graph.num_nodes
        )

    def __iter__(self) -> Iterator[StaticBatch]:
        first, skip = self.epoch, 0
        if self.steps is not None:
            first, skip = divmod(self.epoch * self.steps, len(self.patches))
        orders = (np.random.default_rng([self.seed, number, 1]) for number in count(first))
        turns = (turn for rng in orders for turn in rng.permutation(len(self.patches)))
        self._turns = islice(turns, skip, None)
        return super().__iter__()

    def cut(self, windows: np.ndarray) -> StaticBatch:
        """Makes the batch for ``windows`` on the patch whose turn it is."""
        return self.subgraph(windows, self.patches[next(self._turns)])

    def subgraph(self, windows: Sequence[int] | np.ndarray, seeds: Tensor) -> StaticBatch:
        """Cuts ``windows`` on the edges ``seeds`` and their halo."""
        block = self.flow(self.dataset.graph.edge_index[:, seeds].flatten())[0]
        # An edge between two targets is in the block twice, once in each direction.
        e_id, slot = block.e_id.unique(return_inverse=True)
        assert block.reverse is not None
        edge_index = e_id.new_empty(2, len(e_id))
        edge_index[:, slot] = block.edge_index.flip(0).where(block.reverse, block.edge_index)
        graph = {key: value.index_select(0, e_id) for key, value in self._per_edge.items()}

        seed = torch.isin(e_id, seeds)
        rows = graph.get("edge_observed", slice(None))
        batch = self.dataset.batch(windows, columns=self._column[e_id][rows])
        batch.edge_target = batch.edge_target.masked_fill(~seed[rows, None, None], torch.nan)
        batch.update(graph)
        batch.edge_index = batch.fwd_edge_index = edge_index
        batch.bwd_edge_index = edge_index.flip(0)
        batch.n_id, batch.e_id, batch.edge_seed = block.n_id, e_id, seed
        batch.num_nodes = len(block.n_id)
        return batch
