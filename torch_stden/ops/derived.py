"""Reads a graph's operators from a ``Data``, with whatever the transforms have added to it."""

import torch
from torch import Tensor

from ..errors import InputError
from .checks import check_graph, is_traced
from .gradient import gradient_entries
from .operators import GraphOperators
from .supports import random_walk_weights

DERIVED_KEYS = (
    *("grad_edge_index", "grad_edge_weight"),
    *("fwd_edge_index", "fwd_edge_weight", "bwd_edge_index", "bwd_edge_weight"),
    "walked_edge_weight",
)
GRAPH_KEYS = ("edge_index", "edge_weight", *DERIVED_KEYS)


def read_operators(given: dict[str, Tensor], num_nodes: int, dtype: torch.dtype) -> GraphOperators:
    """The operators from the attributes in ``GRAPH_KEYS``; those that are absent are derived."""
    edge_index, weight = given["edge_index"], given.get("edge_weight")
    check_graph(edge_index, weight, num_nodes)
    gradient = walks = None
    if "grad_edge_index" in given or "grad_edge_weight" in given:
        expected = gradient_entries(edge_index)[0]
        gradient = _entries(given, "grad", expected, "GraphGradient").view(-1, 2)
    if any(key.startswith(("fwd", "bwd")) for key in given):
        walks = _walks(given, num_nodes, dtype)
    return GraphOperators(
        edge_index, num_nodes, weight, gradient_weight=gradient, walk_weights=walks, dtype=dtype
    )


def _walks(given: dict[str, Tensor], num_nodes: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    edge_index, weight = given["edge_index"], given.get("edge_weight")
    forward = _entries(given, "fwd", edge_index, "RandomWalkSupports").to(dtype)
    backward = _entries(given, "bwd", edge_index.flip(0), "RandomWalkSupports").to(dtype)
    if weight is None or "walked_edge_weight" not in given:
        return forward, backward
    if _differ(weight.float(), given["walked_edge_weight"].float()):
        raise _stale("fwd_edge_weight", "RandomWalkSupports")
    if weight.requires_grad:  # it gets its gradient through the normalisation, at every step
        along, against = random_walk_weights(edge_index.long(), weight.to(dtype), num_nodes)
        forward = forward.detach() + (along - along.detach())
        backward = backward.detach() + (against - against.detach())
    return forward, backward


def _entries(given: dict[str, Tensor], name: str, expected: Tensor, transform: str) -> Tensor:
    """An operator's weights, which may be any, as long as they sit on the graph's own edges."""
    index, weight = given.get(f"{name}_edge_index"), given.get(f"{name}_edge_weight")
    if index is None or weight is None or weight.shape != expected.shape[1:]:
        raise _stale(f"{name}_edge_index", transform)
    if _differ(index.long(), expected.long()):
        raise _stale(f"{name}_edge_index", transform)
    if not is_traced() and not weight.isfinite().all():
        raise InputError(f"'{name}_edge_weight' must be finite")
    return weight


def _differ(a: Tensor, b: Tensor) -> bool:
    return a.shape != b.shape or not (is_traced() or a.equal(b))


def _stale(key: str, transform: str) -> InputError:
    return InputError(
        f"'{key}' no longer fits the graph, which changed after {transform}() ran; change the "
        "graph before you attach flows, and apply that transform again, last"
    )
