import multiprocessing
import pickle

import networkx as nx
import pytest
import torch
from scipy.stats import chisquare
from torch.utils.data import DataLoader
from torch_geometric import EdgeIndex
from torch_geometric.data import Data

from torch_stden.loader import DataFlow, dataflow
from torch_stden.loader.dataflows.flows import FLOWS
from torch_stden.utils import InputError

SAMPLERS = ["sage", "fast", "adapt", "layerwise"]


@pytest.fixture
def graph():
    """Has parallel edges, self-loops, zero weights and isolated nodes."""
    edge_index = torch.cat([torch.randint(30, (2, 90)), torch.tensor([[1, 1, 2], [0, 0, 2]])], 1)
    weight = torch.rand(93) + 0.2
    weight[:3] = 0
    types = torch.randint(3, (93,))
    return Data(edge_index=edge_index, edge_weight=weight, edge_type=types, num_nodes=33)


def weighted(*edges):
    source, target, weight = zip(*edges, strict=True)
    return Data(
        edge_index=torch.tensor([source, target]),
        edge_weight=torch.tensor(weight, dtype=torch.float),
        num_nodes=max(source + target) + 1,
    )


def senders(block, target=None):
    source, to = block.n_id[block.edge_index]
    return source if target is None else source[to == target]


def assert_distributed(drawn, weight):
    weight = torch.tensor(weight, dtype=torch.float64)
    counts = torch.as_tensor(drawn).bincount(minlength=len(weight))
    assert counts[weight == 0].sum() == 0
    expected = weight[weight > 0] / weight.sum() * counts.sum()
    assert chisquare(counts[weight > 0], expected).pvalue > 1e-3


@pytest.mark.parametrize("name", FLOWS)
@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("seeds", [[7, 0, 32, 2], [32], []])
def test_blocks_follow_pyg_conventions(graph, name, directed, seeds):
    blocks = dataflow(name, graph, fanouts=[3, 4, 2], directed=directed)(seeds)
    assert len(blocks) == 3
    targets = seeds
    for block in reversed(blocks):
        assert block.size == (len(block.n_id), len(targets))
        assert block.n_id[: len(targets)].tolist() == targets
        assert len(block.n_id.unique()) == len(block.n_id)
        assert (block.edge_index[1] < len(targets)).all()
        edges = graph.edge_index[:, block.e_id]
        if not directed:
            edges = torch.where(block.reverse, edges.flip(0), edges)
        assert torch.equal(block.n_id[block.edge_index], edges)
        assert torch.equal(block.edge_type, graph.edge_type[block.e_id])
        targets = block.n_id.tolist()


@pytest.mark.parametrize("name", ["full", "relation"])
@pytest.mark.parametrize("directed", [True, False])
def test_full_flow_matches_networkx(graph, name, directed):
    reference = (nx.DiGraph if directed else nx.Graph)(graph.edge_index.flip(0).T.tolist())
    blocks = dataflow(name, graph, num_hops=2, directed=directed)([4, 9])
    for hops, block in zip([2, 1], blocks, strict=True):
        near = nx.multi_source_dijkstra_path_length(reference, {4, 9}, cutoff=hops)
        assert set(block.n_id.tolist()) == set(near)
        inside = torch.isin(graph.edge_index, block.n_id[: block.size[1]])
        expected = (inside[1] if directed else inside.any(0)).nonzero().flatten()
        assert torch.equal(block.e_id.unique(), expected)


def test_whole_flow_is_the_induced_subgraph(graph):
    seeds = torch.arange(15)
    for block in dataflow("whole", graph, num_hops=2)(seeds):
        assert block.size == (15, 15)
        assert sorted(block.e_id.tolist()) == (graph.edge_index < 15).all(0).nonzero().T.tolist()[0]


@pytest.mark.parametrize("name", ["sage", "layerwise"])
@pytest.mark.parametrize("fanout", [1, 3])
def test_sage_draws_by_edge_weight(name, fanout):
    weight = [1.0, 0.0, 2.0, 3.0, 10.0]
    data = weighted(*[(s, t, w) for t in range(5, 3005) for s, w in enumerate(weight)])
    (block,) = dataflow(name, data, fanouts=[fanout])(range(5, 3005))
    assert (block.edge_index[1].bincount() == fanout).all()
    assert_distributed(senders(block), weight)


def test_fast_draws_from_the_whole_graph_by_squared_weight():
    flow = dataflow("fast", weighted((0, 3, 1), (1, 3, 2), (1, 4, 1), (2, 4, 3)), fanouts=[1, 1])
    # Node 2 is no neighbour of the seed, so drawing it leaves the hop empty.
    drawn = [(senders(flow([3])[-1]).tolist() or [2])[0] for _ in range(600)]
    assert_distributed(drawn, [1, 5, 9])


def test_adapt_shares_one_pool_drawn_from_the_neighbours():
    data = weighted((0, 4, 1), (1, 4, 2), (1, 5, 3), (2, 5, 2), (3, 0, 9))
    flow = dataflow("adapt", data, fanouts=[1, 1])
    pools = [senders(flow([4, 5])[-1]).tolist() for _ in range(500)]
    assert {tuple(pool) for pool in pools} == {(0,), (1, 1), (2,)}
    assert_distributed([pool[0] for pool in pools], [1, 5, 2, 0])


def test_layerwise_draws_a_pool_per_seed():
    # Each seed t has the neighbours t+1 and t+2, whose own neighbours are 0, 1 and 2.
    seeds = range(3, 6003, 3)
    pattern = [(1, 1, 1), (2, 1, 2), (0, 2, 3)]
    edges = [(s, t + offset, w) for t in seeds for s, offset, w in pattern]
    data = weighted(*edges, *[(t + offset, t, 1) for t in seeds for offset in (1, 2)])
    outer, _ = dataflow("layerwise", data, fanouts=[2, 1])(seeds)
    source, target = outer.n_id[outer.edge_index]
    assert torch.equal((target // 3).sort().values, torch.arange(1, 2001))
    assert_distributed(torch.where(source < 3, source, 2 + source % 3), [3, 1, 2, 1, 1])


@pytest.mark.parametrize("name", ["fast", "adapt"])
def test_last_hop_takes_all_neighbours(graph, name):
    outer, _ = dataflow(name, graph, fanouts=[3, 1])([0, 5, 6])
    expected = torch.isin(graph.edge_index[1], outer.n_id[: outer.size[1]]).nonzero().flatten()
    assert torch.equal(outer.e_id.sort().values, expected)


@pytest.mark.parametrize("name", SAMPLERS)
def test_weighted_sums_are_unbiased(graph, name):
    x = torch.rand(33) + 1
    dense = torch.zeros(33, 33).index_put_(tuple(graph.edge_index), graph.edge_weight, True)
    flow, seeds = dataflow(name, graph, fanouts=[3, 6, 1], seed=1), torch.arange(8)
    estimates = []
    for _ in range(300):
        _, middle, inner = flow(seeds)
        h, sums = x[middle.n_id], []
        for block in (middle, inner):
            source, target = block.edge_index
            h = torch.zeros(block.size[1]).index_add(0, target, block.edge_weight * h[source])
            sums.append(h[:8])
        estimates.append(torch.cat(sums))
    estimates = torch.stack(estimates)
    exact = torch.cat([(x @ dense)[seeds], (x @ dense @ dense)[seeds]])
    assert estimates.std(0).max() > 0
    assert ((estimates.mean(0) - exact).abs() <= 4 * estimates.std(0) / 300**0.5 + 1e-4).all()


@pytest.mark.parametrize("name", FLOWS)
def test_metapath_and_self_loops(graph, name):
    flow = dataflow(name, graph, [9, 9], metapath=[[0], [1, 2]], self_loops=True)
    outer, inner = flow(torch.arange(20))
    for block, types in [(inner, {0, 3}), (outer, {1, 2, 3})]:
        assert set(block.edge_type.tolist()) == types
        added = block.e_id == -1
        assert torch.equal(block.edge_index[:, added], torch.arange(block.size[1]).expand(2, -1))
        assert (block.edge_weight[added] == 1).all()


def test_seeds_may_repeat_or_be_a_mask(graph):
    flow = dataflow("full", graph, num_hops=1)
    (block,) = flow([5, 3, 5])
    assert block.n_id[block.seed_index].tolist() == [5, 3, 5]
    (block,) = flow(torch.arange(33) % 16 == 1)
    assert block.n_id[: block.size[1]].tolist() == [1, 17]


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_seed_repeats_the_draws(graph, name):
    def draws(seed):
        flow = pickle.loads(pickle.dumps(dataflow(name, graph, fanouts=[3, 3], seed=seed)))
        return [flow(range(20))[-1].e_id.tolist() for _ in range(2)]

    assert draws(0) == draws(0) != draws(1)
    assert draws(0)[0] != draws(0)[1]


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("seed", [None, 0])
def test_workers_and_epochs_draw_differently_but_repeatably(graph, seed):
    multiprocessing.set_forkserver_preload(["torch_stden.loader"])  # or each worker imports it

    def two_epochs():
        torch.manual_seed(0)
        flow = dataflow("sage", graph, fanouts=[2], seed=seed)
        loader = DataLoader([*range(30)] * 2, batch_size=30, collate_fn=flow, num_workers=2)
        return [tuple(blocks[0].e_id.tolist()) for _ in range(2) for blocks in loader]

    draws = two_epochs()
    assert len(set(draws)) == 4
    assert draws == two_epochs()


def test_a_pickled_or_moved_block_keeps_its_degrees_but_not_the_graph():
    chain = [(node, node + 1, 2) for node in range(5000)]
    (block,) = dataflow("full", weighted(*chain), num_hops=1)([1])
    assert len(pickle.dumps(block)) < 10_000
    for same in (pickle.loads(pickle.dumps(block)), block.to("cpu").to("cpu")):
        assert same.degree.incoming.tolist() == [2, 0]
    moved = block.to("meta")
    assert moved.edge_index.is_meta and moved.degree.total.is_meta and block.n_id.is_cpu


def test_custom_flow_overrides_one_method():
    class Heavy(DataFlow):
        def neighbors(self, frontier):
            found = frontier.neighbors()
            return found.select(found.weight > 1)

    outer, inner = Heavy(weighted((1, 0, 2), (2, 0, 1), (3, 1, 2), (4, 2, 2)), num_hops=2)([0])
    assert inner.n_id.tolist() == [0, 1]
    assert outer.n_id.tolist() == [0, 1, 3]


@pytest.mark.parametrize(
    ("name", "options", "seeds", "message"),
    [
        ("walk", {"num_hops": 1}, [0], "Choose one of"),
        ("sage", {}, [0], "at least one hop"),
        ("sage", {"fanouts": [2], "num_hops": 2}, [0], "must agree"),
        ("sage", {"fanouts": [0]}, [0], "positive"),
        ("relation", {"num_hops": 1}, [0], "edge_type"),
        ("full", {"metapath": [[0]]}, [0], "edge_type"),
        *[("full", {"num_hops": 1}, s, "from 0 to 1") for s in ([2], [-1], [0.5], [[0]], [True])],
    ],
)
def test_bad_input_is_named(name, options, seeds, message):
    with pytest.raises(InputError, match=message):
        dataflow(name, weighted((0, 1, 1)), **options)(seeds)


def test_negative_weights_are_refused():
    with pytest.raises(InputError, match="edge_weight"):
        dataflow("sage", weighted((0, 1, -1)), fanouts=[1])


@pytest.mark.parametrize("name", FLOWS)
@pytest.mark.parametrize("edges", [[[], []], [[0, 1], [1, 0]]])
def test_graphs_without_edges_or_weight_and_other_tensor_types(name, edges):
    edge_index = EdgeIndex(torch.tensor(edges, dtype=torch.int32))
    zero = torch.zeros(len(edges[0]), dtype=torch.long)
    data = Data(edge_index=edge_index, edge_weight=zero, edge_type=zero, num_nodes=2)
    for block in dataflow(name, data, fanouts=[2, 2, 2])(torch.tensor([1, 0], dtype=torch.int32)):
        assert block.n_id.tolist() == [1, 0]
        assert block.edge_index.dtype == torch.long
        assert (block.edge_weight == 0).all()
