import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

from torch_stden.nn.kernels import dense, gru, tanh_mlp


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    for module in (gru, tanh_mlp):
        monkeypatch.setattr(module, "block_rows", lambda *_: 3)


@pytest.mark.parametrize(("steps", "rows"), [(1, 7), (4, 7), (4, 3)])
def test_blocked_gru_equals_torch(steps, rows):
    layer = torch.nn.GRU(2, 5).double()
    x = torch.randn(steps, rows, 2).double().requires_grad_()
    results = []
    for state in (gru.last_state(layer, x), layer(x)[1][0]):
        results.append((state, *torch.autograd.grad(state.cos().sum(), [x, *layer.parameters()])))
    torch.testing.assert_close(*results, rtol=0, atol=1e-12)
    assert gradcheck(lambda x, *_: gru.last_state(layer, x), (x, *layer.parameters()))


def test_lanes_change_no_result(monkeypatch):
    for module in (gru, tanh_mlp):
        monkeypatch.setattr(module, "block_rows", lambda *_: 6)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    monkeypatch.setattr(dense, "_ONEDNN", False)
    test_blocked_gru_equals_torch(4, 14)
    test_blockwise_mlp_equals_its_formula()


def test_blockwise_mlp_equals_its_formula():
    shapes = (2, 4, 3), (5, 3), (5,), (2, 5), (2,)
    inputs = x, a, b, c, d = [torch.randn(shape).double().requires_grad_() for shape in shapes]
    torch.testing.assert_close(tanh_mlp.tanh_mlp(*inputs), (x @ a.T + b).tanh() @ c.T + d)
    assert gradcheck(tanh_mlp.tanh_mlp, inputs)
    assert gradgradcheck(tanh_mlp.tanh_mlp, inputs)


@pytest.fixture
def onednn(monkeypatch):
    """Sends every product to oneDNN, whatever its size and this CPU."""
    if not torch.backends.mkldnn.is_available():
        pytest.skip("needs oneDNN")
    for name, value in (("_ONEDNN", True), ("_ONEDNN_MIN_PRODUCTS", 0), ("_VECTOR", 1)):
        monkeypatch.setattr(dense, name, value)


def test_blocked_gru_on_onednn(onednn):
    layer, x = torch.nn.GRU(2, 5), torch.randn(4, 7, 2)
    states = gru.last_state(layer, x), layer(x)[1][0]
    grads = [torch.autograd.grad(state.cos().sum(), layer.parameters()) for state in states]
    torch.testing.assert_close(*grads)


def test_blockwise_mlp_on_onednn(onednn):
    shapes = (8, 3), (5, 3), (5,), (2, 5), (2,)
    inputs = x, a, b, c, d = [torch.randn(shape).requires_grad_() for shape in shapes]
    outputs = tanh_mlp.tanh_mlp(*inputs), (x @ a.T + b).tanh() @ c.T + d
    results = [(out, *torch.autograd.grad(out.cos().sum(), inputs)) for out in outputs]
    torch.testing.assert_close(*results)


def test_onednn_products_equal_their_formula(onednn):
    x = torch.randn(2, 15, 8).transpose(0, 1).requires_grad_()
    weight, bias = torch.randn(4, 8, requires_grad=True), torch.randn(4, requires_grad=True)
    outputs, grad = (dense.linear(x, weight, bias), x @ weight.T + bias), torch.randn(15, 2, 4)
    results = [(out, *torch.autograd.grad(out, (x, weight, bias), grad)) for out in outputs]
    torch.testing.assert_close(*results)
    assert outputs[0].grad_fn.name() == "_LinearBackward"
    direct = dense.weight_gradient(x.flatten(0, 1), grad.flatten(0, 1))
    torch.testing.assert_close(direct, results[1][2])
