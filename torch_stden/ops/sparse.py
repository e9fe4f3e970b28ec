"""Sparse matrices as plain tensors, which survive deepcopy, DDP, autocast and compilation."""

from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.utils import scatter

from .checks import is_traced


class Rows(NamedTuple):
    """The entries of a matrix, grouped by row."""

    ptr: Tensor
    col: Tensor
    value: Tensor


class SparseOperator:
    """A sparse matrix from entries in any order; repeated entries add up."""

    def __init__(self, row: Tensor, col: Tensor, value: Tensor, shape: tuple[int, int]) -> None:
        self.row, self.col, self.value, self.shape = row, col, value, shape

    @cached_property
    def by_row(self) -> Rows:
        ordered, entry = self.row.sort(stable=True)
        ptr = torch.searchsorted(ordered, torch.arange(self.shape[0] + 1, device=entry.device))
        return Rows(ptr, self.col[entry], self.value.detach()[entry])

    @cached_property
    def transposed(self) -> SparseOperator:
        return SparseOperator(self.col, self.row, self.value, self.shape[::-1])


def spmm(operator: SparseOperator, x: Tensor, dim: int = 0) -> Tensor:
    """Multiplies ``x`` by the matrix along ``dim``; fastest if that is outermost in memory."""
    if is_traced() or x.numel() == 0:
        weight = operator.value.to(x.dtype).view(-1, *[1] * (x.dim() - 1 - dim % x.dim()))
        return scatter(
            x.index_select(dim, operator.col) * weight, operator.row, dim, operator.shape[0]
        )
    if x.requires_grad or operator.value.requires_grad:
        return _Product.apply(x, operator.value, operator, dim)
    return _multiply(operator, x, dim)


def _multiply(operator: SparseOperator, x: Tensor, dim: int) -> Tensor:
    if x.dim() != 2 or dim % 2:
        x = x.movedim(dim, 0)
        product = _multiply(operator, x.reshape(x.size(0), -1), 0)
        return product.view(operator.shape[0], *x.shape[1:]).movedim(0, dim)
    ptr, col, value = operator.by_row
    # A weighted embedding bag is a CSR product, at twice the speed of torch's CSR tensors.
    return torch.embedding_bag(
        x.contiguous(),
        col,
        ptr,
        per_sample_weights=value if value.dtype == x.dtype else value.to(x.dtype),
        include_last_offset=True,
    )[0]


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, value: Tensor, operator: SparseOperator, dim: int) -> Tensor:
        ctx.operator, ctx.dim = operator, dim
        if value.requires_grad:
            ctx.save_for_backward(x)
        return _multiply(operator, x.detach(), dim).detach()  # a view could not be edited in place

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        operator, dim = ctx.operator, ctx.dim
        grad_x = spmm(operator.transposed, grad, dim) if ctx.needs_input_grad[0] else None
        grad_value = None
        if ctx.needs_input_grad[1]:
            (x,) = ctx.saved_tensors
            products = grad.movedim(dim, 0)[operator.row] * x.movedim(dim, 0)[operator.col]
            grad_value = products.unsqueeze(-1).flatten(1).sum(1)
        return grad_x, grad_value, None, None
