import copy
import copyreg
from abc import ABCMeta
from functools import cache
from typing import Any, Self

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from .edge_order import check_edge_order, regrouped


class FlowData(Data):
    """A :class:`~torch_geometric.data.Data` whose flows stay with their edges.

    :meth:`coalesce`, :meth:`sort` and :meth:`edge_subgraph` move them along. Once it has both
    ``edge_index`` and ``edge_flow``, it adds two attributes:

    - ``edge_ends``, ``[E, 2]``: the edge that each row belongs to, by which a model notices that
      another operation has moved the edges alone.
    - ``edge_observed``, all true unless given, so that fully and partly counted graphs batch.
    """

    def __setattr__(self, key: str, value: Any) -> None:
        super().__setattr__(key, value)
        if key in ("edge_index", "edge_flow"):
            self._record_edges()

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        if key in ("edge_index", "edge_flow"):
            self._record_edges()

    def _record_edges(self) -> None:
        index = self._store.get("edge_index")
        if "edge_flow" not in self._store or not isinstance(index, Tensor) or index.dim() != 2:
            return
        if "edge_ends" not in self._store:
            self.edge_ends = index.t()
        if "edge_observed" not in self._store:
            self.edge_observed = torch.ones(index.size(1), dtype=torch.bool, device=index.device)

    def __inc__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        if key == "grad_edge_index":  # row 0 counts nodes, and row 1 edges
            return value.new_tensor([[self.num_nodes], [self.edge_index.size(1)]])
        if key == "edge_ends":  # a subgraph's are still in the whole graph's numbers
            return max(self.num_nodes, int(value.max()) + 1 if value.numel() else 0)
        return super().__inc__(key, value, *args, **kwargs)

    def coalesce(self) -> Self:
        """Sorts the edges with their attributes, and merges parallel ones.

        Their flows add up, so merge before you scale. A sum is missing where any part is.
        """
        place, order = self._places(True).sort(stable=True)
        return self._regroup(order, place.unique_consecutive(return_inverse=True)[1])

    def sort(self, sort_by_row: bool = True) -> Self:
        """Sorts the edges with their attributes."""
        return self.edge_subgraph(self._places(sort_by_row).argsort(stable=True))

    def edge_subgraph(self, subset: Tensor) -> Self:
        """Keeps the edges in ``subset``, a mask or a list of numbers, with their attributes."""
        kept = torch.arange(self.num_edges, device=subset.device)[subset]
        part = self._regroup(kept, torch.arange(len(kept), device=subset.device))
        if len(kept) < self.num_edges and "fwd_edge_index" in self:
            part.fwd_edge_index = self.fwd_edge_index  # degrees changed: a model must refuse it
        return part

    def _places(self, by_source: bool) -> Tensor:
        source, target = self.edge_index.long()
        return source * self.num_nodes + target if by_source else target * self.num_nodes + source

    def _regroup(self, old: Tensor, new: Tensor) -> Self:
        check_edge_order(self)
        return copy.copy(self).update(regrouped(self, old, new))


class StaticBatch(FlowData):
    """Windows over one graph: the series and timestamps have a leading batch dimension."""

    @property
    def num_graphs(self) -> int:
        return len(self.edge_flow)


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


def make_flow_data(data: Data) -> Data:
    """Turns ``data`` into a :class:`FlowData` in place; it remains an instance of its class."""
    if not isinstance(data, Batch):
        # Data would store a plain assignment as one more attribute.
        object.__setattr__(data, "__class__", flow_class(data.__class__))
        data._record_edges()
    return data


copyreg.pickle(_Derived, lambda derived: (flow_class, (derived.__bases__[1],)))
torch.serialization.add_safe_globals([FlowData, StaticBatch])
