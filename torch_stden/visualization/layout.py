"""Positions for the nodes of a graph that comes without coordinates."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

PIVOTS = 30
GAP = 2  # between components, in edge lengths


def layout(edge_index: np.ndarray, num_nodes: int) -> np.ndarray:
    """Lay out each component with edges about 1 long, then set the components in rows."""
    source, target = edge_index.astype(np.int32)
    graph = csr_array((np.ones(len(source)), (source, target)), (num_nodes, num_nodes))
    _, component = connected_components(graph, directed=False)
    members = np.split(np.argsort(component, kind="stable"), np.bincount(component).cumsum()[:-1])
    members.sort(key=len, reverse=True)
    shapes = [
        _pivot_mds(graph[nodes][:, nodes]) if len(nodes) > 2 else np.tri(len(nodes), 2, -1)
        for nodes in members
    ]
    boxes = np.array([np.ptp(shape, axis=0) + GAP for shape in shapes])
    width = max(boxes[:, 0].max(), np.sqrt(boxes.prod(axis=1).sum()))

    pos, x, y, row_height = np.empty((num_nodes, 2)), 0.0, 0.0, 0.0
    for nodes, shape, box in zip(members, shapes, boxes, strict=True):
        if x + box[0] > width:
            x, y, row_height = 0.0, y - row_height, 0.0
        pos[nodes] = shape - (shape[:, 0].min(), shape[:, 1].max()) + (x, y)
        x, row_height = x + box[0], max(row_height, box[1])
    return pos


def _pivot_mds(graph: csr_array) -> np.ndarray:
    """Scale hop counts from a few far-apart nodes into the plane (Brandes and Pich).

    Its time is linear in the graph's size; the force layouts of networkx take quadratic time.
    """
    hops = [dijkstra(graph, directed=False, indices=0, unweighted=True)]
    for _ in range(min(PIVOTS, graph.shape[0]) - 1):
        furthest = np.min(hops, axis=0).argmax()
        hops.append(dijkstra(graph, directed=False, indices=furthest, unweighted=True))
    squared = np.transpose(hops) ** 2
    centred = squared - squared.mean(axis=0) - squared.mean(axis=1, keepdims=True) + squared.mean()
    vectors, values, _ = np.linalg.svd(centred, full_matrices=False)
    pos = vectors[:, :2] * np.sqrt(values[:2])
    source, target = graph.nonzero()
    return pos / np.linalg.norm(pos[source] - pos[target], axis=1).mean()
