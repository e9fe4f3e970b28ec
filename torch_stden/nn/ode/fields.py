"""Turns a layer and a graph into a function of the state alone."""

import inspect
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import is_sparse

from ...errors import InputError
from ...ops.operators import GraphOperators
from ..conv.diffusion_layer import DiffusionLayer
from .ode_func import Field, ODEFunc


def bind(
    func: Module, x: Tensor, edge_index: Any, edge_weight: Tensor | None, kwargs: dict[str, Any]
) -> Field:
    """The field of ``func``: on ``[N, ..., C]`` for an ``ODEFunc``, else on ``[..., N, C]``."""
    if isinstance(edge_index, GraphOperators):
        graph = edge_index
        if isinstance(func, DiffusionLayer):
            edge_index = graph.supports
        else:
            edge_index, edge_weight = graph.edge_index, graph.edge_weight
    if isinstance(func, ODEFunc):
        return func.field(x, edge_index, edge_weight, **kwargs)
    if edge_weight is not None:
        if not _takes(func, "edge_weight"):
            raise InputError(
                f"{type(func).__name__} takes no 'edge_weight'; omit the weights, or use a "
                "convolution that supports them"
            )
        kwargs = {**kwargs, "edge_weight": edge_weight}
    shape = x.shape
    if x.dim() > 2 and not is_sparse(edge_index) and _needs_one_graph(func):
        copies, nodes = shape[:-2].numel(), shape[-2]
        offset = nodes * torch.arange(copies, device=x.device)
        edge_index = (edge_index.unsqueeze(1) + offset.unsqueeze(1)).flatten(1)
        kwargs = {
            key: torch.cat([value] * copies) if key.startswith("edge") else value
            for key, value in kwargs.items()
        }
        shape = torch.Size([copies * nodes, shape[-1]])

    def field(state: Tensor) -> Tensor:
        rate = func(state.reshape(shape), edge_index, **kwargs)
        if rate.shape != shape:
            raise InputError(
                f"an ODE function must keep the state's shape, but {type(func).__name__} maps "
                f"{list(shape)} to {list(rate.shape)}; make its output size equal its input size"
            )
        return rate.reshape(state.shape)

    return field


def _takes(func: Module, name: str) -> bool:
    parameters = inspect.signature(func.forward).parameters
    return name in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def _needs_one_graph(func: Module) -> bool:
    """Many PyG convolutions reject or misread ``[B, N, C]``, so a batch becomes one graph.

    Those that cache a graph do broadcast, and would keep the first batch's size.
    """
    convs = [m for m in func.modules() if isinstance(m, MessagePassing)]
    foreign = [conv for conv in convs if not isinstance(conv, DiffusionLayer)]
    return bool(foreign) and not any(getattr(conv, "cached", False) for conv in foreign)
