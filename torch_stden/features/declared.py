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
    "edge_spread": EdgeSeries(2, "difference"),
    "edge_context": EdgeSeries(3, "difference"),
    "edge_trend": EdgeSeries(2, "difference"),
    "edge_scale": EdgeSeries(2, "difference"),
    "edge_zero": EdgeSeries(2, "flow"),  # where "no flow" lies once the flows are scaled
}
# Values that all edges of a window share, by their dimensions; the first counts the windows.
WINDOW_VALUES = {"timestamp": 1, "covariate": 3, "window": 1}

# The rows of `edge_context`, each a deviation from the profile, and the days that a change of
# level takes to show in it.
CONTEXTS = {
    "day before": 1,  # its deviation from its own profile
    "week before": 7,
    "same weekday": 14,
    "last three": 2.5,
    "any day": 3,
    "yesterday": 1,  # its reading, whatever kind of day it was
}
