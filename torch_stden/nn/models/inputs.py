"""Brings every accepted form of input to one layout, and results back to the input's."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data

from ...data.edge_order import check_edge_order
from ...errors import InputError
from ...features.declared import EDGE_SERIES, WINDOW_VALUES
from ...ops.cache import GraphCache
from ...ops.derived import GRAPH_KEYS, read_operators
from ...ops.operators import GraphOperators
from .repeated_graph import SHARED_KEYS, STATIC_KEYS, repeated_graph
from .validation import check_finite, check_series


class Layout(NamedTuple):
    """How the input differed from a static batch with a row per observed edge.

    Args:
        graph: The operators on the rows that the parts see.
        has_batch: Whether the input was a static batch.
        rows: The numbers of those rows' edges, if the input had rows for others too.
        mask: The observed edges, if the parts see the others too, as they do in an export.
    """

    graph: GraphOperators
    has_batch: bool
    rows: Tensor | None = None
    mask: Tensor | None = None

    def nodes(self, values: Tensor) -> Tensor:
        """Restores ``[..., B, rows, steps, channels]``."""
        return values if self.has_batch else values.flatten(-4, -3)

    def edges(self, values: Tensor) -> Tensor:
        """Like :meth:`nodes`; unobserved edges, if the input had them, get zeros."""
        if self.rows is not None:
            shape = (*values.shape[:-3], self.graph.whole.num_edges, *values.shape[-2:])
            values = values.new_zeros(shape).index_copy(-3, self.rows, values)
        return self.nodes(values if self.mask is None else values * self.mask[:, None, None])


class Inputs:
    """Prepares the ``Data`` that a model's parts see: a static batch, a row per observed edge.

    Args:
        input_dim: The channels of ``edge_flow``.
    """

    def __init__(self, input_dim: int) -> None:
        self.input_dim = input_dim
        self._graphs: GraphCache[tuple[GraphOperators, Tensor | None]] = GraphCache()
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
        check_edge_order(data)
        for key in ("edge_ends", *(key for key in EDGE_SERIES if not EDGE_SERIES[key].is_input)):
            del data[key]
        has_batch = data.edge_flow.dim() == 4
        if isinstance(given, Batch) and not has_batch:
            self._fold(data)
        tensors = _values(data, ("edge_observed", *GRAPH_KEYS))
        sizes = data.num_nodes, dtype, data.edge_flow.shape[-3:-2]
        graph, rows = self._graphs.get(_observed_graph, tensors, *sizes)
        check_series(data, graph.whole.num_edges, graph.num_edges, self.input_dim)
        layout = Layout(
            graph,
            has_batch,
            rows if data.edge_flow.size(-3) != graph.num_edges else None,
            data.edge_observed if rows is None and graph is not graph.whole else None,
        )
        _keep_observed_rows(data, graph, rows)
        _spread_over_edges(data, graph)
        data.graph, data.edge_index, data.edge_weight = graph, graph.edge_index, graph.edge_weight
        return data, layout

    def _fold(self, data: Data) -> None:
        """Makes a static batch of one repeated graph, unless it has attributes of unknown form."""
        known = {*SHARED_KEYS, *EDGE_SERIES, *WINDOW_VALUES, "batch", "ptr", "num_nodes"}
        if "ptr" not in data or not known.issuperset(data.keys()):
            return
        count, series = len(data.ptr) - 1, [key for key in EDGE_SERIES if key in data]
        if torch.compiler.is_compiling() or any(len(data[k]) != data.num_edges for k in series):
            return
        shared = self._repeats.get(repeated_graph, [data.ptr, *_values(data, SHARED_KEYS)])
        if shared is None:
            return
        for key in series:
            data[key] = data[key].unflatten(0, (count, len(data[key]) // count))
        data.update({**shared, "num_nodes": data.num_nodes // count})
        del data.batch, data.ptr


def _values(data: Data, keys: tuple[str, ...]) -> list[Any]:
    attributes = data.to_dict()
    return [attributes.get(key) for key in keys]


def _observed_graph(mask: Tensor | None, *values: Any) -> tuple[GraphOperators, Tensor | None]:
    """The operators on the observed edges, and those edges' numbers unless all keep a row."""
    *tensors, num_nodes, dtype, flow_rows = values
    given = {key: v for key, v in zip(GRAPH_KEYS, tensors, strict=True) if v is not None}
    graph = read_operators(given, num_nodes, dtype)
    if mask is None:
        return graph, None
    edges = graph.num_edges
    if mask.dtype != torch.bool or mask.shape != (edges,):
        raise InputError(f"'edge_observed' must be a boolean mask of shape [{edges}]")
    if not torch.compiler.is_exporting():
        rows = mask.nonzero().squeeze(1)
        return (graph, None) if len(rows) == edges else (graph.select(rows), rows)
    # In an export, no size may depend on the mask's values.
    if flow_rows == (edges,):
        return graph.masked(mask), None
    rows = (torch.arange(edges, device=mask.device) + edges * ~mask).argsort()[: flow_rows[0]]
    return graph.select(rows), rows


def _keep_observed_rows(data: Data, graph: GraphOperators, rows: Tensor | None) -> None:
    leading = data.edge_flow.shape[:-2]
    for key in filter(data.__contains__, EDGE_SERIES):
        values, dims = data[key], EDGE_SERIES[key].dims
        if values.shape[: len(leading)] != leading or values.dim() != len(leading) + dims:
            raise InputError(
                f"'{key}' must have shape {list(leading)} and then {dims} more sizes "
                f"(got {list(values.shape)})"
            )
        values = values if len(leading) == 2 else values.unsqueeze(0)
        if values.size(1) != graph.num_edges:
            values = values[:, rows]
        data[key] = values.to(graph.dtype)
        check_finite(key, data[key])
    for key in filter(data.__contains__, STATIC_KEYS):
        if data[key].shape[:1] != (graph.whole.num_edges,):
            raise InputError(
                f"'{key}' must have {graph.whole.num_edges} rows, one per edge "
                f"(got {list(data[key].shape)})"
            )
        if rows is not None:
            data[key] = data[key][rows]
        check_finite(key, data[key])


def _spread_over_edges(data: Data, graph: GraphOperators) -> None:
    """Gives values per window the leading shape ``[B, 1]``, or ``[1, edges]`` in a ``Batch``."""
    disjoint = "batch" in data and "ptr" in data and data.edge_flow.size(0) == 1
    windows = len(data.ptr) - 1 if disjoint else data.edge_flow.size(0)
    for key in filter(data.__contains__, WINDOW_VALUES):
        values = torch.atleast_1d(torch.as_tensor(data[key], device=data.edge_flow.device))
        if values.dim() != WINDOW_VALUES[key] or values.size(0) != windows:
            form = ", ".join([str(windows), *["*"] * (WINDOW_VALUES[key] - 1)])
            raise InputError(
                f"'{key}' must have shape [{form}], a row per window (got {list(values.shape)})"
            )
        check_finite(key, values)
        if values.is_floating_point():
            values = values.long() if key == "timestamp" else values.to(graph.dtype)
        data[key] = values[data.batch[graph.edge_index[0]]][None] if disjoint else values[:, None]
