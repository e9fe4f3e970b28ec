import networkx as nx
import pytest
import torch

from torch_stden.loader.partition import partition_edges


def split(graph, limit):
    graph = nx.convert_node_labels_to_integers(graph)
    edge_index = torch.tensor(list(graph.edges())).T
    patches = partition_edges(edge_index, len(graph), limit)
    assert torch.equal(torch.cat(patches).sort().values, torch.arange(edge_index.size(1)))
    assert all(0 < len(patch) <= limit for patch in patches)
    return [nx.MultiGraph(edge_index[:, patch].T.tolist()) for patch in patches]


@pytest.mark.parametrize("limit", [1, 7, 100, 10_000])
@pytest.mark.parametrize(
    "graph",
    [
        nx.path_graph(500),
        nx.grid_2d_graph(20, 20).to_directed(),
        nx.star_graph(500),
        nx.random_labeled_tree(500, seed=0),
        nx.MultiDiGraph([(0, 0), (0, 1), (0, 1), (1, 0)] * 30),
    ],
    ids=["chain", "grid", "hub", "tree", "parallel"],
)
def test_patches_are_large_and_connected(graph, limit):
    patches = split(graph, limit)
    assert len(patches) <= 1 + 1.6 * graph.number_of_edges() / limit
    assert sum(map(nx.is_connected, patches)) >= 0.8 * len(patches)


def test_patches_are_compact():
    patches = split(nx.grid_2d_graph(40, 40), 250)
    # A square has about two edges per node; a thin strip has one.
    assert sum(p.number_of_edges() for p in patches) / sum(map(len, patches)) > 1.6


def test_small_components_share_a_patch():
    assert len(split(nx.Graph((2 * i, 2 * i + 1) for i in range(100)), 50)) == 2
