"""Errors by steps ahead, and by epoch."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..errors import InputError
from .style import MODEL, OTHERS, axes, label, legend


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
        marker = "o" if len(errors) <= 48 else ""
        ax.plot(np.arange(len(errors)) + 1, errors, marker=marker, label=name, **style)

    draw("STDEN", metrics[part], color=MODEL, lw=2.2, ms=4, zorder=3)
    for (name, scores), color in zip(metrics["baselines"].items(), cycle(OTHERS)):
        draw(name.replace("_", " "), scores, color=color, lw=1.2, ms=2.5, ls="--")
    # A hopeless baseline may leave the plot, rather than squeeze the others together.
    ours = np.fmax.reduce(np.array(metrics[part]["horizon"][metric], dtype=float)).item()
    ax.set_ylim(0, min(1.08 * ax.get_ylim()[1], 3 * ours if ours > 0 else np.inf))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if metric == "mape":
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    name = "Test" if part == "test" else "Validation"
    label(ax, f"{name} error by horizon", "steps ahead", metric.upper())
    legend(ax, columns=2)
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
    twin = ax.twinx()
    twin.spines["top"].set_visible(False)
    twin.set_ylabel("training loss")
    loss = history["train_loss"]
    lines += twin.plot(epoch, loss, "o--", color=OTHERS[0], lw=1.2, ms=2.5, label="training loss")
    twin.margins(y=0.2)  # or both curves would start and end at the same points
    legend(ax, {str(line.get_label()): line for line in lines}, columns=1)
    return ax
