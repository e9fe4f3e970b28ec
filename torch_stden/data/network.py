from collections import Counter
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from ..errors import InputError
from ..ops.checks import check_graph
from ..ops.sensors import sensor_graph


class Network:
    """A directed graph in the user's own ids.

    Args:
        edge_index: Source and target node numbers, ``[2, E]``.
        node_id: A name per node. Defaults to the node numbers.
        edge_id: A unique name per edge. Defaults to ``"source->target"``, with ``#2``, ``#3``
            and so on after the names of parallel edges.
        edge_weight: Connection strengths, ``[E]``. A distance or cost is not a weight.
        edge_attr: Static features in their own units, ``[E, D]``; NaN is missing.
        edge_attr_names: A name per static feature.
        pos: Node coordinates, ``[N, 2]``.
        sensors: Whether the measured edges stand for sensors; see :meth:`sensors_to_edges`.
        edge_shape: The edges' real courses, as all their points, ``[P, 2]``, and where each
            edge's points start, ``[E + 1]``. An edge without points is straight.
        crs: The coordinate system of ``pos`` and ``edge_shape``, as pyproj takes it; x is first.
    """

    def __init__(
        self,
        edge_index: Any,
        node_id: Iterable[Any] | None = None,
        edge_id: Iterable[Any] | None = None,
        edge_weight: Any = None,
        edge_attr: Any = None,
        edge_attr_names: Iterable[str] | None = None,
        pos: Any = None,
        sensors: bool = False,
        edge_shape: tuple[Any, Any] | None = None,
        crs: str | None = None,
    ) -> None:
        index = torch.as_tensor(edge_index)
        if node_id is None:
            node_id = range(int(index.max()) + 1 if index.numel() else 0)
        self.node_id = [str(name) for name in node_id]
        self.edge_weight = _optional(edge_weight, torch.float32)
        check_graph(index, self.edge_weight, self.num_nodes)
        self.edge_index = index.long().contiguous()
        self.edge_id = self._default_ids() if edge_id is None else [str(name) for name in edge_id]
        self.edge_attr = _optional(edge_attr, torch.float32)
        self.edge_attr_names = None if edge_attr_names is None else list(map(str, edge_attr_names))
        self.pos = _optional(pos, torch.float64)
        self.sensors = bool(sensors)
        self.edge_shape = None
        if edge_shape is not None:
            points = torch.as_tensor(edge_shape[0], dtype=torch.float64)
            self.edge_shape = (points, torch.as_tensor(edge_shape[1], dtype=torch.long))
        self.crs = None if crs is None else str(crs)
        self._check_sizes()

    @property
    def num_nodes(self) -> int:
        return len(self.node_id)

    @property
    def num_edges(self) -> int:
        return self.edge_index.size(1)

    @property
    def source_id(self) -> list[str]:
        return [self.node_id[node] for node in self.edge_index[0].tolist()]

    @property
    def target_id(self) -> list[str]:
        return [self.node_id[node] for node in self.edge_index[1].tolist()]

    def polylines(self) -> list[Tensor]:
        """Each edge's points from source to target, ``[P, 2]``; NaN where its ends are unknown."""
        pos = torch.full((self.num_nodes, 2), torch.nan) if self.pos is None else self.pos
        straight = list(pos[self.edge_index.T])
        if self.edge_shape is None:
            return straight
        points, starts = self.edge_shape
        lines = points.split(starts.diff().tolist())
        return [line if len(line) > 1 else ends for line, ends in zip(lines, straight, strict=True)]

    def sensors_to_edges(self) -> Network:
        """Makes node ``s`` the edge number ``s``, under the same id. The links follow."""
        parts = self.edge_weight, self.edge_attr, self.pos
        graph: dict[str, Any] = sensor_graph(self.edge_index, self.num_nodes, *parts, torch.nan)
        return Network(
            **graph,
            node_id=[f"{name}:{end}" for end in ("in", "out") for name in self.node_id],
            edge_id=self.node_id + [f"link:{name}" for name in self.edge_id],
            edge_attr_names=self.edge_attr_names,
            sensors=True,
            crs=self.crs,
        )

    def state_dict(self) -> dict[str, Any]:
        """The constructor's arguments, as values that ``weights_only`` loading accepts."""
        return dict(vars(self))

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> Network:
        return cls(**state)

    def _default_ids(self) -> list[str]:
        seen: Counter[str] = Counter()
        names = []
        for name in map("{}->{}".format, self.source_id, self.target_id, strict=True):
            seen[name] += 1
            names.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
        return names

    def _check_sizes(self) -> None:
        if len(self.edge_id) != self.num_edges:
            raise InputError(f"'edge_id' has {len(self.edge_id)} ids for {self.num_edges} edges")
        for name, ids in (("node_id", self.node_id), ("edge_id", self.edge_id)):
            if len(set(ids)) != len(ids):
                repeated = Counter(ids).most_common(1)[0][0]
                raise InputError(f"'{name}' must be unique, but {repeated!r} is repeated")
        attr = self.edge_attr
        if attr is not None and (attr.shape[:-1] != (self.num_edges,) or attr.isinf().any()):
            raise InputError(f"'edge_attr' must be finite, of shape [{self.num_edges}, features]")
        if attr is not None and len(self.edge_attr_names or attr.T) != attr.size(1):
            raise InputError(f"'edge_attr_names' needs a name for each of {attr.size(1)} features")
        if self.edge_shape is not None:
            points, starts = self.edge_shape
            if len(starts) != self.num_edges + 1 or points.shape != (starts[-1], 2):
                raise InputError(
                    f"'edge_shape' needs points [P, 2] and {self.num_edges + 1} starts"
                )
        if self.pos is not None and self.pos.shape != (self.num_nodes, 2):
            raise InputError(f"'pos' must have shape [{self.num_nodes}, 2]")

    def __repr__(self) -> str:
        return f"Network(num_nodes={self.num_nodes}, num_edges={self.num_edges})"


def _optional(values: Any, dtype: torch.dtype) -> Tensor | None:
    return None if values is None else torch.as_tensor(values, dtype=dtype)
