"""All four plots of a run on one page."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from numpy.typing import ArrayLike

from ..data import Network
from .forecast import plot_forecast
from .network import plot_network
from .scores import plot_horizon_error, plot_training


def overview(
    frame: pd.DataFrame,
    metrics: Mapping[str, Any],
    history: pd.DataFrame,
    network: Network,
    *,
    flow: ArrayLike | None = None,
    observed: ArrayLike | None = None,
    counted: ArrayLike | None = None,
    potential: ArrayLike | None = None,
    edge: str | None = None,
    channel: str | None = None,
    title: str | None = None,
    map_title: str = "Network",
) -> Figure:
    """Draw the network, a forecast, the error by horizon and the training curves.

    The arguments are those of `plot_forecast`, `plot_horizon_error`, `plot_training` and
    `plot_network`. The figure is made without pyplot, so it needs no display: call `savefig`.
    """
    figure = Figure(
        figsize=(14, 7.6), dpi=110, layout=ConstrainedLayoutEngine(w_pad=0.1, h_pad=0.08)
    )
    grid = figure.add_gridspec(1, 2, width_ratios=[6, 7])
    left, right = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    places: Any = [["forecast", "forecast"], ["horizon", "training"]]
    panels = right.subplot_mosaic(places, width_ratios=[3, 2])
    channel = plot_forecast(frame, panels["forecast"], edge=edge, channel=channel).get_ylabel()
    values = {"flow": flow, "observed": observed, "counted": counted, "potential": potential}
    plot_network(network, left.subplots(), **values, channel=channel, title=map_title)
    plot_horizon_error(metrics, panels["horizon"])
    if len(history):
        plot_training(history, panels["training"])
    else:
        panels["training"].remove()
    if title:
        figure.suptitle(title, fontsize=14, fontweight="bold", parse_math=False, usetex=False)
    return figure
