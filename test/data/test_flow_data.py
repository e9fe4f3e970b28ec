import pytest
import torch
import torch_geometric.transforms as T
from torch.testing import assert_close
from torch_geometric.data import Batch

from torch_stden.data import FlowData, StaticBatch
from torch_stden.nn import STDEN
from torch_stden.transforms import GraphGradient, RandomWalkSupports
from torch_stden.utils import InputError

RING = [[2, 0, 1], [0, 1, 2]]
TWO_WAY = [[0, 1, 1, 2], [1, 0, 2, 1]]
PARALLEL = [[1, 0, 1, 0], [2, 1, 2, 2]]


def graph(edges, **more):
    flow = torch.randn(len(edges[0]), 12, 1)
    return FlowData(edge_index=torch.tensor(edges), edge_flow=flow, num_nodes=3, **more)


@pytest.fixture
def model():
    return STDEN().eval()


@pytest.mark.parametrize("transforms", [[], [GraphGradient(), RandomWalkSupports()]])
@pytest.mark.parametrize("operation", ["coalesce", "sort"])
def test_flows_move_with_their_edges(operation, transforms, model):
    data = T.Compose(transforms)(graph(RING, edge_weight=torch.rand(3), edge_name=list("abc")))
    moved = getattr(data, operation)()
    assert moved.edge_index.tolist() == [[0, 1, 2], [1, 2, 0]]
    assert moved.edge_name == list("bca")
    assert_close(model(moved), model(data)[[1, 2, 0]])


def test_parallel_edges_add_up():
    data = graph(PARALLEL, edge_weight=torch.arange(4.0), edge_embedding_id=torch.arange(4))
    data.edge_flow[0, 0] = torch.nan
    merged, flow = data.coalesce(), data.edge_flow
    expected = torch.stack([flow[1], flow[3], flow[0] + flow[2]])
    assert_close(merged.edge_flow, expected, equal_nan=True)
    assert merged.edge_weight.tolist() == [1, 3, 2]
    assert merged.edge_embedding_id.tolist() == [1, 3, 0]
    data.edge_observed = torch.tensor([True, True, False, True])
    assert data.coalesce().edge_observed.tolist() == [True, True, False]


def test_a_static_batch_of_observed_rows_moves_too(model):
    batch = StaticBatch(edge_index=torch.tensor(RING), num_nodes=4, timestamp=torch.arange(3))
    batch.edge_flow, batch.edge_observed = torch.randn(3, 2, 12, 1), torch.tensor([1, 0, 1]) > 0
    assert_close(model(batch.coalesce()), model(batch).flip(1))
    assert batch.coalesce().timestamp.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("edges", "operation"),
    [
        (RING, T.RemoveDuplicatedEdges()),
        (PARALLEL, T.RemoveDuplicatedEdges(["edge_flow", "edge_observed"], "max")),
        (TWO_WAY, T.ToUndirected()),
        (RING, T.ToUndirected()),
        (RING, T.AddSelfLoops()),
    ],
)
def test_edges_that_moved_alone_are_refused(edges, operation, model):
    data = operation(graph(edges))
    data.edge_flow = data.edge_flow / 2  # scaling does not hide it
    for given in (data, Batch.from_data_list([graph(edges), data])):
        with pytest.raises(InputError, match="after the flows were attached"):
            model(given)
    with pytest.raises(InputError, match="after the flows were attached"):
        data.coalesce()


def test_a_subgraph_is_accepted(model):
    data = graph(TWO_WAY)
    part = data.subgraph(torch.tensor([1, 2]))
    expected = model(data.edge_subgraph(torch.tensor([2, 3])))
    assert_close(model(Batch.from_data_list([part, part])), expected.repeat(2, 1, 1))


@pytest.mark.parametrize("order", [1, -1])
def test_fully_and_partly_counted_graphs_batch(order, hourly):
    full = hourly(2)
    part = full.replace(flow=full.flow[:, :2], observed=[0, 1])
    windows, model = [full[3], part[3]][::order], STDEN(**full.model_sizes).eval()
    assert_close(model(Batch.from_data_list(windows)), torch.cat([model(one) for one in windows]))
