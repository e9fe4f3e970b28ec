"""What ``MessagePassing`` promises to subclasses, options and hooks."""

import copy

import pytest
import torch
import torch_geometric.typing
from torch.testing import assert_close
from torch_geometric.nn import MessagePassing, SimpleConv

from torch_stden.nn import DiffusionConv, ODEFunc
from torch_stden.nn.conv.diffusion_layer import DiffusionLayer
from torch_stden.utils import random_walk_weights

ARGUMENTS = {DiffusionConv: (4, 2), ODEFunc: (4, 3)}


@pytest.fixture(params=ARGUMENTS)
def cls(request):
    return request.param


@pytest.fixture
def inputs(awkward_graph):
    edge_index, weight, nodes = awkward_graph()
    return torch.randn(2, nodes, 4), edge_index, weight.float()


def by_formula(layer, x, edge_index, weight, hop):
    """The layer's definition, around any ``hop(x, edge_index, weight)``."""
    walks = list(
        zip(
            (edge_index, edge_index.flip(0)),
            random_walk_weights(edge_index, weight, 9),
            strict=True,
        )
    )

    def conv(lin, x):
        terms = [x]
        for walk in walks:
            terms += [once := hop(x, *walk), 2 * hop(once, *walk) - x]
        return lin.bias + sum(term @ w.T for term, w in zip(terms, lin.weight, strict=True))

    if isinstance(layer, DiffusionConv):
        return conv(layer.lin, x)
    return -conv(layer.gate, x).sigmoid() * conv(layer.out, conv(layer.hidden[0], x).tanh()).tanh()


def assert_follows_formula(layer, inputs, hop):
    leaves = [inputs[0].requires_grad_(), *layer.parameters()]
    outputs = layer(*inputs), by_formula(layer, *inputs, hop)
    assert_close(*[(out, *torch.autograd.grad(out.cos().sum(), leaves)) for out in outputs])


def test_a_default_pass_propagates_without_single_messages(cls, inputs, monkeypatch):
    layer, calls = cls(*ARGUMENTS[cls]), []
    original = cls.propagate
    monkeypatch.setattr(cls, "propagate", lambda *a, **k: calls.append(1) or original(*a, **k))
    monkeypatch.setattr(DiffusionLayer, "message", None)
    assert_follows_formula(layer, inputs, SimpleConv())
    assert len(calls) == (4 if cls is DiffusionConv else 8)


def test_every_hop_is_a_fused_propagate(cls, inputs):
    layer, hops, fused = cls(*ARGUMENTS[cls]), [], []
    layer.register_propagate_forward_hook(lambda _, given, out: hops.append((given, out)))
    layer.register_message_and_aggregate_forward_hook(lambda *_: fused.append(1))
    assert_close(layer(*inputs), by_formula(layer, *inputs, SimpleConv()))
    assert len(hops) == len(fused) == (4 if cls is DiffusionConv else 8)
    for (edge_index, _, given), out in hops:
        assert_close(out, SimpleConv()(given["x"], edge_index.as_tensor(), given["edge_weight"]))


def test_a_hook_can_change_the_weights(cls, inputs):
    def halve(_, given):
        return *given[:2], {**given[2], "edge_weight": given[2]["edge_weight"] / 2}

    layer = cls(*ARGUMENTS[cls])
    layer.register_propagate_forward_pre_hook(halve)
    assert_follows_formula(layer, inputs, lambda *walk: SimpleConv()(*walk) / 2)


@pytest.mark.parametrize("kind", ["message_forward", "aggregate_forward"])
@pytest.mark.parametrize("when", ["hook", "pre_hook"])
def test_hooks_on_messages_run_until_removed(cls, inputs, kind, when):
    layer, seen = cls(*ARGUMENTS[cls]), []
    expected = layer(*inputs)
    layer.register_message_and_aggregate_forward_hook(lambda *_: seen.append("fused"))
    handle = getattr(layer, f"register_{kind}_{when}")(lambda *_: seen.append("single"))
    assert_close(copy.deepcopy(layer)(*inputs), expected)
    assert set(seen) == {"single"}
    handle.remove()
    layer(*inputs)
    assert seen[-1] == "fused"


@pytest.mark.parametrize(
    "method", ["message", "aggregate", "update", "message_and_aggregate", "propagate"]
)
def test_an_overridden_method_is_honoured(cls, inputs, method):
    class Overrides:
        def message(self, x_j, edge_weight):
            return edge_weight.view(-1, 1) * x_j.tanh()

        def aggregate(self, inputs, index, dim_size):
            return cls.aggregate(self, inputs, index, dim_size=dim_size).tanh()

        def propagate(self, edge_index, **given):
            return MessagePassing.propagate(self, edge_index, **given).tanh()

        def update(self, inputs):
            return inputs.tanh()

        def message_and_aggregate(self, edge_index, x, edge_weight):
            return cls.message_and_aggregate(self, edge_index, x, edge_weight).tanh()

    def hop(x, *walk):
        return (
            SimpleConv()(x.tanh(), *walk) if method == "message" else SimpleConv()(x, *walk).tanh()
        )

    layer = type(f"{cls.__name__}_{method}", (cls,), {method: getattr(Overrides, method)})
    layer = layer(*ARGUMENTS[cls])
    assert_follows_formula(layer, inputs, hop)


def test_other_aggregations(cls, inputs):
    fresh = type(f"Fresh{cls.__name__}", (cls,), {})  # whose first layer does not sum
    for aggr in ("std", "max", "mean", "add"):
        layer = fresh(*ARGUMENTS[cls], aggr=aggr)
        assert_close(layer(*inputs), by_formula(layer, *inputs, SimpleConv(aggr)))


def test_the_other_flow_reverses_the_edges(cls, inputs):
    layer, (x, edge_index, weight) = cls(*ARGUMENTS[cls], flow="target_to_source"), inputs
    expected = by_formula(layer, x, edge_index.flip(0), weight, SimpleConv())
    assert_close(layer(*inputs), expected)


def test_torch_func(cls, inputs):
    layer, (x, edge_index, weight) = cls(*ARGUMENTS[cls]), inputs
    parameters, weights = dict(layer.named_parameters()), torch.stack([weight, weight.flip(0)])

    def loss(parameters, x, weight):
        return torch.func.functional_call(layer, parameters, (x, edge_index, weight)).cos().sum()

    each = torch.func.vmap(torch.func.grad(loss, (0, 1, 2)), (None, 0, 0))(parameters, x, weights)
    leaves = x[1].requires_grad_(), weights[1].requires_grad_()
    expected = torch.autograd.grad(loss(parameters, *leaves), [*parameters.values(), *leaves])
    assert_close([grad[1] for grad in (*each[0].values(), *each[1:])], expected)


@pytest.mark.skipif(not torch_geometric.typing.WITH_TORCH_SCATTER, reason="needs torch-scatter")
def test_single_messages_are_summed_by_torch_scatter(cls, inputs, monkeypatch):
    import torch_scatter

    calls, original = [], torch_scatter.scatter
    monkeypatch.setattr(
        torch_scatter, "scatter", lambda *a, **k: calls.append(1) or original(*a, **k)
    )
    layer = cls(*ARGUMENTS[cls])
    expected = layer(*inputs)
    assert not calls
    layer.fuse = False
    assert_close(layer(*inputs), expected)
    assert calls
