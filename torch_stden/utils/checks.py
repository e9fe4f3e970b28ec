"""Checks on graphs. They read tensor values, so they run once per graph and not per step."""

import torch
from torch import Tensor

from .errors import InputError


def check_graph(edge_index: Tensor, edge_weight: Tensor | None, num_nodes: int) -> None:
    """Raises :class:`InputError` unless the arguments describe a weighted directed graph."""
    if edge_index.dim() != 2 or len(edge_index) != 2 or edge_index.is_floating_point():
        raise InputError(
            "'edge_index' must be an integer tensor of shape [2, num_edges] "
            f"(got {edge_index.dtype} of shape {list(edge_index.shape)})"
        )
    if edge_index.numel():
        low, high = map(int, torch.aminmax(edge_index))
        if low < 0 or high >= num_nodes:
            raise InputError(
                f"'edge_index' must hold node numbers in [0, {num_nodes}) (got {low} to {high})"
            )
    if edge_weight is None:
        return
    if edge_weight.shape != edge_index.shape[1:]:
        raise InputError(
            f"'edge_weight' must have shape [{edge_index.size(1)}], one value per edge "
            f"(got {list(edge_weight.shape)})"
        )
    if not (edge_weight.isfinite() & (edge_weight >= 0)).all():
        raise InputError("'edge_weight' must be finite and not negative")
