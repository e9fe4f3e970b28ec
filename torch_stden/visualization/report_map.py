"""The report's map, as the values of an SVG drawing whose step the reader can choose."""

from typing import Any

import numpy as np
from matplotlib.colors import to_hex
from matplotlib.ticker import MaxNLocator

from ..data import Network
from .geometry import Drawing, middle
from .marks import FLOW_COLORS, Marks, boldness, flow_scale, mark_size
from .snapshot import Snapshot, spell_time

_SIDE, _MARGIN = 2000, 40  # in SVG units, of which a point on paper is about four
_MOST_VALUES = 500_000  # steps times edges, which bounds the file's size
_SHADES = 32


def report_map(network: Network, snapshot: Snapshot) -> dict[str, Any]:
    """What the template draws. It starts at the busiest step."""
    valued = np.isfinite(snapshot.flow).any(0)
    counted, drawing = snapshot.counted & valued, Drawing.of(network)
    marks = Marks.of(drawing, counted, network.sensors)
    low, high = np.nanmin(drawing.points, 0), np.nanmax(drawing.points, 0)
    zoom = np.array([1, -1]) * _SIDE / drawing.extent

    def place(points: np.ndarray) -> str:
        pixels = ((points - (low[0], high[1])) * zoom + _MARGIN).round().astype(int)
        return " ".join(map(str, pixels.ravel().tolist()))

    edges = np.flatnonzero(valued & (marks.visible | marks.dotted))
    edges = edges[np.lexsort((np.nanmax(np.abs(snapshot.flow[:, edges]), 0), counted[edges]))]
    stride = len(snapshot.times) * len(edges) // _MOST_VALUES + 1
    steps = range(0, len(snapshot.times), stride)
    flow = snapshot.flow[::stride, edges]
    scale, first = flow_scale(flow), int(np.nansum(np.abs(flow), 1).argmax())
    least, most = scale.get_clim()
    shade = np.interp(np.nan_to_num(flow), (least, most), (0, _SHADES - 1)).round().astype(int)
    ticks = [tick for tick in MaxNLocator(5).tick_values(least, most) if least <= tick <= most]
    links = [
        {
            "id": network.edge_id[edge],
            "counted": counted[edge],
            "width": round(4 * marks.width[edge], 1),
            "opacity": marks.opacity[edge],
            "line": place(marks.lines[edge]),
            "dot": place(middle(marks.lines[edge])[0]).split() if marks.dotted[edge] else None,
        }
        for edge in edges
    ]
    others = np.flatnonzero(~valued & marks.visible)
    kinds = {"counted": counted, "estimated": valued & ~counted, "no value": ~valued}
    return {
        "size": ((high - low) * np.abs(zoom) + 2 * _MARGIN).round().astype(int).tolist(),
        "schematic": drawing.schematic,
        "issued_at": spell_time(snapshot.issued_at),
        "links": links,
        "radius": round(15 * mark_size(marks.dotted.sum())),
        "others": "".join(f"M{place(marks.lines[edge])}" for edge in others),
        "others_width": round(4 * marks.width.min(), 1),
        "kinds": {} if network.sensors or counted.all() else {k: n.sum() for k, n in kinds.items()},
        "ticks": {f"{tick:,g}": (tick - least) / (most - least) for tick in ticks},
        "first": first,
        "steps": {
            "captions": [snapshot.caption(step + 1) for step in steps],
            "values": [" ".join(f"{v:.4g}" for v in row) for row in flow.tolist()],
            "shades": shade.tolist(),
            "colors": [to_hex(color) for color in FLOW_COLORS(np.linspace(0, 1, _SHADES))],
            "boldness": boldness(np.linspace(least, most, _SHADES), scale).round(2).tolist(),
        },
    }
