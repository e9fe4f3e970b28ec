"""Forecasts of flows on the edges of a graph, with a graph neural ODE."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .estimation import estimate_flows
    from .forecasting import Forecaster

__version__ = "0.2.0"
__all__ = ["Forecaster", "__version__", "estimate_flows"]

_NAMES = {"Forecaster": "forecasting", "estimate_flows": "estimation"}
_FOLDERS = "data datasets estimation io loader nn training transforms utils visualization"


def __getattr__(name: str) -> Any:
    # Imports wait for first use, so that `stden --help` does not load torch.
    if name in _NAMES:
        return getattr(import_module(f".{_NAMES[name]}", __name__), name)
    if name in _FOLDERS.split():
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
