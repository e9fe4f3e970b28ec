"""Users' files in, forecasts out. Names load on first use, so that the CLI starts quickly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .options import ReadOptions

if TYPE_CHECKING:
    from .flows import read_flows
    from .graphs import read_graph
    from .write import atomic_path, read_forecast, write_table

_MODULES = {
    "read_flows": "flows",
    "read_graph": "graphs",
    "atomic_path": "write",
    "read_forecast": "write",
    "write_table": "write",
}

__all__ = ["ReadOptions", "atomic_path", "read_flows", "read_forecast", "read_graph", "write_table"]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
