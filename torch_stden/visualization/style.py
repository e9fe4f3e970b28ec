"""The look that the plots share."""

from typing import Any

from matplotlib.axes import Axes

MODEL = "#1f66b5"
ACTUAL = "#30343b"
MUTED = "#b9bec6"
OTHERS = ("#d9822b", "#3d9a6b", "#9467bd", "#8c564b")


def axes(ax: Axes | None) -> Axes:
    """The given axes, or those of a new pyplot figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot  # picks a backend, which callers with axes do not need

    return pyplot.subplots(layout="constrained")[1]


def label(ax: Axes, title: str, x: str = "", y: str = "") -> None:
    """Name the plot. Users' ids appear here, so "$" starts no formula."""
    _title(ax, title)
    ax.set_xlabel(x)
    ax.set_ylabel(y, parse_math=False, usetex=False)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis="y", color=MUTED, alpha=0.35)
    ax.set_axisbelow(True)


def legend(ax: Axes, entries: dict[str, Any] | None = None, columns: int = 3) -> None:
    """Name the marks between the title and the plot, where the names can cover nothing."""
    if entries is None:
        handles, names = ax.get_legend_handles_labels()
        entries = dict(zip(names, handles, strict=True))
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0}
    look: dict[str, Any] = {"frameon": False, "fontsize": 9, "columnspacing": 1.2}
    ax.legend(entries.values(), list(entries), ncols=columns, handlelength=1.6, **place, **look)
    _title(ax, ax.get_title("left"), pad=8 + 14 * -(-len(entries) // columns))


def _title(ax: Axes, text: str, pad: float = 6) -> None:
    ax.set_title(text, loc="left", fontsize=11, pad=pad, parse_math=False, usetex=False)
