from .dataflows.adjacency import Neighbors
from .dataflows.base import DataFlow, Frontier
from .dataflows.flows import (
    AdaptFlow,
    FastFlow,
    FullFlow,
    LayerwiseFlow,
    RelationFlow,
    SageFlow,
    WholeFlow,
    dataflow,
)
from .patches import PatchLoader
from .windows import WindowLoader

__all__ = [
    "AdaptFlow",
    "DataFlow",
    "FastFlow",
    "Frontier",
    "FullFlow",
    "LayerwiseFlow",
    "Neighbors",
    "PatchLoader",
    "RelationFlow",
    "SageFlow",
    "WholeFlow",
    "WindowLoader",
    "dataflow",
]
