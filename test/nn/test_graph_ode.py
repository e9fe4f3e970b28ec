import math

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import GATConv, GCNConv, RGCNConv
from torchdiffeq import odeint

from torch_stden.nn import DiffusionConv, GraphODE, ODEFunc, SolverError
from torch_stden.utils import GraphOperators, InputError, Supports

NO_EDGES = torch.empty(2, 0, dtype=torch.long)


class Growth(torch.nn.Module):
    def __init__(self, power=1):
        super().__init__()
        self.power = power

    def forward(self, x, edge_index):
        return x**self.power


@pytest.mark.parametrize(
    ("method", "order"), [("euler", 1), ("midpoint", 2), ("heun2", 2), ("heun3", 3), ("rk4", 4)]
)
def test_convergence_order(method, order):
    odes = [GraphODE(Growth(), method, step_size=size) for size in (1 / 16, 1 / 32)]
    coarse, fine = (math.e - ode(torch.ones(1, 1).double(), NO_EDGES).item() for ode in odes)
    assert math.log2(coarse / fine) == pytest.approx(order, abs=0.1)
    assert odes[0].nfe == 16 * order
    assert odes[0].seconds > 0


@pytest.mark.parametrize("method", ["dopri5", "dopri8", "bosh3", "rk4"])
def test_times_count_from_zero_in_any_order(method):
    t = torch.tensor([1.5, 0.25, 1.5, 0.5])
    out = GraphODE(Growth(), method, rtol=1e-6, atol=1e-6)(torch.ones(2, 1), NO_EDGES, t=t)
    assert_close(out, t.exp().view(4, 1, 1).expand(4, 2, 1), rtol=1e-3, atol=0)


@pytest.mark.parametrize("first_step", [None, 5.0])  # the long one is rejected, several times
@pytest.mark.parametrize("method", ["dopri5", "dopri8", "bosh3", "fehlberg2", "adaptive_heun"])
def test_adaptive_solves_equal_those_of_torchdiffeq_on_the_state(method, first_step):
    class Swirl(torch.nn.Linear):
        def forward(self, t, x):
            return 3 * (super().forward(x) + t).sin()

    func, x = Swirl(3, 3).double(), torch.randn(4, 3).double().requires_grad_()
    t, tolerance = torch.tensor([0, 0.01, 0.02, 1.5]).double(), {"rtol": 1e-3, "atol": 1e-4}
    ode = GraphODE(func, method, first_training_step=first_step, **tolerance)
    ours, calls = ode(x, NO_EDGES, t=t), []
    func.register_forward_hook(lambda *_: calls.append(1))
    options = {"first_step": first_step, "norm": lambda e: e.detach().square().mean().sqrt()}
    theirs = odeint(func, x, t, method=method, options=options, **tolerance)
    results = [(y, *torch.autograd.grad(y.cos().sum(), (x, func.weight))) for y in (ours, theirs)]
    # These two never evaluate a step's end, so their tolerance scales with a state near it.
    precision = 1e-2 if method in ("fehlberg2", "adaptive_heun") else 1e-8
    assert_close(*results, rtol=precision, atol=precision / 10)
    assert ode.nfe == len(calls)


@pytest.mark.parametrize("method", ["midpoint", "dopri5"])
def test_a_state_does_not_depend_on_the_other_times(method, awkward_graph):
    edge_index, _, nodes = awkward_graph()
    ode, x = GraphODE(ODEFunc(3), method), torch.randn(2, nodes, 3)
    assert_close(ode(x, edge_index, t=[0.3])[0], ode(x, edge_index, t=[0.1, 0.3, 0.9])[1])
    assert_close(ode(x, edge_index, t=[0.0])[0], x)


@pytest.mark.parametrize("method", ["midpoint", "dopri5"])
@pytest.mark.parametrize("make", [lambda: ODEFunc(2, gen_dim=3), lambda: GCNConv(2, 2)])
def test_adjoint_gradients_equal_direct_ones(method, make, awkward_graph):
    edge_index, weight, nodes = awkward_graph()
    func, x = make().double(), torch.randn(nodes, 2).double().requires_grad_()
    leaves = [x, weight.requires_grad_(), *func.parameters()]
    grads = []
    for adjoint in (False, True):
        ode = GraphODE(func, method, step_size=0.5, rtol=1e-8, atol=1e-8, adjoint=adjoint)
        grads.append(torch.autograd.grad(ode(x, edge_index, weight).square().sum(), leaves))
    assert_close(*grads, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("make", "kwargs"),
    [
        (lambda: GATConv(2, 2), {}),
        (lambda: GCNConv(2, 2, cached=True), {}),
        (lambda: DiffusionConv(2, 2), {}),
        (lambda: RGCNConv(2, 2, 2), {"edge_type": torch.arange(16) % 2}),
    ],
)
def test_any_convolution_takes_a_batch_as_large_as_the_graph(make, kwargs, awkward_graph):
    edge_index, _, nodes = awkward_graph()
    conv, x = make(), torch.randn(nodes, nodes, 2)
    expected = torch.stack([state + conv(state, edge_index, **kwargs) for state in x])
    assert_close(GraphODE(conv, "euler", step_size=1)(x, edge_index, **kwargs), expected)


def test_a_convolution_that_does_not_fit_is_refused(awkward_graph):
    edge_index, weight, nodes = awkward_graph()
    with pytest.raises(InputError, match="GATConv takes no 'edge_weight'"):
        GraphODE(GATConv(2, 2))(torch.randn(nodes, 2), edge_index, weight)
    with pytest.raises(InputError, match="keep the state's shape"):
        GraphODE(GCNConv(2, 1))(torch.randn(nodes, 2), edge_index)


@pytest.mark.parametrize(("method", "remedy"), [("dopri5", "'rtol'"), ("rk4", "'step_size'")])
def test_the_evaluation_limit_covers_the_whole_solve(method, remedy):
    ode = GraphODE(Growth(), method, max_nfe=30)
    with pytest.raises(SolverError, match=f"max_nfe=30 .* {remedy}"):
        ode(torch.ones(1, 1), NO_EDGES, t=torch.linspace(0, 5, 50))


@pytest.mark.parametrize("method", ["dopri5", "rk4"])
def test_a_blow_up_is_an_error(method):
    with pytest.raises(SolverError, match="not finite"):
        GraphODE(Growth(power=3), method)(torch.full((1, 1), 50.0), NO_EDGES)


def test_the_state_stays_float32_under_autocast(awkward_graph):
    edge_index, _, nodes = awkward_graph()
    ode, x = GraphODE(ODEFunc(3), "rk4"), torch.randn(nodes, 3).bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        out = ode(x, edge_index, t=[0.3, 1])
    assert_close(out, ode(x.float(), edge_index, t=[0.3, 1]), atol=0.03, rtol=0)


def test_the_function_is_called_as_a_module(awkward_graph):
    class Still(ODEFunc):
        def forward(self, x, edge_index, edge_weight=None):
            assert edge_index.shape == (2, 16)
            return torch.zeros_like(x)

    edge_index, weight, nodes = awkward_graph()
    ode, x, calls = GraphODE(Still(3), "rk4"), torch.randn(2, nodes, 3), []
    ode.func.register_forward_hook(lambda _, inputs, out: calls.append(inputs[0].shape))
    assert ode(x, edge_index, weight).equal(x)
    assert calls == [x.shape] * ode.nfe


@pytest.mark.parametrize(
    "forward",
    [
        lambda self, t, x: 2 * t * x,
        lambda self, t, x, edge_index: 2 * t * x,
        lambda self, x, t, edge_index: 2 * t * x,
        lambda self, x, edge_index, edge_weight=None, time=None: 2 * time * x,
    ],
)
def test_a_function_may_take_the_time(forward):
    func = type("Timed", (torch.nn.Module,), {"forward": forward})()
    out = GraphODE(func)(torch.ones(1, 1), NO_EDGES, t=[0.5, 1])
    assert_close(out.flatten(), torch.tensor([0.25, 1]).exp(), atol=1e-3, rtol=0)


def test_gradients_for_the_times_are_refused():
    t = torch.tensor([0.5], requires_grad=True)
    for times in (t, [t[0]]):
        with pytest.raises(InputError, match="gradients do not reach 't'"):
            GraphODE(Growth())(torch.ones(1, 1), NO_EDGES, t=times)


@pytest.mark.parametrize("method", ["midpoint", "dopri5"])
@pytest.mark.parametrize("make", [lambda: ODEFunc(-1, gen_dim=3), lambda: GCNConv(-1, 2)])
def test_lazy_layers_under_the_adjoint(method, make, awkward_graph):
    func, x, grads = make(), torch.randn(9, 2), []
    for adjoint in (True, False):
        out = GraphODE(func, method, adjoint=adjoint)(x, awkward_graph()[0])
        grads.append(torch.autograd.grad(out.square().sum(), func.parameters()))
    assert_close(*grads, rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize("adjoint", [False, True])
def test_a_longer_first_step_saves_work_in_training_alone(adjoint):
    class Decay(torch.nn.Module):
        def forward(self, x):
            return -x / 2

    x = torch.ones(1, 1, requires_grad=True)
    odes = [GraphODE(Decay(), first_training_step=step, adjoint=adjoint) for step in (None, 0.5)]
    for ode in odes:
        end = ode(x, NO_EDGES)
        for value in (end, *torch.autograd.grad(end, x)):
            assert value.item() == pytest.approx(torch.e**-0.5, abs=2e-5)
    assert odes[1].nfe < odes[0].nfe
    assert torch.equal(*(ode.eval()(x, NO_EDGES) for ode in odes))


@pytest.mark.parametrize(("gain", "message"), [(torch.inf, "not finite"), (1e4, "max_nfe=200")])
def test_a_failed_backward_solve_is_a_solver_error(gain, message):
    class Touchy(torch.nn.Module):
        def forward(self, x, edge_index):
            rate = -x
            if rate.requires_grad:  # only in the backward solve
                rate.register_hook(lambda grad: gain * grad)
            return rate

    out = GraphODE(Touchy(), adjoint=True, max_nfe=200)(torch.ones(1, 1).requires_grad_(), NO_EDGES)
    with pytest.raises(SolverError, match=message):
        out.backward()


def test_torch_func_through_fixed_steps(awkward_graph):
    edge_index, _, nodes = awkward_graph()
    ode, x = GraphODE(ODEFunc(2, gen_dim=3), "midpoint"), torch.randn(3, nodes, 2)
    grads = torch.func.vmap(torch.func.grad(lambda one: ode(one, edge_index).cos().sum()))(x)
    out = ode(x.requires_grad_(), edge_index)
    assert_close(grads, torch.autograd.grad(out.cos().sum(), x)[0])


def test_a_wrapped_function_gets_the_models_supports(awkward_graph):
    class Wrapped(torch.nn.Module):
        def __init__(self, inner):
            super().__init__()
            self.inner = inner

        def forward(self, x, edge_index):
            return self.inner(x, edge_index)

    edge_index, _, nodes = awkward_graph()
    walks, func, x = tuple(torch.rand(2, 16)), ODEFunc(2), torch.randn(nodes, 2)
    graph = GraphOperators(edge_index, nodes, walk_weights=walks)
    expected = x + func(x, Supports.both_ways(edge_index, *walks, nodes))
    assert_close(GraphODE(Wrapped(func), "euler", step_size=1)(x, graph), expected)
