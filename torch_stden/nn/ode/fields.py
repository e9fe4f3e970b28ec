"""Turns a module and a graph into a function of the time and the state."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import is_sparse

from ...errors import InputError
from ...ops.operators import GraphOperators
from ..conv.diffusion_layer import DiffusionLayer
from ..signatures import named_arguments

Field = Callable[[Tensor, Tensor], Tensor]
_TIME = ("t", "time")


def bind(
    func: Module, x: Tensor, edge_index: Any, edge_weight: Tensor | None, kwargs: dict[str, Any]
) -> Field:
    """The field of ``func``, for states of the shape of ``x``."""
    # The supports are built once for a solve, and any diffusion layer within `func` finds them.
    if isinstance(graph := edge_index, GraphOperators):
        edge_weight = graph.edge_weight
        edge_index = graph.supports.attach(graph.edge_index, edge_weight)
    elif isinstance(func, DiffusionLayer) and type(graph) is Tensor and not is_sparse(graph):
        edge_index = func.supports(x, graph, edge_weight).attach(graph, edge_weight)
    if edge_weight is not None:
        kwargs = {**kwargs, "edge_weight": edge_weight}
    shape = x.shape
    if x.dim() > 2 and not is_sparse(edge_index) and _needs_one_graph(func):
        copies, nodes = shape[:-2].numel(), shape[-2]
        offset = nodes * torch.arange(copies, device=x.device)
        edge_index = (edge_index.unsqueeze(1) + offset.unsqueeze(1)).flatten(1)
        kwargs = {key: _repeated(key, value, x) for key, value in kwargs.items()}
        shape = torch.Size([copies * nodes, shape[-1]])
    call = _caller(func, edge_index, kwargs)

    def field(t: Tensor, state: Tensor) -> Tensor:
        rate = call(t, state if state.shape == shape else state.reshape(shape))
        if rate.shape != shape:
            raise InputError(
                f"an ODE function must keep the state's shape, but {type(func).__name__} maps "
                f"{list(shape)} to {list(rate.shape)}; make its output size equal its input size"
            )
        return rate if state.shape == shape else rate.reshape(state.shape)

    return field


def _repeated(key: str, value: Any, x: Tensor) -> Any:
    """A keyword argument for a batch that has become one graph."""
    if key == "drive":
        return value.expand(*x.shape[:-1], -1).flatten(0, -2)
    return torch.cat([value] * x.shape[:-2].numel()) if key.startswith("edge") else value


def _caller(func: Module, edge_index: Any, kwargs: dict[str, Any]) -> Field:
    """Calls ``func`` on the state and then the graph, with the time where it names one."""
    names = [name for name in named_arguments(func) if name not in kwargs]
    kinds = {p.kind for p in inspect.signature(func.forward).parameters.values()}
    takes_more = inspect.Parameter.VAR_KEYWORD in kinds
    if "edge_weight" in kwargs and not (takes_more or "edge_weight" in named_arguments(func)):
        raise InputError(
            f"{type(func).__name__} takes no 'edge_weight'; omit the weights, or use a "
            "convolution that supports them"
        )
    time = next((name for name in names if name in _TIME), None)
    takes_graph = len(set(names) - {time}) > 1 or inspect.Parameter.VAR_POSITIONAL in kinds

    def call(t: Tensor, state: Tensor) -> Tensor:
        args = [state, edge_index] if takes_graph else [state]
        if time is None:
            return func(*args, **kwargs)
        if names.index(time) >= len(args):
            return func(*args, **kwargs, **{time: t})
        args.insert(names.index(time), t)
        return func(*args, **kwargs)

    return call


def _needs_one_graph(func: Module) -> bool:
    """Many PyG convolutions reject or misread ``[B, N, C]``, so a batch becomes one graph.

    Those that cache a graph do broadcast, and would keep the first batch's size.
    """
    convs = [m for m in func.modules() if isinstance(m, MessagePassing)]
    foreign = [conv for conv in convs if not isinstance(conv, DiffusionLayer)]
    return bool(foreign) and not any(getattr(conv, "cached", False) for conv in foreign)
