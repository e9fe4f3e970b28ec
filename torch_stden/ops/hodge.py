"""Splits edge flows into the gradient of a node potential and a circulation."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from ..errors import InputError
from .checks import check_graph
from .conservation import factorize, gradient_matrix

SAMPLE_STEPS = 500
SAMPLE_VALUES = 1_000_000


class HodgeDecomposition(NamedTuple):
    """The parts of a flow; ``gradient + circulation`` is the flow. All are float64 arrays.

    Args:
        potential: ``[..., N]``, with mean 0 on each component of the observed edges.
        gradient: ``[..., E]``, the potential at the source minus that at the target.
        circulation: ``[..., E]``, the rest. As much of it enters each node as leaves.
    """

    potential: np.ndarray
    gradient: np.ndarray
    circulation: np.ndarray


def hodge_decomposition(
    flow: np.ndarray | Tensor, edge_index: np.ndarray | Tensor, num_nodes: int | None = None
) -> HodgeDecomposition:
    """Fit each step's flow with a potential, by least squares over its observed edges.

    Edges are taken as they are: opposite and parallel edges are separate measurements, and a
    self-loop is all circulation. Both parts are NaN where the flow is. Each distinct pattern of
    missing values costs one sparse factorisation.

    Args:
        flow: ``[E]`` or ``[steps, E]``; NaN is missing.
        edge_index: ``[2, E]``.
        num_nodes: ``N``; by default the highest index plus one.
    """
    values, edges = _arrays(flow, edge_index)
    num_nodes = int(edges.max(initial=-1)) + 1 if num_nodes is None else num_nodes
    check_graph(torch.from_numpy(edges.copy()), None, num_nodes)
    if np.isinf(values).any():
        raise InputError("'flow' holds infinite values. Mark missing values with NaN.")

    steps = np.atleast_2d(values).astype(np.float64)
    observed = ~np.isnan(steps)
    alike: dict[bytes, list[int]] = {}
    for step, mask in enumerate(observed):
        alike.setdefault(mask.tobytes(), []).append(step)
    potential = np.zeros((len(steps), num_nodes))
    for group in alike.values():
        mask = observed[group[0]]
        if mask.any():
            potential[group] = _potential(steps[group][:, mask], edges[:, mask], num_nodes)

    gradient = np.where(observed, potential[:, edges[0]] - potential[:, edges[1]], np.nan)
    parts = (potential, gradient, steps - gradient)
    return HodgeDecomposition(*(part[0] if values.ndim == 1 else part for part in parts))


def gradient_share(
    flow: np.ndarray | Tensor, edge_index: np.ndarray | Tensor, num_nodes: int | None = None
) -> float:
    """The share of a flow's sum of squares that the gradient of a potential can explain.

    It bounds a model that reads flows off potentials alone: 1 on a tree, 0 when both directions
    of every road carry the same flow, and NaN when no flow is observed. A long series is
    judged by a fixed random sample of at most 500 steps and about a million values.

    Args:
        flow: ``[E]`` or ``[steps, E]``; NaN is missing. It is not centred or scaled here.
        edge_index: ``[2, E]``.
        num_nodes: ``N``; by default the highest index plus one.
    """
    values, edges = _arrays(flow, edge_index)
    values = np.atleast_2d(values)
    size = min(len(values), SAMPLE_STEPS, SAMPLE_VALUES // max(1, values.shape[1]) + 1)
    sample = np.sort(np.random.default_rng(0).choice(len(values), size, replace=False))
    _, gradient, circulation = hodge_decomposition(values[sample], edges, num_nodes)
    explained, rest = np.nansum(gradient**2), np.nansum(circulation**2)
    return float(explained / (explained + rest)) if explained + rest > 0 else float("nan")


def _arrays(
    flow: np.ndarray | Tensor, edge_index: np.ndarray | Tensor
) -> tuple[np.ndarray, np.ndarray]:
    values, edges = (
        array.numpy(force=True) if torch.is_tensor(array) else np.asarray(array)
        for array in (flow, edge_index)
    )
    if values.ndim not in (1, 2) or edges.shape != (2, values.shape[-1]):
        raise InputError(
            f"Expected 'flow' as [E] or [steps, E] and 'edge_index' as [2, E], "
            f"got {list(values.shape)} and {list(edges.shape)}."
        )
    return values, edges


def _potential(flow: np.ndarray, edges: np.ndarray, num_nodes: int) -> np.ndarray:
    """Solve the normal equations ∇ᵀ∇ z = ∇ᵀ flow for complete rows of ``flow``."""
    gradient = gradient_matrix(edges, num_nodes)
    laplacian = gradient.T @ gradient
    _, component = connected_components(laplacian, directed=False)
    _, anchor, size = np.unique(component, return_index=True, return_counts=True)
    # Each component's potential is free up to a constant: hold one of its nodes at zero.
    grounded = laplacian + csr_array((np.ones(len(anchor)), (anchor, anchor)), laplacian.shape)
    potential = factorize(grounded).solve(gradient.T @ flow.T)
    members = csr_array((1 / size[component], (component, np.arange(num_nodes))))
    return (potential - (members @ potential)[component]).T
