from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.ndimage import convolve1d
from torch import Tensor

from ..series.calendar import DAY, Calendar
from ..series.storage import column_blocks, take_rows

FOLDS = 4
_SMOOTHING_SECONDS = 600


@dataclass(frozen=True, eq=False)
class Profile:
    """The usual flow per column, time of day, and working day or day off.

    Both tables are ``[rows, columns, channels]``; :func:`table_rows` finds a step's row. Without
    timestamps there is one row.

    Args:
        median: The seasonal median, which serves as a baseline.
        smooth: The same, averaged over ten minutes either side. Models read this one.
    """

    median: Tensor
    smooth: Tensor

    @classmethod
    def fit(cls, series: np.ndarray, calendar: Calendar | None) -> "Profile":
        shape = (*_grid(calendar), *series.shape[1:])
        median, smooth = np.empty(shape, np.float32), np.empty(shape, np.float32)
        _fit_median(series, np.arange(len(series)), calendar, median)
        _smooth(median, calendar, smooth)
        level = _levels(median)
        return cls(
            *(torch.from_numpy(_fill_gaps(t, level)).flatten(0, 1) for t in (median, smooth))
        )

    def cross_fit(self, series: np.ndarray, calendar: Calendar) -> np.ndarray:
        """Tables like ``smooth``, one after another, each without the days of one fold.

        A profile that has seen a model's training targets teaches it to trust the profile too much.
        """
        tables = np.empty((FOLDS, *_grid(calendar), *series.shape[1:]), np.float32)
        steps, level = np.arange(len(series)), self.smooth.mean(0).numpy()
        for fold, table in enumerate(tables):
            _fit_median(series, steps[folds(steps, calendar) != fold], calendar, table)
            _smooth(table, calendar, table)
            _fill_gaps(table, level)
        return tables.reshape(-1, *series.shape[1:])

    def state_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> "Profile":
        return cls(**state)


def table_rows(steps: np.ndarray, calendar: Calendar | None) -> np.ndarray:
    """The row of a profile's table for each step."""
    if calendar is None:
        return np.zeros_like(steps)
    seconds, (_, slots) = calendar.seconds(steps), _grid(calendar)
    return calendar.is_day_off(seconds) * slots + seconds % DAY // calendar.step_seconds


def folds(steps: np.ndarray, calendar: Calendar) -> np.ndarray:
    """Deals the days, or the steps if those are longer, to the folds in turn."""
    return calendar.seconds(steps) // max(DAY, calendar.step_seconds) % FOLDS


def _grid(calendar: Calendar | None) -> tuple[int, int]:
    return (1, 1) if calendar is None else (2, -(-DAY // calendar.step_seconds))


def _fit_median(
    series: np.ndarray, steps: np.ndarray, calendar: Calendar | None, out: np.ndarray
) -> None:
    # Line up the steps of each row of the table; -1 pads the shorter lines.
    rows = table_rows(steps, calendar)
    order = np.argsort(rows, kind="stable")
    rank = np.arange(len(steps)) - np.searchsorted(rows[order], rows[order])
    members = np.full((rank.max(initial=0) + 1, out.shape[0] * out.shape[1]), -1)
    members[rank, rows[order]] = steps[order]
    members = members.reshape(-1, *out.shape[:2])
    for block in column_blocks(series):
        out[:, :, block] = _nanmedian(take_rows(series[:, block], members))


def _nanmedian(values: np.ndarray) -> np.ndarray:
    """``np.nanmedian(values, 0)``, which is many times slower and warns about empty slices."""
    ordered = np.sort(values, 0)
    count = (~np.isnan(ordered)).sum(0, keepdims=True)
    low = np.take_along_axis(ordered, (count - 1).clip(0) // 2, 0)
    return (low + np.take_along_axis(ordered, count // 2, 0))[0] / 2


def _smooth(table: np.ndarray, calendar: Calendar | None, out: np.ndarray) -> None:
    radius = 0 if calendar is None else _SMOOTHING_SECONDS // calendar.step_seconds
    kernel = radius + 1.0 - abs(np.arange(-radius, radius + 1))
    for values, result in zip(table, out, strict=True):
        total, weight = (
            convolve1d(part, kernel, 0, np.float32, mode="wrap")
            for part in (np.nan_to_num(values), ~np.isnan(values))
        )
        with np.errstate(invalid="ignore"):
            result[:] = total / weight


def _levels(table: np.ndarray) -> np.ndarray:
    """Each column's mean, or for an empty column the median of the others."""
    level = torch.from_numpy(table).nanmean((0, 1)).numpy()
    return np.nan_to_num(np.where(np.isnan(level), _nanmedian(level), level))


def _fill_gaps(table: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Falls back on the other kind of day, and then on the column's level."""
    for fallback in (table[::-1], level):
        np.copyto(table, fallback, where=np.isnan(table))
    return table
