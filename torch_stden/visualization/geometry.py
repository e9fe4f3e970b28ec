"""Where a map draws each node and edge."""

from typing import NamedTuple

import numpy as np

from ..data import Network
from .layout import layout


class Drawing(NamedTuple):
    """A network in a plane, with NaN for what has no place.

    Args:
        nodes: Their positions, ``[N, 2]``.
        points: All edges' points, one edge after another, ``[P, 2]``.
        starts: Where each edge's points start, ``[E + 1]``.
        schematic: Whether the positions are made up, since the network has none.
    """

    nodes: np.ndarray
    points: np.ndarray
    starts: np.ndarray
    schematic: bool

    @classmethod
    def of(cls, network: Network) -> Drawing:
        lines = [line.numpy() for line in network.polylines()]
        points = np.concatenate(lines)
        if not np.isfinite(points).all(1).any():
            ends = network.edge_index.numpy()
            nodes = layout(ends, network.num_nodes)
            return cls(nodes, nodes[ends.T].reshape(-1, 2), 2 * np.arange(len(lines) + 1), True)
        nodes = np.full((network.num_nodes, 2), np.nan)
        if network.pos is not None:
            nodes = network.pos.numpy()
        aspect, starts = _aspect(points), np.cumsum([0, *map(len, lines)])
        return cls(nodes * aspect, points * aspect, starts, False)

    @property
    def extent(self) -> float:
        """The longer side of the map."""
        return float((np.nanmax(self.points, 0) - np.nanmin(self.points, 0)).max()) or 1.0

    @property
    def lengths(self) -> np.ndarray:
        return np.add.reduceat(np.hypot(*self._segments.T), self.starts[:-1])

    def lines(self, shift: float | np.ndarray) -> list[np.ndarray]:
        """Each edge's points, moved to its right by ``shift``, so both sides of a road show."""
        onward = _unit(self._segments)
        heading = _unit(onward + np.roll(onward, 1, 0))
        distance = np.repeat(np.broadcast_to(shift, len(self.starts) - 1), np.diff(self.starts))
        moved = self.points + distance[:, None] * heading[:, ::-1] * (1, -1)
        return np.split(moved, self.starts[1:-1])

    @property
    def _segments(self) -> np.ndarray:
        """From each point to the next of its edge; zero for an edge's last."""
        segments = np.roll(self.points, -1, 0) - self.points
        segments[self.starts[1:] - 1] = 0
        return segments


def middle(line: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The middle of a line's middle segment, and its direction."""
    before, after = line[(len(line) - 2) // 2 :][:2]
    return (before + after) / 2, _unit(after - before)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-300)


def _aspect(points: np.ndarray) -> tuple[float, float]:
    """Shortens degrees of longitude, where the coordinates look like those of one region."""
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    degrees = (np.abs([low, high]) <= (180, 80)).all() and (high - low < 20).all()
    return (np.cos(np.radians((low[1] + high[1]) / 2)) if degrees else 1, 1)
