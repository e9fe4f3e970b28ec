"""Forecasts against counts: as a cloud, and by the hour of the day."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from ..evaluation.agreement import GOOD_GEH, agreement
from .forecast import Interval
from .style import ACTUAL, MODEL, OTHERS, label, legend

_MOST_DOTS = 20_000


def plot_agreement(table: pd.DataFrame, ax: Axes, unit: str, with_geh: bool) -> None:
    """A dot per row, between the lines at which GEH is 5."""
    shown = table.sample(min(len(table), _MOST_DOTS), random_state=0)
    alpha = float(np.clip(25 / np.sqrt(len(shown)), 0.15, 0.8))
    ax.scatter(shown["actual"], shown["forecast"], 6, MODEL, alpha=alpha, lw=0, rasterized=True)
    # A wild reading must not squeeze all others into a corner.
    low, high = np.quantile(shown[["actual", "forecast"]], [0.001, 0.999])
    low, high = min(1.15 * low, 0), 1.15 * high if high > 0 else 1
    ax.plot([low, high], [low, high], color=ACTUAL, lw=0.8, label="equal")
    if with_geh:
        mean = np.linspace(0, np.sqrt(high), 100) ** 2
        half = GOOD_GEH * np.sqrt(mean) / 2
        x, y = np.r_[(mean + half)[::-1], mean - half], np.r_[(mean - half)[::-1], mean + half]
        ax.plot(x, y, color=OTHERS[0], lw=1, ls="--", label=f"GEH {GOOD_GEH}")
    ax.set(xlim=(low, high), ylim=(low, high))
    label(ax, "Observed against forecast", "", f"forecast {unit}")
    ax.set_xlabel(f"observed {unit}", parse_math=False, usetex=False)
    legend(ax)


def plot_error_by_hour(backtest: pd.DataFrame, ax: Axes, unit: str) -> None:
    hours = agreement(backtest, backtest["time"].dt.hour)
    ax.bar(hours.index, hours["mae"], color=MODEL, label="MAE")
    mean_error = hours["bias"] * hours["actual"]
    ax.plot(hours.index, mean_error, "o-", color=OTHERS[0], ms=3, label="forecast less observed")
    _label_hours(ax, "Error by hour of the day", unit)


def plot_coverage_by_hour(backtest: pd.DataFrame, ax: Axes, interval: Interval) -> None:
    inside = backtest["actual"].between(backtest[interval.low], backtest[interval.high])
    hours = inside.groupby(backtest["time"].dt.hour).mean()
    ax.plot(hours.index, hours, "o-", color=MODEL, ms=4, clip_on=False, label="covered")
    ax.axhline(interval.percent / 100, color=ACTUAL, lw=0.8, ls="--", label="aim")
    ax.set_ylim(max(min(hours.min() - 0.05, 0.7), 0), 1)
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    _label_hours(ax, f"Coverage of the {interval.percent:g}% interval", "")


def _label_hours(ax: Axes, title: str, unit: str) -> None:
    ax.set(xlim=(-0.7, 23.7), xticks=range(0, 24, 3))
    label(ax, title, "hour of the day", unit)
    legend(ax)
