"""Plausible trips through a network, drawn without knowing where anyone lives or works."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.sparse.csgraph import dijkstra

from .links import Links

ROUNDS = 40  # each with its own perturbation of the travel times
SEARCHES, FEWEST_SEARCHES = 25, 6  # in a round, each way
MOST_TRIPS_PER_LINK = 25
PASSAGES, PASSAGES_PER_LINK = 1_500_000, 60  # a budget for the links that all trips add up to
DISTRICT = 1_000  # nodes; a larger network is searched from several origins at once
PERTURBATION = 0.15
NEARNESS = 3  # a destination's rank by distance is a uniform draw to this power


class Trips(NamedTuple):
    """``paths`` is ``[trips, E]``, 1 where a trip uses a link; the others hold a node per trip."""

    paths: csr_array
    origin: np.ndarray
    destination: np.ndarray


def likeliest_time(links: Links, count: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Of the guesses at the travel time, the one whose trips look most like the counts."""
    known = ~np.isnan(count)

    def likeness(time: np.ndarray) -> float:
        load = draw_trips(links, time, rng).paths.sum(0)[known]
        return np.sqrt(load * count[known]).sum() / np.sqrt(load.sum() + 1)

    guesses = links.travel_times
    return max(guesses, key=likeness) if len(guesses) > 1 else guesses[0]


def draw_trips(links: Links, time: np.ndarray, rng: np.random.Generator) -> Trips:
    """Draws trips along quickest paths, mostly short, and each with a trip back."""
    nodes = links.network.num_nodes
    ends = np.stack([links.source, links.target]).astype(np.int32)
    _, road = np.unique(ends.min(0).astype(np.int64) * nodes + ends.max(0), return_inverse=True)
    budget = max(PASSAGES, PASSAGES_PER_LINK * links.count)
    most = max(MOST_TRIPS_PER_LINK * links.count // (2 * ROUNDS), 4 * SEARCHES)
    districts = max(nodes // DISTRICT, 1)
    searches = min(max(SEARCHES // districts, FEWEST_SEARCHES), nodes)
    places, found, mean_length = _cycle(nodes, rng), [], 30.0
    for _ in range(ROUNDS):
        # Both directions of a road are judged alike, and parallel links take turns.
        noise = rng.normal(0, PERTURBATION, links.count)[road] + rng.normal(0, 0.01, links.count)
        cost = time * np.exp(noise)
        # Few origins at once give long trips, and many reach every place.
        sizes = np.rint(districts ** rng.random(searches)).astype(int)
        roots = [np.fromiter(places, int, size) for size in sizes]
        count = min(most, int(budget / mean_length) // (2 * ROUNDS))
        rank = rng.random((searches, max(count // searches, 1))) ** NEARNESS
        out, back = (
            _search(ends, cost, roots, rank, nodes),
            _search(ends[::-1], cost, roots, rank, nodes),
        )
        found += [out, Trips(back.paths, back.destination, back.origin)]
        mean_length = max(
            np.mean([trips.paths.nnz / max(len(trips.origin), 1) for trips in found]), 1
        )
    paths, origin, destination = zip(*found, strict=True)
    return Trips(vstack(paths, format="csr"), np.concatenate(origin), np.concatenate(destination))


def _cycle(count: int, rng: np.random.Generator) -> Iterator[int]:
    while True:
        yield from rng.permutation(count).tolist()


def _search(
    ends: np.ndarray, cost: np.ndarray, roots: list[np.ndarray], rank: np.ndarray, nodes: int
) -> Trips:
    """For each set of roots, the paths to the nodes at the given ranks of distance from them."""
    order = np.argsort(cost)  # of parallel links, only the quickest is used
    pair = ends[0, order].astype(np.int64) * nodes + ends[1, order]
    link = order[np.unique(pair, return_index=True)[1]]
    source, target = ends[:, link]
    graph = csr_array((cost[link], (source, target)), shape=(nodes, nodes))
    via, drawn = np.full((len(roots), nodes), -1), []
    for search, start in enumerate(roots):
        time, parent, root = dijkstra(graph, indices=start, min_only=True, return_predecessors=True)
        used = parent[target] == source
        reached = target[used]
        via[search, reached] = link[used]
        if len(reached):
            goal = reached[np.argsort(time[reached])][(rank[search] * len(reached)).astype(int)]
            drawn.append(np.stack([np.full(len(goal), search), root[goal], goal]))
    tree, origin, destination = np.concatenate([np.empty((3, 0), int), *drawn], 1)

    trip, node, steps = np.arange(len(tree)), destination, [np.empty((2, 0), np.int32)]
    while len(trip):  # walk everyone home, a link at a time
        last = via[tree[trip], node]
        trip, last = trip[last >= 0], last[last >= 0]
        steps.append(np.stack([trip, last], dtype=np.int32))
        node = ends[0, last]
    trips, links = np.concatenate(steps, 1)
    paths = csr_array((np.ones(len(trips), np.float32), (trips, links)), (len(tree), len(cost)))
    return Trips(paths, origin, destination)
