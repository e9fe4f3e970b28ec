"""A map of the network, with flows on its edges and potentials on its nodes."""

from typing import Any

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import CenteredNorm, ListedColormap, Normalize
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from ..data import Network
from ..errors import InputError
from .layout import layout
from .style import MUTED, axes, label

MOST_NODES = 2000  # more dots would hide the roads
FLOW_COLORS = ListedColormap(colormaps["viridis_r"](np.linspace(0.08, 1, 256)))


def plot_network(
    network: Network,
    ax: Axes | None = None,
    *,
    flow: ArrayLike | None = None,
    observed: ArrayLike | None = None,
    potential: ArrayLike | None = None,
    channel: str = "flow",
) -> Axes:
    """Draw the network by its coordinates or, if it has none, by its shape.

    Each edge is drawn to the right of its direction, so both sides of a road show. Edges
    without a flow are grey. A sensor network shows its flows as dots.

    Args:
        network: The graph. Nodes whose coordinates are NaN are left out, with their edges.
        ax: Where to draw; by default a new figure.
        flow: One value for each edge, or for each edge in ``observed``.
        observed: The edge number of each value of ``flow``, as in `FlowDataset.observed`.
        potential: ``[N]``, or ``[N, Z]`` to show the mean over channels.
        channel: What ``flow`` measures, to name its colour bar.
    """
    edge_index = network.edge_index.numpy()
    values = np.full(network.num_edges, np.nan)
    if flow is not None:
        edges = np.arange(network.num_edges) if observed is None else _numpy(observed)
        values[edges] = _one_each(_numpy(flow), len(edges), "flow", "edge")
    if potential is not None:
        potential = _numpy(potential)
        potential = potential.mean(axis=1) if potential.ndim == 2 else potential
        potential = _one_each(potential, network.num_nodes, "potential", "node")

    mapped = network.pos is not None and np.isfinite(_numpy(network.pos)).all(axis=1).any()
    pos = _flat(_numpy(network.pos)) if mapped else layout(edge_index, network.num_nodes)
    ax = axes(ax)
    label(ax, "Network" if mapped else "Network (schematic: no coordinates)")
    ax.set_axis_off()
    ax.set_aspect("equal", adjustable="datalim")
    size = float(np.clip(12 / np.sqrt(max(network.num_edges, 1)), 0.2, 1))

    colors = _scale(values)
    if network.sensors:
        _draw_edges(ax, pos[edge_index], np.full_like(values, np.nan), colors, size)
        x, y = pos[edge_index].mean(axis=0).T
        ax.scatter(x, y, 90 * size**2, values, cmap=FLOW_COLORS, zorder=4, clim=colors.get_clim())
    else:
        _draw_edges(ax, pos[edge_index], values, colors, size)
    bar: dict[str, Any] = {"location": "bottom", "fraction": 0.03, "aspect": 30, "pad": 0.01}
    x, y = pos.T
    crowded = network.num_nodes > MOST_NODES
    if potential is not None:
        area = (4 if crowded else 25 if network.sensors else 100) * size**2
        rim: dict[str, Any] = {"edgecolors": "#444", "lw": 0 if crowded else 0.6 * size**2}
        norm = CenteredNorm(np.nanmean(potential))  # only differences of a potential matter
        nodes = ax.scatter(x, y, s=area, c=potential, norm=norm, cmap="RdBu_r", zorder=3, **rim)
        ax.figure.colorbar(nodes, ax=ax, label="potential", ticks=MaxNLocator(5), **bar)
    elif not crowded:
        ax.scatter(x, y, s=14 * size**2, color="#666b73", lw=0, zorder=3)
    if np.isfinite(values).any():
        extend = "max" if np.nanmax(values) > colors.norm.vmax else "neither"
        key = ax.figure.colorbar(colors, ax=ax, extend=extend, **bar)
        key.set_label(channel, parse_math=False, usetex=False)
    return ax


def _draw_edges(
    ax: Axes, ends: np.ndarray, values: np.ndarray, colors: ScalarMappable, size: float
) -> None:
    """Draw segments ``[2, E, 2]``; the larger a flow, the wider its line and the higher it lies."""
    strength = np.abs(np.nan_to_num(values))
    order = np.argsort(strength)
    (start, end), values, strength = ends[:, order], values[order], strength[order]
    length = np.linalg.norm(end - start, axis=1, keepdims=True)
    drawn = length[:, 0] > 0
    if not drawn.any():
        return
    heading = (end - start)[drawn] / length[drawn]
    extent = np.ptp(np.r_[start[drawn], end[drawn]], axis=0).max()
    shift = 0.007 * size**2 * extent  # about a line's width, on a map a few inches wide
    segments = np.stack([start[drawn], end[drawn]]) + shift * heading[:, ::-1] * (1, -1)

    rgba = colors.cmap.with_extremes(bad=MUTED)(colors.norm(values[drawn]))
    width = size * (1 + 3 * (strength[drawn] / np.abs(colors.get_clim()).max()).clip(max=1))
    ax.add_collection(LineCollection(list(segments.swapaxes(0, 1)), colors=rgba, linewidths=width))
    roomy = length[drawn, 0] > 0.04 * extent
    if roomy.any() and len(roomy) <= MOST_NODES:
        arrows = np.c_[0.45 * segments[0] + 0.55 * segments[1], heading][roomy]
        shape: dict[str, Any] = {"headwidth": 4, "headlength": 5, "headaxislength": 4.5}
        inches: dict[str, Any] = {"units": "inches", "width": 0.025 * size, "scale": 8 / size}
        ax.quiver(*arrows.T, color=rgba[roomy], pivot="mid", zorder=2, **shape, **inches)


def _scale(flow: np.ndarray) -> ScalarMappable:
    """From zero or the lowest flow; a few very busy roads must not pale all others."""
    known = np.r_[0, flow[np.isfinite(flow)]]
    low, high = known.min(), np.quantile(known, 0.995, method="higher")
    return ScalarMappable(Normalize(low, high if high > low else low + 1), FLOW_COLORS)


def _flat(pos: np.ndarray) -> np.ndarray:
    """Shorten degrees of longitude, where the coordinates look like those of one region."""
    low, high = np.nanmin(pos, axis=0), np.nanmax(pos, axis=0)
    degrees = (np.abs([low, high]) <= (180, 80)).all() and (high - low < 20).all()
    return pos * (np.cos(np.radians((low[1] + high[1]) / 2)), 1) if degrees else pos


def _numpy(values: Any) -> np.ndarray:
    return values.numpy(force=True) if torch.is_tensor(values) else np.asarray(values)


def _one_each(values: np.ndarray, count: int, name: str, item: str) -> np.ndarray:
    if values.shape != (count,):
        raise InputError(
            f"'{name}' needs one value for each {item}, [{count}], got {list(values.shape)}. "
            "Choose a step and a channel."
        )
    return values
