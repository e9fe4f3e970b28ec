"""All diffusion terms as one precomputed matrix, for small graphs.

There a hop costs less than the Python around it, so one product beats a recurrence.
"""

from typing import Any, NamedTuple

import scipy.sparse
import torch
from torch import Tensor

from .sparse import SparseOperator, sparse_operator

_MAX_MESSAGES = 2**13
_MAX_FILL = 8


class StackedTerms(NamedTuple):
    """The matrices of the terms, on top of each other and side by side."""

    tall: SparseOperator
    wide: SparseOperator

    @property
    def transposed(self) -> "StackedTerms":
        return StackedTerms(self.wide.transpose(), self.tall.transpose())


def chebyshev_terms(x: Any, hop: Any, order: int, extrapolate: Any) -> list[Any]:
    """``T_0`` to ``T_order`` for tensors or matrices, where ``extrapolate(a, b)`` is ``2b - a``."""
    terms = [x, hop(x)]
    while len(terms) <= order:
        terms.append(extrapolate(terms[-2], hop(terms[-1])))
    return terms


def stack_terms(
    directions: tuple[tuple[Tensor, Tensor], ...], num_nodes: int, order: int
) -> StackedTerms | None:
    """The stacked terms, or ``None`` for a large graph or one whose powers fill in around hubs."""
    messages = sum(len(weight) for _, weight in directions)
    if not (order and num_nodes and messages + num_nodes <= _MAX_MESSAGES):
        return None
    identity = scipy.sparse.eye_array(num_nodes, format="csr")
    chains = []
    for index, weight in directions:
        entries = weight.double().cpu().numpy(), tuple(index.flip(0).cpu().numpy())
        walk = scipy.sparse.csr_array(entries, identity.shape)
        walks = identity.diagonal()  # counts the paths to each node, which bounds the fill
        for _ in range(order):
            walks = (walk != 0) @ walks
        if walks.sum() > _MAX_FILL * (messages + num_nodes):
            return None
        chains.append(chebyshev_terms(identity, walk.dot, order, lambda a, b: 2 * b - a)[1:])
    tall = scipy.sparse.vstack([identity, *sum(zip(*chains, strict=True), ())]).tocoo()
    index, weight = directions[0]
    row, col = (torch.tensor(values, device=index.device).long() for values in tall.coords)
    value, size = torch.tensor(tall.data).to(weight), tall.shape[0]
    term, node = row // num_nodes, row % num_nodes
    return StackedTerms(
        sparse_operator(row, col, value, (size, num_nodes)),
        sparse_operator(node, term * num_nodes + col, value, (num_nodes, size)),
    )
