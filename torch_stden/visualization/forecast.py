"""One edge's forecast against what happened."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from ..errors import InputError
from .style import ACTUAL, MODEL, axes, label, legend

MOST_POINTS = 576  # two days of 5-minute steps; more would blur into a block


class Interval(NamedTuple):
    """The columns of a table's interval, and the share of values that it should hold."""

    low: str
    high: str
    percent: float


def interval(frame: pd.DataFrame) -> Interval | None:
    bounds = sorted((float(name[1:]), name) for name in frame.filter(regex=r"^q\d+(\.\d+)?$"))
    if len(bounds) < 2:
        return None
    return Interval(bounds[0][1], bounds[-1][1], bounds[-1][0] - bounds[0][0])


def plot_forecast(
    frame: pd.DataFrame,
    ax: Axes | None = None,
    *,
    edge: str | None = None,
    channel: str | None = None,
    step: int | None = None,
) -> Axes:
    """Plot one edge's forecast, its interval and, where the table has them, actual values.

    A single forecast is shown over its horizon. A backtest is shown at one number of steps
    ahead, for its last 576 times.

    Args:
        frame: A table from `Forecaster.predict` or `Forecaster.backtest`.
        ax: Where to draw; by default a new figure.
        edge: An edge or sensor id; by default the one with the largest forecasts.
        channel: By default the first.
        step: Steps ahead, for a backtest; by default the furthest.
    """
    kind = "sensor" if "sensor" in frame else "edge"
    absent = [name for name in ("time", "step", kind, "channel", "forecast") if name not in frame]
    if absent or frame.empty:
        fault = f"lacks the columns {absent}" if absent else "has no rows"
        raise InputError(f"The table {fault}. Plot the result of 'predict' or 'backtest'.")

    channel = frame["channel"].iloc[0] if channel is None else channel
    if frame["channel"].ne(channel).any():
        frame = _rows(frame, "channel", channel)
    if edge is None:
        edge = frame["forecast"].abs().groupby(frame[kind], observed=True).mean().idxmax()
    frame = _rows(frame, kind, edge)
    title = f"Forecast for {kind} {edge}"
    if "counted" in frame and not frame["counted"].any():
        title += " (no counter)"
    if step is not None or frame["step"].duplicated().any():
        step = frame["step"].max() if step is None else step
        frame = _rows(frame, "step", step)
        title += ", 1 step ahead" if step == 1 else f", {step} steps ahead"
    frame = frame.sort_values("time").tail(MOST_POINTS)

    ax, time = axes(ax), frame["time"]
    marker = "o" if len(frame) <= 48 else ""
    if "actual" in frame and frame["actual"].notna().any():
        ax.plot(time, frame["actual"], color=ACTUAL, lw=0.7, marker=marker, ms=3, label="actual")
    ax.plot(time, frame["forecast"], color=MODEL, lw=1.6, marker=marker, ms=4, label="forecast")
    if (bounds := interval(frame)) and frame[bounds.low].notna().any():
        band, name = (frame[bounds.low], frame[bounds.high]), f"{bounds.percent:g}% interval"
        ax.fill_between(time, *band, color=MODEL, alpha=0.2, lw=0, label=name)
    dated = pd.api.types.is_datetime64_any_dtype(time)
    if dated:
        locator = AutoDateLocator(tz=time.dt.tz, minticks=3, maxticks=9)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, tz=time.dt.tz))
    ax.margins(x=0.01)
    if 0 < 5 * (peak := frame["forecast"].abs().max()) < np.abs(ax.get_ylim()).max():
        # A wild reading may leave the plot, rather than flatten it.
        ax.set_ylim(*np.clip(ax.get_ylim(), -5 * peak * (frame["forecast"].min() < 0), 5 * peak))
    label(ax, title, "" if dated else "step", str(channel))
    legend(ax)
    return ax


def _rows(frame: pd.DataFrame, column: str, value: object) -> pd.DataFrame:
    rows = frame[frame[column] == value]
    if rows.empty:
        known = frame[column].drop_duplicates().head(5).tolist()
        raise InputError(f"The table has no {column} {value!r}. Choose one it has, as {known}.")
    return rows
