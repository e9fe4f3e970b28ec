import pytest
import torch
import torch_geometric.typing
from torch.autograd import gradcheck, gradgradcheck

from torch_stden.utils import GraphOperators, SparseOperator, spmm

ROW, COL = torch.tensor([[3, 0, 0, 3, 1, 0], [1, 2, 2, 0, 1, 0]])


def product(x, value):
    return spmm(SparseOperator(ROW.to(x.device), COL.to(x.device), value, (5, 4)), x)


def test_spmm_adds_repeated_entries_and_keeps_empty_rows(device):
    value, x = torch.randn(6), torch.randn(4, 2, 3)
    matrix = torch.zeros(5, 4).index_put((ROW, COL), value, accumulate=True)
    expected = torch.einsum("ij,jbc->ibc", matrix, x)
    torch.testing.assert_close(product(x.to(device), value.to(device)).cpu(), expected)


def test_spmm_has_first_and_second_derivatives():
    inputs = torch.randn(4, 3).double().requires_grad_(), torch.randn(6).double().requires_grad_()
    assert gradcheck(product, inputs)
    assert gradgradcheck(product, inputs)


def test_graph_operators_equal_dense_ones(awkward_graph, dense):
    edge_index, weight, nodes = awkward_graph()
    graph = GraphOperators(edge_index, nodes, weight, dtype=torch.float64)
    gradient = dense(edge_index, weight, nodes).gradient
    z, flow = torch.randn(nodes, 3).double(), torch.randn(16, 3).double()
    torch.testing.assert_close(graph.gradient(z), gradient @ z)
    torch.testing.assert_close(graph.inflow(flow), -gradient.T @ flow)
    for sums, end in zip(graph.pool(flow), edge_index, strict=True):
        torch.testing.assert_close(sums, torch.zeros_like(z).index_add(0, end, flow))


@pytest.mark.skipif(not torch_geometric.typing.WITH_TORCH_SCATTER, reason="needs torch-scatter")
def test_pooling_goes_through_torch_scatter(awkward_graph, monkeypatch):
    import torch_scatter

    calls, original = [], torch_scatter.segment_csr
    monkeypatch.setattr(
        torch_scatter, "segment_csr", lambda *a, **k: calls.append(1) or original(*a, **k)
    )
    edge_index, _, nodes = awkward_graph()
    GraphOperators(edge_index, nodes).pool(torch.randn(16, 2, 3))
    assert calls == [1]
