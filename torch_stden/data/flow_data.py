import copy
import copyreg
from abc import ABCMeta
from functools import cache
from typing import Any

import torch
from torch_geometric.data import Data

_PER_WINDOW = (
    *("edge_flow", "edge_target", "edge_profile", "edge_trend", "edge_context"),
    *("timestamp", "covariate", "window"),
)


class FlowData(Data):
    """A :class:`~torch_geometric.data.Data` that batches ``grad_edge_index`` correctly.

    Row 0 of that attribute counts nodes and row 1 counts edges, so each needs its own offset.
    """

    def __inc__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        if key == "grad_edge_index":
            return value.new_tensor([[self.num_nodes], [self.edge_index.size(1)]])
        return super().__inc__(key, value, *args, **kwargs)


class StaticBatch(FlowData):
    """Windows over one graph: the series and timestamps have a leading batch dimension."""

    @property
    def num_graphs(self) -> int:
        return len(self.edge_flow)

    def split(self, size: int) -> list["StaticBatch"]:
        """Batches of at most ``size`` windows, which are views of this one."""
        pieces = [copy.copy(self) for _ in range(0, max(self.num_graphs, 1), size)]
        for key in filter(self.__contains__, _PER_WINDOW):
            for piece, values in zip(pieces, self[key].split(size), strict=True):
                piece[key] = values
        return pieces


class _Derived(ABCMeta):
    """Marks classes made at run time, which pickle cannot find by name."""


@cache
def flow_class(base: Any) -> Any:
    """The class that batches like :class:`FlowData` and is otherwise ``base``."""
    if issubclass(base, FlowData):
        return base
    if base is Data:
        return FlowData
    return _Derived(f"Flow{base.__name__}", (FlowData, base), {})


copyreg.pickle(_Derived, lambda derived: (flow_class, (derived.__bases__[1],)))
torch.serialization.add_safe_globals([FlowData, StaticBatch])
