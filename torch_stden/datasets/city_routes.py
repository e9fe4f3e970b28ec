"""Trips of the simulated city: which links they use, and when they get there."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from ..data import Network

STEP_MINUTES = 5
LONGEST_TRIP = 9  # steps
MEDIAN_LINK = 0.6  # steps
MEDIAN_LOAD = 60  # vehicles a step, at a demand of 1
LAYERS = 10  # every node has one centre in each layer
NODES_PER_CENTRE = 60
MOST_PATTERNS = 64  # in a layer; further centres share a demand series, which bounds memory


@dataclass(frozen=True)
class Routes:
    """A linear map from the demand at activity centres to the vehicles on links.

    Each centre has two streams of trips, arriving and leaving. A stream is timed at its
    centre, so arriving trips pass a link before that time and leaving trips after it.

    Args:
        usage: Vehicles per unit of demand, ``[E, (2 * LONGEST_TRIP + 1) * streams]``.
        leaving: Whether each stream leaves its centre, ``[streams]``.
    """

    usage: csr_array
    leaving: np.ndarray

    def flows(self, demand: np.ndarray) -> np.ndarray:
        """Map ``[steps + 2 * LONGEST_TRIP, streams]`` to expected counts ``[steps, E]``."""
        steps = len(demand) - 2 * LONGEST_TRIP
        shifted = [demand[shift : shift + steps].T for shift in range(2 * LONGEST_TRIP + 1)]
        return (self.usage @ np.concatenate(shifted)).T


def plan_routes(network: Network, rng: np.random.Generator) -> Routes:
    """Send trips between every node and its nearest centres, along quickest paths."""
    num_nodes, edge_index = network.num_nodes, network.edge_index.numpy()
    residents = rng.lognormal(0, 0.5, num_nodes)
    appeal = rng.lognormal(0, 1, num_nodes)
    centres = -(-num_nodes // NODES_PER_CENTRE)
    patterns = min(centres, MOST_PATTERNS)
    leaving = np.tile(np.repeat([False, True], patterns), LAYERS)
    free_flow = _travel_steps(network)

    rows, columns, loads = [], [], []
    for layer in range(LAYERS):
        roots = np.sort(rng.choice(num_nodes, centres, replace=False, p=appeal / appeal.sum()))
        for leaves in (0, 1):
            # Drivers judge travel times differently, which spreads them over more routes.
            cost = free_flow * rng.lognormal(0, 0.3, len(free_flow))
            outward = edge_index if leaves else edge_index[::-1]
            edge, root, time, load = _quickest_trees(outward, cost, roots, residents)
            shift = LONGEST_TRIP + np.rint(-time if leaves else time).astype(np.int64)
            stream = (2 * layer + leaves) * patterns + np.searchsorted(roots, root) % patterns
            rows.append(edge)
            columns.append(shift * len(leaving) + stream)
            loads.append(load)

    usage = csr_array(
        (np.concatenate(loads), (np.concatenate(rows), np.concatenate(columns))),
        shape=(network.num_edges, (2 * LONGEST_TRIP + 1) * len(leaving)),
        dtype=np.float32,
    )
    if usage.nnz:
        load = usage.sum(axis=1)
        usage *= MEDIAN_LOAD / np.median(load[load > 0])
    return Routes(usage, leaving)


def _travel_steps(network: Network) -> np.ndarray:
    """Time to drive each link: by its relative length, since coordinates may be in any unit."""
    relative = np.ones(network.num_edges)
    if network.pos is not None:
        source, target = np.asarray(network.pos)[network.edge_index.numpy()]
        length = np.linalg.norm(source - target, axis=1)
        known = length > 0
        if known.any():
            relative[known] = length[known] / np.median(length[known])
    return MEDIAN_LINK * relative.clip(0.2, 4)


def _quickest_trees(
    edge_index: np.ndarray, cost: np.ndarray, roots: np.ndarray, residents: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Join each node to its nearest root.

    Returns:
        The links used and, for each, its root, the time from there and the residents it serves.
    """
    num_nodes = len(residents)
    order = np.argsort(cost)  # of parallel links, only the quickest is used
    _, first = np.unique(edge_index[0, order] * num_nodes + edge_index[1, order], return_index=True)
    edge = order[first]
    source, target = edge_index[:, edge].astype(np.int32)
    graph = csr_array((cost[edge], (source, target)), shape=(num_nodes, num_nodes))
    time, parent, root = dijkstra(
        graph, indices=roots, min_only=True, limit=LONGEST_TRIP, return_predecessors=True
    )
    used = parent[target] == source
    edge, source, target = edge[used], source[used], target[used]

    load, moving = np.zeros(len(edge)), residents[target]
    while moving.any():  # walk everyone to the root, a link at a time
        load += moving
        moving = np.bincount(source, moving, num_nodes)[target]
    return edge, root[source], time[source], load
