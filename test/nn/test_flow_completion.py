import pytest
import torch
from torch_geometric.data import Batch, Data

from torch_stden.errors import InputError
from torch_stden.nn.conv.flow_completion import FlowCompletion

NAN, INF = torch.nan, torch.inf
# Opposite and parallel edges, a self-loop, a second component and a node without edges.
EDGES = torch.tensor([[0, 1, 1, 2, 2, 3, 3, 0, 4, 5], [1, 0, 2, 3, 3, 0, 3, 2, 5, 6]])
NODES = 8


def draw(*shape, seed=0):
    return torch.rand(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def gradient():
    nodes = torch.eye(NODES, dtype=torch.float64)
    return nodes[EDGES[0]] - nodes[EDGES[1]]


def least_squares(prior, variance, leak):
    """Minimises the objective over the edges, with no potential."""
    precision = torch.diag(1 / variance) + gradient() @ torch.diag(1 / leak) @ gradient().T
    return torch.linalg.solve(precision, prior / variance)


def test_matches_the_dense_minimum_for_signed_flows_and_free_nodes():
    prior, variance, leak = draw(10, 3) - 0.5, draw(10, seed=1) + 0.1, draw(NODES, seed=2) + 0.1
    leak[4] = INF
    expected = torch.stack([least_squares(step, variance, leak) for step in prior.T], 1)
    torch.testing.assert_close(FlowCompletion()(prior, EDGES, variance, leak), expected)


def test_each_step_may_have_its_own_variance():
    prior, variance, leak = draw(2, 10, 3), draw(2, 10, 3, seed=1) + 0.1, draw(NODES, seed=2) + 0.1
    out = FlowCompletion(edge_dim=1)(prior, EDGES, variance, leak)
    for b, t in [(0, 0), (0, 2), (1, 1)]:
        expected = least_squares(prior[b, :, t], variance[b, :, t], leak)
        torch.testing.assert_close(out[b, :, t], expected)


def test_without_leak_it_is_the_pseudo_inverse():
    prior, variance = draw(10), draw(10, seed=1)
    variance[[2, 5, 7]] = 0  # fixed flows cut the graph, and leave its parts out of balance
    laplacian = gradient().T @ torch.diag(variance) @ gradient()
    potential = -torch.linalg.pinv(laplacian) @ gradient().T @ prior
    out = FlowCompletion(leak=0)(prior, EDGES, variance)
    torch.testing.assert_close(out, prior + variance * (gradient() @ potential))


def test_nan_is_filled_and_counts_are_kept():
    fork = torch.tensor([[0, 1, 1], [1, 2, 3]])
    flow = torch.tensor([[10, NAN], [7, 2], [NAN, -5]])
    out = FlowCompletion()(flow, fork, leak=torch.tensor([INF, 0, INF, INF]))
    torch.testing.assert_close(out, torch.tensor([[10.0, -3], [7, 2], [3, -5]]))


@pytest.mark.parametrize("shape", [(10,), (10, 2)])
def test_gradients(shape):
    inputs = draw(10, 2), draw(*shape, seed=1) + 0.1, draw(NODES, seed=2) + 0.1
    inputs = [tensor.requires_grad_() for tensor in inputs]
    free = torch.zeros(NODES).index_fill(0, torch.tensor(4), INF)

    def complete(prior, variance, leak):
        return FlowCompletion()(prior, EDGES, variance, leak + free)

    assert torch.autograd.gradcheck(complete, inputs)
    assert torch.autograd.gradgradcheck(complete, inputs, fast_mode=True)
    assert torch.autograd.gradcheck(lambda m, g: FlowCompletion(0)(m, EDGES, g), inputs[:2])


def test_graphs_in_a_batch_do_not_mix():
    graphs = [
        Data(edge_index=EDGES, edge_attr=draw(10, 2, seed=s), num_nodes=NODES) for s in (0, 1)
    ]
    layer, batch = FlowCompletion(0.5), Batch.from_data_list(graphs)
    alone = [layer(graph.edge_attr, EDGES, torch.ones(10)) for graph in graphs]
    out = layer(batch.edge_attr, batch.edge_index, torch.ones(20))
    torch.testing.assert_close(out, torch.cat(alone))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"flow": torch.ones(9)}, "10 edges"),
        ({"flow": torch.full((10,), INF)}, "not infinite"),
        ({"variance": torch.ones(10, 2)}, "shape"),
        ({"variance": -torch.ones(10)}, "not negative"),
        ({"leak": -1.0}, "not negative"),
        ({"leak": torch.ones(3)}, "node numbers"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        FlowCompletion()(**{"flow": torch.ones(10), "edge_index": EDGES, **arguments})
