"""Brings every accepted form of input to one layout, and results back to the input's."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data

from ...errors import InputError
from ...ops.cache import GraphCache
from ...ops.graph import Graph
from .repeated_graph import SHARED_KEYS, repeated_graph
from .validation import check_finite, check_series

# The dimensions that follow the edges.
_SERIES = {"edge_flow": 2, "edge_profile": 2, "edge_trend": 2, "edge_context": 3}


class Layout(NamedTuple):
    """How the input differed from a static batch with a row per observed edge."""

    graph: Graph
    has_batch: bool
    has_unobserved: bool

    def nodes(self, values: Tensor) -> Tensor:
        """Restores ``[..., B, rows, steps, channels]``."""
        return values if self.has_batch else values.flatten(-4, -3)

    def edges(self, values: Tensor) -> Tensor:
        """Like :meth:`nodes`; unobserved edges, if the input had them, get zeros."""
        if self.has_unobserved and self.graph.observed is not None:
            rows = values.new_zeros(*values.shape[:-3], self.graph.num_edges, *values.shape[-2:])
            values = rows.index_copy(-3, self.graph.observed, values)
        return self.nodes(values)


class Inputs:
    """Prepares the ``Data`` that a model's parts see.

    Args:
        input_dim: The channels of ``edge_flow``.
        fold: Whether a ``Batch`` of one repeated graph may become a static batch. That would
            leave attributes which only the user's own parts know about in the old layout.
    """

    def __init__(self, input_dim: int, fold: bool) -> None:
        self.input_dim, self.fold = input_dim, fold
        self._graphs: GraphCache[Graph] = GraphCache()
        self._repeats: GraphCache[dict[str, Tensor] | None] = GraphCache()

    def __call__(self, given: Data, dtype: torch.dtype) -> tuple[Data, Layout]:
        if not isinstance(given, Data) or "edge_index" not in given or "edge_flow" not in given:
            raise InputError(
                "expected a PyG 'Data' with 'edge_index' [2, edges] and 'edge_flow' "
                "[edges, steps, channels]; for signals on nodes, apply SensorsToEdges()"
            )
        data = Data(**{**given.to_dict(), "num_nodes": given.num_nodes})
        if isinstance(data.edge_index, EdgeIndex):
            data.edge_index = data.edge_index.as_tensor()
        has_batch = data.edge_flow.dim() == 4
        if self.fold and isinstance(given, Batch) and not has_batch:
            self._fold(data)
        graph = self._graphs.get(Graph, _values(data, Graph.KEYS), data.num_nodes, dtype)
        check_series(data, graph, self.input_dim)
        layout = Layout(graph, has_batch, data.edge_flow.size(-3) != graph.num_observed)
        _keep_observed_rows(data, graph, dtype)
        _spread_over_edges(data, graph, dtype)
        data.graph, data.edge_index = graph, graph.ends
        return data, layout

    def _fold(self, data: Data) -> None:
        if "ptr" not in data or len(data.edge_flow) != data.edge_index.size(-1):
            return
        shared = self._repeats.get(repeated_graph, [data.ptr, *_values(data, SHARED_KEYS)])
        count, series = len(data.ptr) - 1, [key for key in _SERIES if key in data]
        if shared is None or any(len(data[key]) != len(data.edge_flow) for key in series):
            return
        for key in series:
            data[key] = data[key].unflatten(0, (count, len(data[key]) // count))
        data.update({**shared, "num_nodes": data.num_nodes // count})
        del data.batch


def _values(data: Data, keys: tuple[str, ...]) -> list[Any]:
    attributes = data.to_dict()
    return [attributes.get(key) for key in keys]


def _keep_observed_rows(data: Data, graph: Graph, dtype: torch.dtype) -> None:
    leading = data.edge_flow.shape[:-2]
    for key in filter(data.__contains__, _SERIES):
        values = data[key]
        if values.shape[: -_SERIES[key]] != leading:
            raise InputError(
                f"'{key}' must have shape {list(leading)} and then {_SERIES[key]} more sizes "
                f"(got {list(values.shape)})"
            )
        values = values if len(leading) == 2 else values.unsqueeze(0)
        if values.size(1) != graph.num_observed:
            values = values[:, graph.observed]
        data[key] = values.to(dtype)
        check_finite(key, data[key])
    for key in filter(data.__contains__, ("edge_attr", "edge_embedding_id")):
        if data[key].shape[:1] != (graph.num_edges,):
            raise InputError(
                f"'{key}' must have {graph.num_edges} rows, one per edge "
                f"(got {list(data[key].shape)})"
            )
        if graph.observed is not None:
            data[key] = data[key][graph.observed]
        check_finite(key, data[key])


def _spread_over_edges(data: Data, graph: Graph, dtype: torch.dtype) -> None:
    """Gives values per window the leading shape ``[B, 1]``, or ``[1, edges]`` in a ``Batch``."""
    disjoint = "batch" in data and "ptr" in data and len(data.edge_flow) == 1
    windows = len(data.ptr) - 1 if disjoint else len(data.edge_flow)
    for key, dims in (("timestamp", 1), ("covariate", 3)):
        if key not in data:
            continue
        values = torch.atleast_1d(torch.as_tensor(data[key], device=data.edge_flow.device))
        if values.dim() != dims or len(values) != windows:
            form = [windows, "steps", "covariates"][:dims]
            raise InputError(
                f"'{key}' must have shape {form}, a row per window (got {list(values.shape)})"
            )
        check_finite(key, values)
        values = values.long() if key == "timestamp" else values.to(dtype)
        data[key] = values[data.batch[graph.ends[0]]][None] if disjoint else values[:, None]
