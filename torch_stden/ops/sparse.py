"""Sparse matrices as plain tensors, which survive deepcopy, DDP, autocast and compilation."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.utils import scatter


class Rows(NamedTuple):
    """The entries of a matrix, grouped by row."""

    ptr: Tensor
    col: Tensor
    value: Tensor


class SparseOperator(NamedTuple):
    """A sparse matrix, stored by rows and by columns so that neither pass has to transpose it."""

    row: Tensor
    col: Tensor
    value: Tensor
    by_row: Rows
    by_col: Rows
    shape: tuple[int, int]

    def transpose(self) -> "SparseOperator":
        shape = self.shape[::-1]
        return SparseOperator(self.col, self.row, self.value, self.by_col, self.by_row, shape)


def sparse_operator(
    row: Tensor, col: Tensor, value: Tensor, shape: tuple[int, int]
) -> SparseOperator:
    """Builds a matrix from entries in any order; repeated entries add up."""
    by_row, by_col = _group(row, col, value, shape[0]), _group(col, row, value, shape[1])
    return SparseOperator(row, col, value, by_row, by_col, shape)


def _group(row: Tensor, col: Tensor, value: Tensor, num_rows: int) -> Rows:
    if torch.compiler.is_exporting():  # ONNX cannot search, and `spmm` then needs no groups
        return Rows(row, col, value)
    ordered, entry = row.sort(stable=True)
    ptr = torch.searchsorted(ordered, torch.arange(num_rows + 1, device=row.device))
    return Rows(ptr, col[entry], value.detach()[entry])


def spmm(operator: SparseOperator, x: Tensor) -> Tensor:
    """Multiplies ``x``, of shape ``[columns, ...]``, by the matrix, giving ``[rows, ...]``."""
    shape = (operator.shape[0], *x.shape[1:])
    if x.numel() == 0:
        return x.sum(0).expand(shape).clone()
    x = x.reshape(x.size(0), -1)
    if torch.compiler.is_exporting():
        terms = x.index_select(0, operator.col) * operator.value[:, None]
        return scatter(terms, operator.row, 0, shape[0]).view(shape)
    if x.requires_grad or operator.value.requires_grad:
        return _Product.apply(x, operator.value, operator).view(shape)
    return _multiply(operator.by_row, x).view(shape)


def _multiply(rows: Rows, x: Tensor) -> Tensor:
    # A weighted embedding bag is a CSR product, at twice the speed of torch's CSR tensors.
    weights = rows.value if rows.value.dtype == x.dtype else rows.value.to(x.dtype)
    return torch.embedding_bag(
        x.contiguous(), rows.col, rows.ptr, per_sample_weights=weights, include_last_offset=True
    )[0]


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, value: Tensor, operator: SparseOperator) -> Tensor:
        ctx.operator = operator
        if value.requires_grad:
            ctx.save_for_backward(x)
        return _multiply(operator.by_row, x.detach())

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        operator = ctx.operator
        grad_x = spmm(operator.transpose(), grad) if ctx.needs_input_grad[0] else None
        grad_value = None
        if ctx.needs_input_grad[1]:
            (x,) = ctx.saved_tensors
            grad_value = (grad[operator.row] * x[operator.col]).sum(1)
        return grad_x, grad_value, None
