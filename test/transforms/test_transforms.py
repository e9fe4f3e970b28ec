import pickle

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Data, InMemoryDataset
from torch_geometric.data.datapipes import DatasetAdapter
from torch_geometric.loader import DataLoader
from torch_geometric.nn import SimpleConv
from torch_geometric.transforms import Compose

from torch_stden.nn import STDEN
from torch_stden.transforms import GraphGradient, RandomWalkSupports, SensorsToEdges
from torch_stden.utils import InputError

BOTH = Compose([GraphGradient(), RandomWalkSupports()])


class Trips(Data):
    def __inc__(self, key, value, *args, **kwargs):
        return 100 if key == "trip" else super().__inc__(key, value, *args, **kwargs)


class Graphs(InMemoryDataset):
    processed_file_names = ("graphs.pt",)

    def __init__(self, root, graphs, **transforms):
        self.graphs = graphs
        super().__init__(root, log=False, **transforms)
        self.load(self.processed_paths[0])

    def process(self):
        prepare = self.pre_transform or (lambda data: data)
        self.save([prepare(data) for data in self.graphs], self.processed_paths[0])


@pytest.mark.filterwarnings("ignore:Weights only load failed")
@pytest.mark.parametrize("cls", [Data, Trips])
@pytest.mark.parametrize("when", ["transform", "pre_transform"])
def test_operators_of_a_batch_equal_dense_ones(when, cls, tmp_path, awkward_graph, dense):
    graphs = [
        cls(edge_index=index, edge_weight=weight, num_nodes=nodes)
        for index, weight, nodes in (awkward_graph(0), awkward_graph(1, 12, 12), awkward_graph(2))
    ]
    (batch,) = DataLoader(Graphs(str(tmp_path), graphs, **{when: BOTH}), batch_size=3)
    expected = dense(batch.edge_index, batch.edge_weight, batch.num_nodes)
    node, edge = batch.grad_edge_index
    gradient = torch.zeros_like(expected.gradient)
    gradient.index_put_((edge, node), batch.grad_edge_weight.double(), accumulate=True)
    assert_close(gradient, expected.gradient)
    eye = torch.eye(batch.num_nodes).double()
    assert_close(SimpleConv()(eye, batch.fwd_edge_index, batch.fwd_edge_weight), expected.forward)
    assert_close(SimpleConv()(eye, batch.bwd_edge_index, batch.bwd_edge_weight), expected.backward)
    assert "grad_edge_index" not in graphs[0]
    assert type(graphs[0]) is cls


def test_a_users_subclass_survives(awkward_graph):
    data = Trips(edge_index=awkward_graph()[0], num_nodes=9, trip=torch.tensor([1]))
    data = pickle.loads(pickle.dumps(BOTH(BOTH(data))))
    (batch,) = DataLoader([data, data], batch_size=2)
    assert isinstance(data, Trips)
    assert batch.trip.tolist() == [1, 101]
    assert batch[1].grad_edge_index.equal(data.grad_edge_index)


def test_functional_names_and_repr():
    data = Data(x=torch.ones(2, 3), edge_index=torch.tensor([[0], [1]]))
    pipe = DatasetAdapter([data]).stden_sensors_to_edges()
    (out,) = pipe.stden_graph_gradient().stden_random_walk_supports()
    assert out.grad_edge_weight.tolist() == [1, -1] * 3
    assert out.fwd_edge_weight.tolist() == [1] * 3
    for cls in (GraphGradient, RandomWalkSupports, SensorsToEdges):
        assert repr(cls()) == f"{cls.__name__}()"


def test_sensors_become_edges():
    x, y = torch.randn(2, 3, 12)
    links = torch.tensor([[0, 1], [1, 2]])
    data = SensorsToEdges()(Data(x=x, y=y, edge_index=links, edge_weight=torch.tensor([2.0, 3])))
    assert data.edge_index.tolist() == [[0, 1, 2, 3, 4], [3, 4, 5, 1, 2]]
    assert data.edge_weight.tolist() == [1, 1, 1, 2, 3]
    assert_close((data.edge_flow[:3, :, 0], data.edge_target[:3, :, 0]), (x, y))
    assert data.edge_flow[3:].isnan().all()
    model = STDEN(num_edges=3).eval()
    (batch,) = DataLoader([data, data], batch_size=2)
    assert_close(model(batch)[5:], model(data))
    with pytest.raises(InputError, match="a row per sensor"):
        SensorsToEdges()(Data(x=x.T, edge_index=links, num_nodes=3))


@pytest.mark.parametrize("transform", [GraphGradient(), RandomWalkSupports()])
def test_a_bad_graph_is_named(transform):
    with pytest.raises(InputError, match="'edge_index'"):
        transform(Data(edge_index=torch.tensor([[0], [5]]), num_nodes=2))


def test_a_pyg_temporal_snapshot():
    links, weight = torch.tensor([[0, 1], [1, 2]]), torch.tensor([2.0, 3])
    snapshot = Data(x=torch.randn(3, 4), y=torch.randn(3), edge_index=links, edge_attr=weight)
    data = SensorsToEdges()(snapshot)
    assert data.edge_target[:3, 0, 0].equal(snapshot.y)
    assert STDEN(history=4, horizon=1)(data).shape == data.edge_target.shape == (5, 1, 1)
    assert SensorsToEdges(weight="edge_attr")(snapshot).edge_weight.tolist() == [1, 1, 1, 2, 3]
