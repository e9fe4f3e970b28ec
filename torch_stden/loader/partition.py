import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

# Patches grow to this share of their limit, which leaves room for the dead ends they cut off.
GROWN = 0.8


def partition_edges(edge_index: Tensor, num_nodes: int, limit: int, seed: int = 0) -> list[Tensor]:
    """Splits the edges into compact, connected patches of at most ``limit`` edges.

    Every edge is in exactly one patch. Pieces of under half a patch that fit into no patch they
    touch, such as small components, are packed together.

    Args:
        edge_index: ``[2, E]``; directions are ignored.
        num_nodes: The number of nodes.
        limit: The most edges in a patch.
        seed: Chooses where the first patch of each component starts.
    """
    num_edges = edge_index.size(1)
    if num_edges <= limit:
        return [torch.arange(num_edges)]
    ends = edge_index.numpy()
    entries = (ends.ravel(), np.tile(np.arange(num_edges), 2))
    incidence = csr_array((np.ones(2 * num_edges, bool), entries), (num_nodes, num_edges))
    # Memory views index as quickly as lists, without a Python object per edge.
    cursor, stop = incidence.indptr[:-1].copy().data, incidence.indptr[1:].data
    incident, end_sum, taken = incidence.indices.data, ends.sum(0).data, bytearray(num_edges)
    size = max(1, round(GROWN * limit))

    def grow(start: int) -> tuple[list[int], list[int]]:
        """Takes free edges breadth-first; returns them and the nodes they touch."""
        edges: list[int] = []
        nodes, seen = [start], {start}
        for node in nodes:
            while cursor[node] < stop[node]:
                if len(edges) == size:
                    return edges, nodes
                edge = incident[cursor[node]]
                cursor[node] += 1
                if not taken[edge]:
                    taken[edge] = True
                    edges.append(edge)
                    if (other := end_sum[edge] - node) not in seen:
                        seen.add(other)
                        nodes.append(other)
        return edges, nodes

    patches: list[list[int]] = []
    spare: list[int] = []
    touching: dict[int, list[int]] = {}
    for first in np.random.default_rng(seed).permutation(num_nodes).data:
        starts = [first]  # A patch starts on the rim of an earlier one, so few gaps are left.
        for start in starts:
            while cursor[start] < stop[start]:
                edges, nodes = grow(start)
                home: list[int] = []
                if len(edges) < size:
                    near = (touching[node] for node in nodes if node in touching)
                    home = min(near, key=len, default=home)
                if len(home) + len(edges) > limit:
                    home = []
                if not home and 2 * len(edges) < size:
                    home = spare = spare if len(spare) + len(edges) <= limit else []
                if edges and not home:
                    patches.append(home)
                home += edges
                rim = [node for node in nodes if cursor[node] < stop[node]]
                touching.update(dict.fromkeys(rim, home))
                starts += rim
    return [torch.tensor(sorted(edges)) for edges in patches]
