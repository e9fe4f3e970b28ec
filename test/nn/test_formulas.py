"""The layers against dense matrices."""

import pytest
import torch
from torch.testing import assert_close

from torch_stden.nn import DiffusionConv, GraphODE, ODEFunc


def randomised(layer):
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    return layer.double()


@pytest.mark.parametrize("K", range(5))
@pytest.mark.parametrize("sizes", [(2, 5), (5, 2)])
@pytest.mark.parametrize("batch", [(), (2, 9)])
def test_diffusion_conv(K, sizes, batch, awkward_graph, dense):
    edge_index, weight, nodes = graph = awkward_graph(K)
    conv = randomised(DiffusionConv(*sizes, K=K, bias=K != 3))
    x = torch.randn(*batch, nodes, sizes[0]).double()
    out = conv(x, edge_index, weight)
    assert out.is_contiguous()
    assert_close(out, dense(*graph).conv(conv.lin, x))
    assert_close(conv(x, edge_index), dense(edge_index, None, nodes).conv(conv.lin, x))


@pytest.mark.parametrize("layers", [1, 3])
@pytest.mark.parametrize("filter_type", ["default", "IncP", "unkP"])
def test_ode_func(filter_type, layers, awkward_graph, dense):
    edge_index, weight, nodes = graph = awkward_graph()
    func = randomised(ODEFunc(3, gen_dim=4, gen_layers=layers, filter_type=filter_type))
    conv = dense(*graph).conv
    x = hidden = torch.randn(2, nodes, 3).double()
    assert len(func.hidden) == layers
    for layer in func.hidden:
        hidden = conv(layer, hidden).tanh()
    expected = conv(func.out, hidden)
    if filter_type != "unkP":
        expected = -expected.tanh()
    if filter_type == "default":
        expected = expected * conv(func.gate, x).sigmoid()
    assert_close(func(x, edge_index, weight), expected)


@pytest.mark.parametrize("with_phi", [False, True])
def test_continuity_is_a_matrix_exponential_and_conserves(with_phi, awkward_graph, dense):
    edge_index, weight, nodes = graph = awkward_graph()
    func = randomised(ODEFunc(2, filter_type="continuity"))
    x = torch.randn(nodes, 2).double()
    phi = torch.rand(nodes, 1).double() + 0.2 if with_phi else torch.ones(nodes, 1).double()
    drive = {"drive": phi.log()} if with_phi else {}
    out = GraphODE(func, rtol=1e-10, atol=1e-10)(x, edge_index, weight, **drive)
    gradient = dense(*graph).gradient
    assert_close(out, torch.matrix_exp(-phi * func.log_alpha.exp() * (gradient.T @ gradient)) @ x)
    assert_close((out / phi).sum(0), (x / phi).sum(0))


def test_a_field_on_many_rows(dense):
    node = torch.arange(120)
    one_way = torch.stack([node, node.roll(1)])
    edge_index = torch.cat([one_way, one_way.flip(0)], 1)
    func = randomised(ODEFunc(4, filter_type="IncP"))
    x = torch.randn(40, 120, 4).double().requires_grad_()
    conv = dense(edge_index, None, 120).conv
    outputs = func(x, edge_index), -conv(func.out, conv(func.hidden[0], x).tanh()).tanh()
    leaves = x, *func.parameters()
    assert_close(*[(out, *torch.autograd.grad(out.cos().sum(), leaves)) for out in outputs])


def test_a_zero_degree_gives_zero_and_finite_gradients(dense):
    edge_index, weight = torch.tensor([[0, 1], [1, 2]]), torch.tensor([0.0, 2]).double()
    conv, x = randomised(DiffusionConv(2, 2)), torch.randn(3, 2).double()
    out = conv(x, edge_index, weight.requires_grad_())
    assert_close(out, dense(edge_index, weight, 3).conv(conv.lin, x))
    assert torch.autograd.grad(out.sum(), weight)[0].isfinite().all()


@pytest.mark.parametrize("sizes", [(4, 64), (64, 4)])
def test_a_large_conv_whose_output_is_edited_in_place(sizes, awkward_graph, dense):
    edge_index, weight, nodes = graph = awkward_graph()
    conv, x = DiffusionConv(*sizes), torch.randn(500, nodes, sizes[0], requires_grad=True)
    out, grad = conv(x, edge_index, weight).mul_(2), torch.randn(500, nodes, sizes[1])
    actual = out, *torch.autograd.grad(out, [x, *conv.parameters()], grad)
    out = 2 * dense(*graph).conv(conv.double().lin, x.double())
    expected = out, *torch.autograd.grad(out, [x, *conv.parameters()], grad.double())
    assert_close(actual, expected, atol=2e-3, rtol=1e-4, check_dtype=False)
