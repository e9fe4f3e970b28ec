"""Errors by steps ahead, and by epoch."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..errors import InputError
from .style import MODEL, OTHERS, axes, label, leave_room_for_legend


def plot_horizon_error(
    metrics: Mapping[str, Any], ax: Axes | None = None, *, metric: str = "mae"
) -> Axes:
    """Plot the error at each step ahead, for the model and the baselines.

    Args:
        metrics: The contents of a run's ``metrics.json``.
        ax: Where to draw; by default a new figure.
        metric: ``"mae"``, ``"rmse"`` or ``"mape"``.
    """
    part = metrics.get("part", "test")
    if metric not in metrics[part]["horizon"]:
        raise InputError(f"Unknown metric {metric!r}. Use one of {list(metrics[part]['horizon'])}.")
    ax = axes(ax)

    def draw(name: str, scores: Mapping[str, Any], **style: Any) -> None:
        errors = np.array(scores["horizon"][metric], dtype=float)
        ax.plot(np.arange(len(errors)) + 1, errors, marker="o", label=name, **style)

    draw("STDEN", metrics[part], color=MODEL, lw=2.2, ms=4, zorder=3)
    for (name, scores), color in zip(metrics["baselines"].items(), cycle(OTHERS)):
        draw(name.replace("_", " "), scores, color=color, lw=1.2, ms=2.5, ls="--")
    ax.set_ylim(0, 1.08 * ax.get_ylim()[1])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if metric == "mape":
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(frameon=False, ncols=2, fontsize="small", columnspacing=1, handlelength=1.5)
    name = "Test" if part == "test" else "Validation"
    label(ax, f"{name} error by horizon", "steps ahead", metric.upper())
    return ax


def plot_training(history: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot the validation MAE by epoch and, on a second scale, the training loss.

    Args:
        history: A table with the columns ``epoch``, ``train_loss`` and ``val_mae``.
        ax: Where to draw; by default a new figure.
    """
    ax = axes(ax)
    label(ax, "Training", "epoch", "validation MAE")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    epoch, error = history["epoch"], history["val_mae"]
    lines = ax.plot(epoch, error, "o-", color=MODEL, lw=2.2, ms=4, label="validation MAE")
    leave_room_for_legend(ax, 0.2)
    twin = ax.twinx()
    twin.spines["top"].set_visible(False)
    twin.set_ylabel("training loss")
    loss = history["train_loss"]
    lines += twin.plot(epoch, loss, "o--", color=OTHERS[0], lw=1.2, ms=2.5, label="training loss")
    twin.margins(y=0.4)  # or both curves would start and end at the same points
    twin.legend(handles=lines, frameon=False, fontsize="small", loc="upper right")
    return ax
