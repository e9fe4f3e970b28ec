"""A map of the network, with flows on its edges and potentials on its nodes."""

from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import CenteredNorm
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from ..data import Network
from ..errors import InputError
from .geometry import Drawing, middle
from .marks import FLOW_COLORS, Marks, boldness, flow_scale, mark_size
from .style import ACTUAL, MUTED, axes, label, legend

FEW_NODES = 200  # more dots, and their arrows, would hide the roads
_BAR: dict[str, Any] = {"location": "bottom", "fraction": 0.025, "aspect": 35, "pad": 0.01}


def plot_network(
    network: Network,
    ax: Axes | None = None,
    *,
    flow: ArrayLike | None = None,
    observed: ArrayLike | None = None,
    counted: ArrayLike | None = None,
    potential: ArrayLike | None = None,
    channel: str = "flow",
    title: str = "Network",
) -> Axes:
    """Draw the network by its coordinates or, if it has none, by its shape.

    Each edge is drawn to the right of its direction, so both sides of a road show. Edges
    without a flow are grey. Where others have none or only an estimate, counted edges are bold and
    outlined. Sensors, and counted edges too short to see, are dots.

    Args:
        network: The graph. Nodes whose coordinates are NaN are left out, with their edges.
        ax: Where to draw; by default a new figure.
        flow: One value for each edge, or for each edge in ``observed``.
        observed: The edge number of each value of ``flow``, as in `FlowDataset.observed`.
        counted: For each value of ``flow``, False if it is an estimate for an uncounted edge.
        potential: ``[N]``, or ``[N, Z]`` to show the mean over channels.
        channel: What ``flow`` measures, to name its colour bar.
        title: What the map shows.
    """
    values, is_counted = np.full(network.num_edges, np.nan), np.ones(network.num_edges, bool)
    if flow is not None:
        edges = np.arange(network.num_edges) if observed is None else _numpy(observed)
        values[edges] = _one_each(_numpy(flow), len(edges), "flow", "edge")
        if counted is not None:
            is_counted[edges] = _one_each(_numpy(counted), len(edges), "counted", "edge")
    is_counted &= np.isfinite(values)
    if potential is not None:
        potential = _numpy(potential)
        potential = potential.mean(axis=1) if potential.ndim == 2 else potential
        potential = _one_each(potential, network.num_nodes, "potential", "node")

    drawing, ax = Drawing.of(network), axes(ax)
    label(ax, f"{title} (schematic: no coordinates)" if drawing.schematic else title)
    ax.set_axis_off()
    ax.set_aspect("equal", adjustable="datalim")
    marks, scale = Marks.of(drawing, is_counted, network.sensors), flow_scale(values)
    colors = np.asarray(FLOW_COLORS.with_extremes(bad=MUTED)(scale.norm(values)))
    colors[:, 3] = np.where(np.isnan(values), 1, marks.opacity)
    bold = boldness(values, scale)
    order = np.lexsort((bold, np.isfinite(values)))  # the larger a flow, the higher it lies
    _draw_edges(ax, marks, order, colors, marks.width * bold, is_counted)
    if network.num_nodes <= FEW_NODES:
        _draw_arrows(ax, marks, marks.visible & (drawing.lengths > 0.04 * drawing.extent), colors)
    _draw_dots(ax, marks, order[marks.dotted[order]], colors)
    _draw_nodes(ax, drawing.nodes, potential, network.sensors)
    shown = np.isfinite(values) & (marks.visible | marks.dotted)
    if shown.any():
        extend = "max" if values[shown].max() > scale.get_clim()[1] else "neither"
        key = ax.figure.colorbar(scale, ax=ax, extend=extend, **_BAR)
        key.set_label(channel, parse_math=False, usetex=False)
        if not network.sensors and not is_counted.all():
            _name_the_kinds(ax, is_counted, shown & ~is_counted, np.isnan(values))
    return ax


def _draw_edges(
    ax: Axes,
    marks: Marks,
    order: np.ndarray,
    colors: np.ndarray,
    width: np.ndarray,
    counted: np.ndarray,
) -> None:
    def draw(edges: np.ndarray, colors: Any, extra: float = 0) -> None:
        if len(edges):
            lines = [marks.lines[edge] for edge in edges]
            ax.add_collection(LineCollection(lines, colors=colors, lw=width[edges] + extra))

    order = order[marks.visible[order]]
    below, above = order[~counted[order]], order[counted[order]]
    draw(below, colors[below])
    if len(below):
        draw(above, ACTUAL, extra=0.7 * marks.width.max())
    draw(above, colors[above])
    ax.autoscale_view()


def _draw_arrows(ax: Axes, marks: Marks, roomy: np.ndarray, colors: np.ndarray) -> None:
    if roomy.any():
        arrows = np.array([np.concatenate(middle(marks.lines[e])) for e in np.flatnonzero(roomy)])
        size = mark_size(len(roomy))
        shape: dict[str, Any] = {"headwidth": 4, "headlength": 5, "headaxislength": 4.5}
        inches: dict[str, Any] = {"units": "inches", "width": 0.025 * size, "scale": 8 / size}
        ax.quiver(*arrows.T, color=colors[roomy], pivot="mid", zorder=2.5, **shape, **inches)


def _draw_dots(ax: Axes, marks: Marks, edges: np.ndarray, colors: np.ndarray) -> None:
    if len(edges):
        x, y = np.transpose([middle(marks.lines[edge])[0] for edge in edges])
        size = mark_size(len(edges))
        ax.scatter(x, y, 60 * size**2, colors[edges], edgecolors=ACTUAL, lw=0.7 * size, zorder=4)


def _draw_nodes(ax: Axes, nodes: np.ndarray, potential: Any, sensors: bool) -> None:
    (x, y), size = nodes.T, mark_size(3 * len(nodes))
    if potential is not None and np.isfinite(potential + x + y).any():
        rim: dict[str, Any] = {"edgecolors": "#444", "lw": 0.6 * size**2, "zorder": 3}
        norm = CenteredNorm(np.nanmean(potential))  # only differences of a potential matter
        area = (25 if sensors else 80) * size**2
        dots = ax.scatter(x, y, s=area, c=potential, norm=norm, cmap="RdBu_r", **rim)
        ax.figure.colorbar(dots, ax=ax, label="potential", ticks=MaxNLocator(5), **_BAR)
    elif len(nodes) <= FEW_NODES and not sensors:
        ax.scatter(x, y, s=14 * size**2, color="#666b73", lw=0, zorder=3)


def _name_the_kinds(ax: Axes, *members: np.ndarray) -> None:
    color, outline = FLOW_COLORS(0.4), withStroke(linewidth=4.5, foreground=ACTUAL)
    kinds = {
        "counted": Line2D([], [], color=color, lw=3, path_effects=[outline]),
        "estimated": Line2D([], [], color=color, lw=1.5),
        "no value": Line2D([], [], color=MUTED, lw=1),
    }
    present = zip(kinds.items(), members, strict=True)
    legend(ax, {f"{name} ({n.sum():,})": line for (name, line), n in present if n.any()})


def _numpy(values: Any) -> np.ndarray:
    return values.numpy(force=True) if torch.is_tensor(values) else np.asarray(values)


def _one_each(values: np.ndarray, count: int, name: str, item: str) -> np.ndarray:
    if values.shape != (count,):
        raise InputError(
            f"'{name}' needs one value for each {item}, [{count}], got {list(values.shape)}. "
            "Choose a step and a channel."
        )
    return values
