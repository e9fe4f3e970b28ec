from .adjacency import Neighbors
from .base import DataFlow, Frontier
from .flows import (
    AdaptFlow,
    FastFlow,
    FullFlow,
    LayerwiseFlow,
    RelationFlow,
    SageFlow,
    WholeFlow,
    dataflow,
)
from .windows import WindowLoader

__all__ = [
    "AdaptFlow",
    "DataFlow",
    "FastFlow",
    "Frontier",
    "FullFlow",
    "LayerwiseFlow",
    "Neighbors",
    "RelationFlow",
    "SageFlow",
    "WholeFlow",
    "WindowLoader",
    "dataflow",
]
