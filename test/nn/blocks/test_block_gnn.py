import copy
import pickle

import pytest
import torch
from torch_geometric import nn as pyg
from torch_geometric.data import Data
from torch_geometric.utils import add_self_loops, to_undirected

from torch_stden.loader import dataflow
from torch_stden.loader.dataflows.flows import FLOWS
from torch_stden.nn import DiffusionConv, GraphODE, ODEFunc
from torch_stden.nn.blocks import CONVOLUTIONS, BlockGNN
from torch_stden.utils import InputError

N = 150
SEEDS = torch.tensor([90, 3, 149, 40, 41, 3, 0])
OPTIONS = {
    "gat": {"heads": 2},
    "tag": {"K": 2},
    "sgcn": {"K": 2},
    "appnp": {"K": 2},
    "arma": {"num_layers": 2, "num_stacks": 2},
    "gated": {"num_layers": 2},
    "relation": {"num_relations": 4},
}


@pytest.fixture
def graph():
    """Long and thin, so that no neighbourhood is the whole graph. Node 149 is isolated."""
    source = torch.randint(3, N - 4, (420,))
    odd = torch.tensor([[40, 40, 41, 42, 42], [40, 40, 41, 41, 41]])
    edge_index = torch.cat([torch.stack([source, source + torch.randint(-3, 4, (420,))]), odd], 1)
    return Data(
        x=torch.randn(N, 4, dtype=torch.float64),
        edge_index=edge_index,
        edge_weight=torch.rand(425, dtype=torch.float64) + 0.5,
        edge_type=torch.randint(3, (425,)),
    )


def on_whole_graph(gnn, data, normalize=False):
    """Runs the same layers as plain PyG does, with PyG's own normalisation."""
    x, states = data.x, []
    for number, layer in enumerate(gnn.layers):
        conv = copy.deepcopy(layer.conv)
        if normalize:
            conv.normalize = conv.add_self_loops = True
        x = layer.project(x.relu() if number else x)
        states.append(x)
        if isinstance(conv, pyg.DNAConv):
            x = torch.stack(states, dim=1)
        if isinstance(conv, pyg.RGCNConv):
            x = conv(x, data.edge_index, data.edge_type)
        elif isinstance(conv, pyg.SAGEConv | pyg.GATConv | pyg.AGNNConv | pyg.GINConv):
            x = conv(x, data.edge_index)
        else:
            x = conv(x, data.edge_index, data.edge_weight)
    return x[SEEDS]


def on_blocks(gnn, data, **options):
    blocks = dataflow("full", data, num_hops=gnn.num_hops, **options)(SEEDS)
    assert blocks[0].size[0] < N
    return gnn(data.x, blocks)


def test_names_are_pygs_own_classes():
    classes = "GCNConv SAGEConv GATConv TAGConv AGNNConv SGConv GraphConv APPNP ARMAConv DNAConv"
    classes += " GINConv GatedGraphConv RGCNConv"
    gnns = [BlockGNN(name, [4, 4], **OPTIONS.get(name, {})) for name in CONVOLUTIONS]
    assert [type(g.layers[0].conv) for g in gnns] == [getattr(pyg, c) for c in classes.split()]
    assert [g.num_hops for g in gnns] == [1, 1, 1, 2, 1, 3, 1, 2, 3, 1, 1, 2, 1]


@pytest.mark.parametrize("name", CONVOLUTIONS)
@pytest.mark.parametrize("variant", ["weighted", "unweighted", "self_loops", "two_way", "metapath"])
def test_full_flow_equals_the_whole_graph(graph, name, variant):
    gnn = BlockGNN(name, [4, 6, 6], **OPTIONS.get(name, {})).double()
    if variant == "unweighted":
        del graph.edge_weight
    whole, options = graph.clone(), {}
    if variant == "unweighted":
        whole.edge_weight = torch.ones(425, dtype=torch.float64)
    elif variant == "self_loops":
        options = {"self_loops": True}
        whole.edge_index, whole.edge_weight = add_self_loops(
            graph.edge_index, graph.edge_weight, 1.0, N
        )
        whole.edge_type = torch.cat([graph.edge_type, torch.full((N,), 3)])
    elif variant == "two_way":
        options = {"directed": False}
        back = graph.edge_subgraph(graph.edge_index[0] != graph.edge_index[1])
        back.edge_index = back.edge_index.flip(0)
        for key in ("edge_index", "edge_weight", "edge_type"):
            whole[key] = torch.cat([graph[key], back[key]], dim=-1)
    elif variant == "metapath":
        options = {"metapath": [[0, 2]] * gnn.num_hops}
        whole = graph.edge_subgraph(graph.edge_type != 1)
    expected = on_whole_graph(gnn, whole, normalize=name in ("gcn", "tag", "appnp", "dna"))
    torch.testing.assert_close(on_blocks(gnn, graph, **options), expected)


@pytest.mark.parametrize(
    ("build", "hops"),
    [
        (pyg.GCNConv, 4),
        (lambda i, o: pyg.GCNConv(i, o, normalize=False), 2),
        (lambda i, o: pyg.SSGConv(i, o, alpha=0.1, K=2), 6),
        (lambda i, o: pyg.LEConv(-1, o), 2),
        (lambda i, o: pyg.MixHopConv(i, o // 2, powers=[0, 2]), 6),
    ],
)
def test_other_layers_get_the_hops_they_need(graph, build, hops):
    gnn = BlockGNN(build, [4, 6, 2]).double()
    assert gnn.num_hops == hops
    torch.testing.assert_close(on_blocks(gnn, graph), on_whole_graph(gnn, graph))


def test_out_degrees_are_exact_on_two_way_streets(graph):
    graph.edge_index, graph.edge_weight = to_undirected(graph.edge_index, graph.edge_weight)
    del graph.edge_type
    gnn = BlockGNN(pyg.ChebConv, [4, 2], K=3).double()
    torch.testing.assert_close(on_blocks(gnn, graph), on_whole_graph(gnn, graph))


@pytest.mark.parametrize(
    ("build", "options", "hops"),
    [
        (DiffusionConv, {"K": 2}, 4),
        (ODEFunc, {"gcn_step": 1}, 4),
        (ODEFunc, {"filter_type": "continuity"}, 2),
        (lambda i, o: GraphODE(ODEFunc(o, gcn_step=1), "euler", step_size=0.5), {}, 12),
    ],
)
@pytest.mark.parametrize("self_loops", [False, True])
def test_our_layers_are_exact_in_both_directions(graph, build, options, hops, self_loops):
    gnn, whole = BlockGNN(build, [4, 6, 2], **options).double(), graph.clone()
    assert gnn.num_hops == hops
    if self_loops:
        whole.edge_index, whole.edge_weight = add_self_loops(
            graph.edge_index, graph.edge_weight, 1.0, N
        )
    output = on_blocks(gnn, graph, directed=False, self_loops=self_loops)
    torch.testing.assert_close(output, on_whole_graph(gnn, whole), rtol=0, atol=1e-12)
    with pytest.raises(InputError, match="directed=False"):
        on_blocks(gnn, graph)


def test_built_layer_with_edge_features(graph):
    conv, attr = pyg.GINEConv(torch.nn.Linear(4, 2)).double(), torch.randn(425, 4).double()
    with pytest.raises(InputError, match="'reach'"):
        BlockGNN(conv, [4, 2])
    blocks = dataflow("full", graph, num_hops=1, self_loops=True)(SEEDS)
    expected = conv(graph.x, *add_self_loops(graph.edge_index, attr, 0.0, N))[SEEDS]
    output = BlockGNN(conv, [4, 2], reach=1)(graph.x, blocks, edge_attr=attr)
    torch.testing.assert_close(output, expected)


@pytest.mark.parametrize("name", [*CONVOLUTIONS, DiffusionConv])
@pytest.mark.parametrize("flow_name", FLOWS)
def test_every_flow_trains_with_every_convolution(graph, flow_name, name):
    gnn = BlockGNN(name, [4, 8, 8], **OPTIONS.get(name, {}))
    flow = dataflow(flow_name, graph, [30] * gnn.num_hops, directed=name in CONVOLUTIONS)
    x, seeds = graph.x.float(), torch.arange(30, 60)
    optimizer, losses = torch.optim.Adam(gnn.parameters(), lr=0.03), []
    for _ in range(10):
        optimizer.zero_grad()
        loss = (gnn(x, flow(seeds)) - 0.7).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert min(losses[-3:]) < 0.85 * losses[0]


def test_input_step_and_pooling(graph):
    blocks = dataflow("full", graph, num_hops=1)(SEEDS)
    gnn = BlockGNN("sage", [4, 3], num_nodes=N).double()
    conv, table = gnn.layers[0].conv, gnn.embedding.weight
    torch.testing.assert_close(gnn(None, blocks), conv(table, graph.edge_index)[SEEDS])
    expected = conv(table + graph.x, graph.edge_index)[SEEDS]
    torch.testing.assert_close(gnn(graph.x, blocks), expected)

    class Shifted(BlockGNN):
        def input(self, x, n_id):
            return x[n_id] + table[n_id]

    pooled = Shifted(conv, [4, 3], pool="max")
    torch.testing.assert_close(pooled(graph.x, blocks), expected.amax(0, keepdim=True))
    groups = torch.stack([expected[:2].amax(0), expected[2:].amax(0)])
    torch.testing.assert_close(pooled(graph.x, blocks, (torch.arange(7) > 1).long()), groups)


def test_pickles(graph):
    gnn = BlockGNN("gcn", [4, 3]).double()
    assert torch.equal(on_blocks(pickle.loads(pickle.dumps(gnn)), graph), on_blocks(gnn, graph))


@pytest.mark.parametrize(
    ("conv", "dims", "options", "message"),
    [
        ("cheb", [4, 4], {}, "Choose"),
        ("gcn", [4], {}, "'dims'"),
        ("gcn", [4, 4], {"improved": True}, "fixed normalisation"),
        ("sgcn", [4, 4], {"cached": True}, "cached=False"),
        ("sgcn", [4, 4], {}, "num_hops=2"),
        ("relation", [4, 4], {"num_relations": 2}, "edge type 2"),
        ([pyg.SAGEConv(4, 4)], [4, 4, 4], {}, "give 2 of them"),
    ],
)
def test_bad_input_is_named(graph, conv, dims, options, message):
    blocks = dataflow("full", graph, num_hops=1)(SEEDS)
    with pytest.raises(InputError, match=message):
        BlockGNN(conv, dims, **options)(graph.x.float(), blocks)


def test_metapath_changes_between_layers_but_not_within_one(graph):
    gnn = BlockGNN("sage", [4, 5, 3]).double()
    first, second = (layer.conv for layer in gnn.layers)
    edges = [graph.edge_index[:, graph.edge_type == kind] for kind in (0, 1)]
    expected = second(first(graph.x, edges[1]).relu(), edges[0])[SEEDS]
    torch.testing.assert_close(on_blocks(gnn, graph, metapath=[[0], [1]]), expected)
    with pytest.raises(InputError, match="same edge types"):
        on_blocks(BlockGNN("sgcn", [4, 3]), graph, metapath=[[0], [1]])
