"""The look that the plots share."""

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
    ax.set_title(title, loc="left", fontsize=11, parse_math=False, usetex=False)
    ax.set_xlabel(x)
    ax.set_ylabel(y, parse_math=False, usetex=False)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis="y", color=MUTED, alpha=0.35)
    ax.set_axisbelow(True)


def leave_room_for_legend(ax: Axes, share: float) -> None:
    """Raise the top of the plot by a ``share`` of its height."""
    low, high = ax.get_ylim()
    ax.set_ylim(low, high + share * (high - low), auto=None)
