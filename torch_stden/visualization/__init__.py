"""Pictures of forecasts, errors, training and the network.

Each `plot_*` function takes plain data and optional matplotlib axes, and returns the axes.
"""

from .forecast import plot_forecast
from .network import plot_network
from .report import write_report
from .scores import plot_horizon_error, plot_training
from .summary import overview

__all__ = [
    "overview",
    "plot_forecast",
    "plot_horizon_error",
    "plot_network",
    "plot_training",
    "write_report",
]
