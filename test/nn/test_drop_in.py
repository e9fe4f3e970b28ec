"""What PyG asks of its own convolutions."""

import copy
import io
import pickle

import pytest
import torch
from torch.testing import assert_close
from torch_geometric import EdgeIndex
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.nn import MessagePassing, Sequential, to_hetero

from torch_stden.nn import DiffusionConv, ODEFunc
from torch_stden.utils import InputError

LAYERS = {
    "widening": lambda size=3, **options: DiffusionConv(size, 5, **options),
    "narrowing": lambda size=3, **options: DiffusionConv(size, 2, **options),
    "field": lambda size=3, **options: ODEFunc(size, gen_dim=4, **options),
    "continuity": lambda size=3, **options: ODEFunc(size, filter_type="continuity", **options),
}


@pytest.fixture(params=LAYERS)
def make(request):
    return LAYERS[request.param]


@pytest.fixture
def inputs(awkward_graph):
    edge_index, weight, nodes = awkward_graph()
    return torch.randn(nodes, 3), edge_index, weight.float()


def test_repr():
    assert repr(DiffusionConv(3, 5, K=1)) == "DiffusionConv(3, 5, K=1)"
    assert repr(ODEFunc(3)) == "ODEFunc(3, filter_type='default')"


@pytest.mark.filterwarnings("ignore:Sparse")
def test_graph_forms_agree(make):
    layer, x, weight = make(), torch.randn(4, 3), torch.rand(5)
    edge_index = torch.tensor([[0, 2, 1, 0, 2], [1, 2, 0, 3, 1]])
    expected = layer(x, edge_index, weight)
    assert isinstance(layer, MessagePassing)
    assert_close(layer(x, EdgeIndex(edge_index, sparse_size=(4, 4)), weight), expected)
    assert_close(layer(x, edge_index.int(), weight), expected)
    adj_t = torch.sparse_coo_tensor(edge_index.flip(0), weight, (4, 4))
    for matrix in (adj_t, adj_t.to_sparse_csr(), adj_t.to_sparse_csc()):
        assert_close(layer(x, matrix), expected)
    with pytest.raises(InputError, match="adjacency"):
        layer(x[:3], adj_t)


def test_lazy_sizes(make, inputs):
    layer, loaded = copy.deepcopy(make(-1)), make(-1)
    loaded.load_state_dict(layer.state_dict())
    expected = layer(*inputs)
    loaded.load_state_dict(layer.state_dict())
    assert_close(loaded(*inputs), expected)
    make().load_state_dict(layer.state_dict())


def test_operators_are_never_stale(make, inputs, device):
    x, edge_index, weight = (value.to(device) for value in inputs)
    layer = make().to(device)
    fresh = make(cached=False).to(device)
    fresh.load_state_dict(layer.state_dict())
    edits = [lambda: edge_index[0].fill_(2), lambda: weight[:8].mul_(5), lambda: weight[3].zero_()]
    if device.type == "cpu":
        edits.append(lambda: edge_index.numpy()[1, :4].fill(7))  # unseen by torch's version count
    for edit in edits:
        layer(x, edge_index, weight)
        edit()
        assert_close(layer(x, edge_index, weight), fresh(x, edge_index, weight))
    for other in (torch.cat([x, x]), x.double(), x.cpu()):
        graph = edge_index.to(other.device)
        assert_close(
            layer.to(other)(other, graph), fresh.to(other)(other, graph), rtol=0, atol=1e-6
        )


@pytest.mark.parametrize("cached", [True, False])
def test_operators_are_built_once_if_cached(make, inputs, cached):
    layer, (x, edge_index, weight) = make(cached=cached), inputs
    first = layer.supports(x, edge_index, weight)
    assert (layer.supports(x, edge_index.clone(), weight.clone()) is first) == cached


def test_training_after_inference_mode(make, inputs):
    layer = make()
    with torch.inference_mode():
        layer(*inputs)
    layer(*inputs).square().sum().backward()
    assert all(parameter.grad.any() for parameter in layer.parameters())


def test_gradients_reach_the_weights(make, inputs):
    layer, (x, edge_index, weight) = make().double(), inputs
    leaves = x.double().requires_grad_(), weight.double().requires_grad_()
    assert torch.autograd.gradcheck(lambda x, w: layer(x, edge_index, w), leaves, fast_mode=True)
    fixed = lambda x: layer(x, edge_index, weight.double())  # noqa: E731
    assert torch.autograd.gradgradcheck(fixed, leaves[:1], fast_mode=True)


def test_bfloat16(make, inputs, device):
    layer, (x, edge_index, weight) = make().to(device), (value.to(device) for value in inputs)
    expected = layer(x, edge_index, weight)
    with torch.autocast(device.type, torch.bfloat16):
        mixed = layer(x, edge_index, weight)
    mixed.sum().backward()
    pure = layer.bfloat16()(x.bfloat16(), edge_index, weight.bfloat16())
    assert pure.dtype == torch.bfloat16
    for out in (mixed, pure):
        assert_close(out.float(), expected, atol=0.06, rtol=0.05)


@pytest.mark.parametrize("nodes", [0, 3])
def test_graph_without_edges(make, nodes):
    layer, x = make(), torch.randn(nodes, 3, requires_grad=True)
    out = layer(x, torch.empty(2, 0, dtype=torch.long))
    out.sum().backward()
    with_another_component = layer(torch.cat([x, torch.ones(1, 3)]), torch.full((2, 1), nodes))
    assert_close(out, with_another_component[:nodes])


def test_copies(make, inputs):
    layer, restored, file = make(), make(), io.BytesIO()
    expected = layer(*inputs)
    torch.save(layer.state_dict(), file)
    restored.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    for other in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)), restored):
        assert_close(other(*inputs), expected)


def test_sequential_and_explainer(make, inputs):
    layer, (x, edge_index, _) = make(), inputs
    model = Sequential("x, edge_index", [(layer, "x, edge_index -> x"), torch.nn.Tanh()])
    assert_close(model(x, edge_index), layer(x, edge_index).tanh())
    config = {"mode": "regression", "task_level": "node", "return_type": "raw"}
    explainer = Explainer(model, GNNExplainer(3), "model", config, edge_mask_type="object")
    mask = explainer(x, edge_index, index=0).edge_mask
    same_component = edge_index[0] < 4
    assert mask[same_component].any()
    assert not mask[~same_component].any()


def test_to_hetero(inputs):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = DiffusionConv(-1, 2)

        def forward(self, x, edge_index):
            return self.conv(x, edge_index)

    x, edge_index, _ = inputs
    edges = {("v", "road", "v"): edge_index[:, :9], ("v", "rail", "v"): edge_index[:, 9:]}
    model = to_hetero(Model(), (["v"], list(edges)))
    out = model({"v": x}, edges)["v"]
    assert_close(out, sum(model.conv["__".join(key)](x, index) for key, index in edges.items()))


def test_compiles_without_graph_breaks(make, inputs):
    torch.compiler.reset()
    layer = make()
    results = []
    for run in (layer, torch.compile(layer, fullgraph=True, backend="aot_eager")):
        out = run(*inputs)
        results.append((out, *torch.autograd.grad(out.square().sum(), layer.parameters())))
    assert_close(*results)


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (0, torch.zeros(9, 4), r"'x' must have shape \[..., num_nodes, 3\]"),
        (0, (torch.zeros(9, 3), torch.zeros(9, 3)), "bipartite"),
        (1, torch.zeros(16, 2, dtype=torch.long), r"'edge_index' .* \[2, num_edges\]"),
        (1, torch.full((2, 16), 9), r"'edge_index' .* \[0, 9\)"),
        (1, torch.full((2, 16), -1), r"'edge_index' .* \[0, 9\)"),
        (2, torch.ones(15), r"'edge_weight' must have shape \[16\]"),
        (2, -torch.ones(16), "'edge_weight' .* not negative"),
        (2, torch.full((16,), torch.inf), "'edge_weight' must be finite"),
    ],
)
def test_bad_input_is_named(make, inputs, position, value, message):
    arguments = list(inputs)
    arguments[position] = value
    with pytest.raises(InputError, match=message):
        make()(*arguments)
