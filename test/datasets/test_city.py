import networkx as nx
import numpy as np
import pandas as pd
import pytest

from torch_stden.data import Network
from torch_stden.datasets.city import simulate_city, simulate_flows
from torch_stden.datasets.city_incidents import Incidents
from torch_stden.datasets.city_routes import LONGEST_TRIP, MEDIAN_LINK, _quickest_trees, plan_routes
from torch_stden.ops.hodge import gradient_share
from torch_stden.utils import InputError


@pytest.fixture(scope="module")
def city():
    return simulate_city()


@pytest.fixture(scope="module")
def counts(city):
    return pd.DataFrame(city.flow[:, :, 0], index=city.time)


def one_way_road(links):
    return np.stack([np.arange(links), np.arange(links) + 1])


def test_streets_are_two_way_and_connected(city):
    graph = nx.DiGraph(city.network.edge_index.T.tolist())
    assert nx.is_strongly_connected(graph)
    assert nx.reciprocity(graph) == 1
    assert city.network.pos.shape == (36, 2)
    assert city.options == {"simulated": True}


def test_counts_are_whole_numbers_with_gaps(city, counts):
    assert counts.shape == (21 * 288, city.network.num_edges)
    values = counts.to_numpy()[counts.notna()]
    assert (values == values.round()).all()
    assert values.min() == 0
    assert 0.005 < counts.isna().mean(axis=None) < 0.03
    assert (counts.isna().rolling(12).sum() == 12).any(axis=None)


def test_rush_hours_come_on_workdays_only(counts):
    total = counts.mean(axis=1)
    hourly = total.groupby([total.index.day_of_week < 5, total.index.hour]).mean()
    workday, weekend = hourly[True], hourly[False]
    assert min(workday[8], workday[17]) > 1.2 * workday[11] > 5 * workday[3]
    assert weekend[8] < 0.7 * weekend[13]


def test_deviations_from_the_usual_day_last_for_hours(counts):
    noon = counts.between_time("10:00", "15:00")
    noon = noon[noon.index.day_of_week < 5].mean(axis=1)
    deviation = noon - noon.groupby(noon.index.time).transform("mean")
    assert deviation.corr(deviation.shift(freq="1h")) > 0.5


def test_flows_are_not_a_potential_field(city):
    assert gradient_share(city.flow[:, :, 0], city.network.edge_index) < 0.2


def test_the_seed_decides_everything():
    first, again, other = (simulate_city(3, 2, seed).flow for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other, equal_nan=True)


def test_trips_take_the_quickest_paths():
    rng = np.random.default_rng(0)
    edges = rng.integers(15, size=(2, 70))  # with parallel edges and self-loops
    cost, residents = rng.uniform(0.1, 1, 70), rng.uniform(1, 2, 15)
    graph = nx.MultiDiGraph()
    for number, (source, target) in enumerate(edges.T.tolist()):
        graph.add_edge(source, target, number, weight=cost[number])
    distance, paths = nx.multi_source_dijkstra(graph, {2, 9})
    expected = np.zeros(70)
    for node, path in paths.items():
        for source, target in nx.utils.pairwise(path):
            expected[min(graph[source][target], key=cost.__getitem__)] += residents[node]

    edge, root, time, load = _quickest_trees(edges, cost, np.array([2, 9]), residents)

    np.testing.assert_allclose(np.bincount(edge, load, 70), expected)
    np.testing.assert_allclose(time, [distance[node] for node in edges[0, edge]])
    assert root.tolist() == [paths[node][0] for node in edges[0, edge]]


@pytest.mark.parametrize("leaving", [True, False])
def test_a_burst_of_trips_travels_down_the_road(leaving):
    routes = plan_routes(Network(one_way_road(12)), np.random.default_rng(0))
    stream_loads = routes.usage.sum(axis=0).reshape(-1, len(routes.leaving)).sum(axis=0)
    demand = np.zeros((41 + 2 * LONGEST_TRIP, len(routes.leaving)))
    demand[20 + LONGEST_TRIP, np.argmax(stream_loads * (routes.leaving == leaving))] = 1

    flow = routes.flows(demand)

    passed_at = flow.argmax(axis=0)[flow.any(axis=0)] - 20
    assert (np.diff(passed_at) >= 0).all()
    assert (passed_at >= 0).all() if leaving else (passed_at <= 0).all()
    assert np.ptp(passed_at) == pytest.approx(MEDIAN_LINK * (len(passed_at) - 1), abs=1.5)


def test_an_incident_spreads_both_ways_and_loses_no_vehicle():
    road = one_way_road(13)
    flow = np.full((100, 26), 50.0)
    incidents = Incidents(np.concatenate([road, road[::-1]], axis=1), np.ones(26))

    incidents.strike(flow, edge=6, start=10, steps=6, passing=0.2)

    np.testing.assert_allclose(flow[10:16, 6], 10)
    np.testing.assert_allclose(flow[16:28, 6], 70)  # 240 queued vehicles leave, 20 a step
    assert (flow[:, 4:9] < 50).argmax(axis=0).tolist() == [14, 12, 10, 11, 12]
    np.testing.assert_allclose(flow.sum(axis=0), 5000)
    assert (flow[:, 13:] == 50).all()  # the other side of the road


@pytest.mark.parametrize("edges", [[[0], [0]], [[0, 0, 1, 3], [1, 1, 1, 4]]])
def test_any_graph_gets_traffic_on_every_edge(edges):
    nodes = np.max(edges) + 1
    dataset = simulate_flows(Network(edges, pos=np.full((nodes, 2), np.nan)), days=2)
    assert (np.nanmean(dataset.flow, axis=0) > 0).all()


def test_memory_mapped_in_chunks_is_the_same(city, tmp_path, monkeypatch):
    expected = simulate_flows(city.network, days=2).flow
    monkeypatch.setattr("torch_stden.datasets.city.CHUNK_VALUES", 5000)
    path = tmp_path / "flow.npy"

    assert isinstance(simulate_flows(city.network, days=2, out=path).flow, np.memmap)

    np.testing.assert_array_equal(np.load(path), expected[:, :, 0])
    with pytest.raises(InputError, match="already exists"):
        simulate_flows(city.network, out=path)


@pytest.mark.parametrize(("options", "message"), [({"size": 1}, "size"), ({"days": 0}, "one day")])
def test_bad_sizes(options, message):
    with pytest.raises(InputError, match=message):
        simulate_city(**options)
