"""The inputs of a window, each declared once: batching, checks and scaling read these tables."""

from typing import Literal, NamedTuple


class EdgeSeries(NamedTuple):
    """An input with a row per edge; a static batch puts the windows before the edges.

    Args:
        dims: The dimensions that follow the edges. The last holds the channels.
        unit: A ``"flow"`` is shifted and scaled, and a ``"difference"`` of flows only scaled.
        is_input: False for what a model must not read.
    """

    dims: int
    unit: Literal["flow", "difference", "none"]
    is_input: bool = True


EDGE_SERIES = {
    "edge_flow": EdgeSeries(2, "flow"),
    "edge_target": EdgeSeries(2, "flow", is_input=False),
    "edge_profile": EdgeSeries(2, "flow"),
    "edge_trend": EdgeSeries(2, "difference"),
    "edge_context": EdgeSeries(3, "difference"),
}
# Values that all edges of a window share, by their dimensions; the first counts the windows.
WINDOW_VALUES = {"timestamp": 1, "covariate": 3, "window": 1}
