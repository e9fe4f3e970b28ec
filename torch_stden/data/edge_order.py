"""Keeps flows with their edges: moves them along, and notices where that was not done."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import scatter

from ..errors import InputError
from ..features.declared import EDGE_SERIES, WINDOW_VALUES
from ..ops.checks import may_read
from ..ops.gradient import gradient_entries


def regrouped(data: Data, old: Tensor, new: Tensor) -> dict[str, Any]:
    """The edge attributes once edge ``old[i]`` has become edge ``new[i]``, which never falls.

    Where edges merge, real numbers add up, a mask holds if it does for all, and anything else
    is that of the first edge.
    """
    first = old[new.diff(prepend=new.new_tensor([-1])) > 0]
    edge_index = data.edge_index[:, first]

    def move(values: Any, dim: int = 0) -> Any:
        if not isinstance(values, Tensor):
            return [values[i] for i in first] if isinstance(values, list) else values[first.numpy()]
        if values.dtype == torch.bool:
            return move((~values).float(), dim) == 0
        if values.is_floating_point() and len(first) < len(old):
            return scatter(values.index_select(dim, old), new, dim, len(first))
        return values.index_select(dim, first)

    moved = {key: move(data[key], data.__cat_dim__(key, data[key])) for key in _per_edge(data)}
    for key in filter(data.__contains__, EDGE_SERIES):
        values, dim = data[key], -1 - EDGE_SERIES[key].dims
        if values.size(dim) == data.num_edges:
            moved[key] = move(values, dim)
            continue
        rows = values.movedim(dim, 0)  # just the observed ones
        padded = rows.new_full((data.num_edges, *rows.shape[1:]), torch.nan)
        padded[data.edge_observed] = rows
        moved[key] = move(padded)[moved["edge_observed"]].movedim(0, dim)
    if "grad_edge_index" in data:
        moved["grad_edge_index"] = gradient_entries(edge_index)[0]
        moved["grad_edge_weight"] = data.grad_edge_weight.view(-1, 2)[first].flatten()
    return moved


def _per_edge(data: Data) -> list[str]:
    others = {*EDGE_SERIES, *WINDOW_VALUES, "ptr"}  # PyG goes by the size, which may be chance
    return [key for key in data.edge_attrs() if key not in others]


def check_edge_order(data: Data) -> None:
    """Raises unless the edges are those that ``edge_ends`` recorded, up to the nodes' numbers."""
    if "edge_ends" not in data or not may_read(data.edge_ends):
        return
    before, now = data.edge_ends.long(), data.edge_index.T.long()
    if before.shape != now.shape or not (before.equal(now) or _renumbered(before, now)):
        raise InputError(
            "an operation reordered, merged, added or removed edges after the flows were attached, "
            "so they no longer fit; change the graph first, or use data.coalesce() or data.sort(). "
            "If you moved the flows yourself, delete 'edge_ends'"
        )


def _renumbered(before: Tensor, now: Tensor) -> bool:
    pairs = torch.stack([before.flatten(), now.flatten()], 1).unique(dim=0)
    one_to_one = len(pairs) == len(before.unique()) == len(now.unique())
    # The same edges in another order can look like a renumbering, as on a ring.
    return one_to_one and not before.unique(dim=0).equal(now.unique(dim=0))
