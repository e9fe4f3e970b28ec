"""The sparse solve that makes a flow respect conservation at the nodes."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import SuperLU, splu
from torch import Tensor

NEGLIGIBLE_LEAK = 1e-12  # of a node's variance; it would vanish in the factorisation


def factorize(matrix: Any) -> SuperLU:
    """The factors of a sparse, symmetric and positive definite matrix."""
    return splu(matrix.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})


def gradient_matrix(edge_index: np.ndarray, num_nodes: int) -> csr_array:
    """``[E, N]``: the value at each edge's source minus that at its target."""
    count = edge_index.shape[1]
    entries = np.repeat([1.0, -1.0], count), (np.tile(np.arange(count), 2), edge_index.ravel())
    return csr_array(entries, shape=(count, num_nodes))


class Conservation:
    r"""The matrix :math:`\nabla^\top g \nabla + \text{leak}`, factorised once for many flows.

    Args:
        gradient: From :func:`gradient_matrix`.
        variance: :math:`g`, ``[E]``. An edge of variance 0 keeps its flow.
        leak: ``[N]``. A node of infinite leak is free, and has the potential 0.
    """

    def __init__(self, gradient: csr_array, variance: np.ndarray, leak: np.ndarray) -> None:
        self.gradient, self.variance = gradient, variance
        laplacian = gradient.T @ diags_array(variance) @ gradient
        laplacian.eliminate_zeros()
        degree = laplacian.diagonal()
        # Where nothing leaks, a component's potential is free up to a constant. Holding one node
        # and removing means gives the pseudo-inverse, which spreads any imbalance evenly.
        _, component = connected_components(laplacian, directed=False)
        leaks = np.bincount(component, leak > NEGLIGIBLE_LEAK * degree) > 0
        sealed = np.flatnonzero(~leaks[component])
        _, first, group, size = np.unique(component[sealed], True, True, True)
        self._members = csr_array((size[group] ** -0.5, (group, sealed)), (len(size), len(leak)))
        self._solved = np.isfinite(leak)
        self._solved[sealed[first]] = False
        kept = laplacian.tocsr()[self._solved][:, self._solved]
        self._factors = factorize(kept + diags_array(leak[self._solved]))

    def solve(self, supply: np.ndarray) -> np.ndarray:
        """The potential ``[N, K]`` for the right-hand sides ``[N, K]``."""
        potential = np.zeros(supply.shape)
        potential[self._solved] = self._factors.solve(self._centred(supply)[self._solved])
        return self._centred(potential)

    def complete(self, flow: np.ndarray) -> np.ndarray:
        """Corrects the flows ``[E, K]``."""
        potential = self.solve(-(self.gradient.T @ flow))
        return flow + self.variance[:, None] * (self.gradient @ potential)

    def _centred(self, values: np.ndarray) -> np.ndarray:
        return values - self._members.T @ (self._members @ values) if self._members.nnz else values


def solve_potential(supply: Tensor, edge_index: Tensor, variance: Tensor, leak: Tensor) -> Tensor:
    """:meth:`Conservation.solve` for tensors, differentiable in all but ``edge_index``."""
    gradient = gradient_matrix(edge_index.numpy(force=True), len(leak))
    system = Conservation(gradient, _array(variance), _array(leak))
    return _ImplicitSolve.apply(supply, variance, leak, edge_index, system)


class _ImplicitSolve(torch.autograd.Function):
    """The matrix is symmetric, so the backward pass is one more solve with the same factors."""

    @staticmethod
    def forward(
        ctx: Any,
        supply: Tensor,
        variance: Tensor,
        leak: Tensor,
        index: Tensor,
        system: Conservation,
    ) -> Tensor:
        potential = torch.from_numpy(system.solve(_array(supply))).to(supply)
        ctx.system = system
        ctx.save_for_backward(variance, leak, index, potential)
        return potential

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        variance, leak, index, potential = ctx.saved_tensors
        adjoint = _ImplicitSolve.apply(grad, variance, leak, index, ctx.system)
        source, target = index
        along = (adjoint[source] - adjoint[target]) * (potential[source] - potential[target])
        return adjoint, -along.sum(1), -(adjoint * potential).sum(1), None, None


def _array(values: Tensor) -> np.ndarray:
    return values.double().numpy(force=True)
