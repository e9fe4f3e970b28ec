"""Forecasts of flows on the edges of a graph, with a graph neural ODE."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .forecasting import Forecaster

__version__ = "0.1.0"
__all__ = ["Forecaster", "__version__"]

_FOLDERS = "data datasets io loader nn training transforms utils visualization"


def __getattr__(name: str) -> Any:
    # Imports wait for first use, so that `stden --help` does not load torch.
    if name == "Forecaster":
        return import_module(".forecasting", __name__).Forecaster
    if name in _FOLDERS.split():
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
