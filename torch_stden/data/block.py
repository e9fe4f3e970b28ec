import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Degrees(NamedTuple):
    """Weighted degrees in the whole graph, one value per node.

    Attributes:
        total: The weight of all messages that the node can receive.
        looped: The same after PyG's ``add_remaining_self_loops``.
        loop: The weight of the node's self-loop after that call.
        incoming: The weight of the edges that end at the node.
        outgoing: The weight of the edges that start at the node.
    """

    total: Tensor
    looped: Tensor
    loop: Tensor
    incoming: Tensor
    outgoing: Tensor


@dataclass(eq=False)
class Block:
    """One hop of a neighbourhood: a bipartite graph from source nodes to target nodes.

    The targets are the first ``size[1]`` sources, so a block is also a square graph on ``n_id``.

    Attributes:
        edge_index: ``[2, e]`` positions in ``n_id``. Messages go from row 0 to row 1.
        n_id: ``[n]`` distinct node numbers in the whole graph, targets first.
        e_id: ``[e]`` edge numbers in the whole graph; -1 for an added self-loop.
        size: The numbers of sources and of targets.
        edge_weight: ``[e]`` the edge's weight times its importance weight.
        degree_of: Looks up :attr:`degree`.
        edge_type: ``[e]``, if the graph has edge types.
        metapath: The edge types that the hop allowed; ``None`` for all.
        reverse: ``[e]`` whether a message runs against its edge; only with ``directed=False``.
        seed_index: The target that each seed became; only in the innermost block, and only if
            a seed was repeated.
    """

    edge_index: Tensor
    n_id: Tensor
    e_id: Tensor
    size: tuple[int, int]
    edge_weight: Tensor
    degree_of: Callable[[Tensor], Degrees]
    edge_type: Tensor | None = None
    metapath: frozenset[int] | None = None
    reverse: Tensor | None = None
    seed_index: Tensor | None = None

    @cached_property
    def degree(self) -> Degrees:
        """The whole graph's degrees of ``n_id``, looked up when a layer first needs them."""
        return self.degree_of(self.n_id)

    def to(self, device: torch.device | str) -> Block:
        """Returns the block on ``device``."""
        block = copy.copy(self)
        vars(block).update({k: v.to(device) for k, v in vars(self).items() if torch.is_tensor(v)})
        block.degree = Degrees(*(values.to(device) for values in self.degree))
        return block

    def __getstate__(self) -> dict[str, Any]:
        # A block that leaves a DataLoader worker must not take the whole graph along.
        return {**vars(self), "degree": self.degree, "degree_of": None}

    def __repr__(self) -> str:
        return f"Block(size={self.size}, num_edges={len(self.e_id)})"
