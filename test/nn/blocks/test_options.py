import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Data

from torch_stden.loader import dataflow
from torch_stden.nn import BlockGNN, DiffusionConv
from torch_stden.utils import InputError


@pytest.fixture
def graph():
    return Data(x=torch.randn(30, 3), edge_index=torch.randint(30, (2, 60)))


@pytest.mark.parametrize("name", ["gcn", "sage", "gat"])
def test_dropout_acts_between_layers_in_training(name, graph):
    blocks = dataflow("full", graph, num_hops=2)(torch.arange(5))
    gnn, plain = BlockGNN(name, [3, 8, 2], dropout=1), BlockGNN(name, [3, 8, 2])
    plain.load_state_dict(gnn.state_dict())
    assert_close(gnn(graph.x, blocks), gnn(-graph.x, blocks))
    assert_close(gnn.eval()(graph.x, blocks), plain(graph.x, blocks))
    assert getattr(gnn.layers[0].conv, "dropout", None) == (1 if name == "gat" else None)


def test_the_other_flow_is_right_or_refused(graph):
    with pytest.raises(InputError, match="reversed graph"):
        BlockGNN("sage", [3, 2], flow="target_to_source")
    gnn, seeds = BlockGNN(DiffusionConv, [3, 2], flow="target_to_source"), torch.arange(5)
    blocks = dataflow("full", graph, num_hops=2, directed=False)(seeds)
    assert_close(gnn(graph.x, blocks), gnn.layers[0].conv(graph.x, graph.edge_index)[seeds])
