"""The look of a map's edges, which the picture and the report share."""

from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize

from .geometry import Drawing

FLOW_COLORS = ListedColormap(colormaps["viridis_r"](np.linspace(0.08, 1, 256)))
_MAP_POINTS = 400  # the side of a map on paper


class Marks(NamedTuple):
    """How each edge is drawn.

    Args:
        lines: Its points.
        width: Its width in points, for a flow of zero; the largest flow trebles it.
        visible: Whether it gets a line.
        dotted: Whether it gets a dot instead: a sensor, or a counted edge that would be overlooked.
        opacity: Below 1 for the other edges, where only a few are counted.
    """

    lines: list[np.ndarray]
    width: np.ndarray
    visible: np.ndarray
    dotted: np.ndarray
    opacity: np.ndarray

    @classmethod
    def of(cls, drawing: Drawing, counted: np.ndarray, sensors: bool) -> Marks:
        """Counted edges are as bold as their own number allows, however many others there are."""
        others = max(mark_size(len(counted)) * (0.7 if counted.any() else 1), 0.4)
        width = np.where(counted, 1.3 * mark_size(counted.sum()), others)
        lengths, extent = drawing.lengths, drawing.extent
        are_few = 0 < counted.mean() < 0.25
        shortest = 0.02 * extent if are_few else 0
        lines = drawing.lines(2.4 * width * ~(sensors & counted) * extent / _MAP_POINTS)
        dotted = counted & (lengths <= (np.inf if sensors else shortest))
        opacity = np.where(are_few & ~counted, 0.45, 1)
        return cls(lines, width, (lengths > 0) & ~dotted, dotted, opacity)


def mark_size(count: int) -> float:
    """1 for a few marks, and less the more there are."""
    return float(np.clip(12 / np.sqrt(max(count, 1)), 0.3, 1))


def flow_scale(flow: np.ndarray) -> ScalarMappable:
    """From zero or the lowest flow; a few very busy roads must not pale all others."""
    known = np.r_[0, flow[np.isfinite(flow)]]
    low, high = known.min(), np.quantile(known, 0.995, method="higher")
    return ScalarMappable(Normalize(low, high if high > low else low + 1), FLOW_COLORS)


def boldness(flow: np.ndarray, scale: ScalarMappable) -> np.ndarray:
    """The factor, from 1 to 3, by which a flow widens its line."""
    return 1 + 2 * (np.abs(np.nan_to_num(flow)) / np.abs(scale.get_clim()).max()).clip(max=1)
