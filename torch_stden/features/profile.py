from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy.ndimage import convolve1d
from torch import Tensor

from ..ops.missing import nanmean
from ..ops.order import nanmedian
from ..series.calendar import DAY, Calendar
from ..series.storage import column_blocks, take_rows
from .episodes import step_seconds
from .glitches import Habits, fit_habits
from .past_days import step_noise

_SMOOTHING_SECONDS = 600
INERTIA_HOURS = np.array([2.5, 3, 4, 6, 8, 12, 24])
_OTHER_KIND = 1.25  # how much worse than yesterday a day of the other kind is taken to be
_SAMPLED_STEPS = 200


@dataclass(frozen=True, eq=False)
class Profile:
    """What the training steps say of each column: its usual flows, and how much they vary.

    The tables are ``[rows, columns, channels]``, with a row per time of day, on working days and
    on days off; :func:`table_rows` finds a step's row. Without timestamps there is one row.

    Args:
        median: The seasonal median, which serves as a baseline.
        smooth: The same, averaged over ten minutes either side. Models read this one.
        scale: Half the mean change from one step to the next, where there is one,
            ``[columns, channels]``. It is NaN for a column without readings, whose tables hold the
            middle of the other columns' levels. Without it, all columns count as alike.
        inertia: For how many hours the latest reading says more than a day of the other kind,
            ``[channels]``. Without it, the least of ``INERTIA_HOURS`` serves.
        habits: The fields of :class:`.Habits`, stacked. Without it, no reading is a glitch.
    """

    median: Tensor
    smooth: Tensor
    scale: Tensor | None = None
    inertia: Tensor | None = None
    habits: Tensor | None = None

    @classmethod
    def fit(cls, series: np.ndarray, calendar: Calendar | None) -> Profile:
        shape = (*_grid(calendar), *series.shape[1:])
        median, scale = np.empty(shape, np.float32), np.empty(shape[2:], np.float32)
        members = _steps_by_row(len(series), calendar)
        for block in column_blocks(series):
            median[:, :, block] = nanmedian(take_rows(series[:, block], members))
            scale[block] = _scale(np.asarray(series[:, block]))
        # A column that reads only zeros has no scale of its own.
        others = np.nan_to_num(nanmedian(np.where(scale > 0, scale, np.nan)), nan=1)
        scale = np.where(scale == 0, others / 100, scale)
        level = _levels(median)
        tables = [_fill_gaps(table, level) for table in (median.copy(), _smooth(median, calendar))]
        filled, smooth = (torch.from_numpy(table).flatten(0, 1) for table in tables)
        inertia = None if calendar is None else _inertia(series, calendar)
        return cls(filled, smooth, torch.from_numpy(scale), inertia)

    def with_habits(self, series: np.ndarray, calendar: Calendar | None) -> Profile:
        rows, step = table_rows(np.arange(len(series)), calendar), step_seconds(calendar)
        habits = [
            fit_habits(np.asarray(series[:, block]), self.smooth.numpy()[rows, block], step)
            for block in column_blocks(series)
        ]
        return replace(self, habits=torch.from_numpy(np.concatenate(habits, 1)))

    def habits_of(self, columns: np.ndarray | None) -> Habits | None:
        if self.habits is None:
            return None
        habits = Habits(*self.habits.numpy())
        return habits if columns is None else habits.select(columns)

    def select(self, columns: Tensor) -> Profile:
        """The profile of ``columns``, in which -1 stands for a column without readings."""
        assert self.scale is not None
        level = torch.from_numpy(nanmedian(self.smooth.mean(0).numpy()))
        new = (columns < 0)[:, None]
        median, smooth = (level.where(new, t[:, columns]) for t in (self.median, self.smooth))
        scale = self.scale[columns].masked_fill(new, torch.nan)
        habits = None if self.habits is None else self.habits[:, columns].where(~new, torch.nan)
        return Profile(median, smooth, scale, self.inertia, habits)

    def state_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> Profile:
        return cls(**state)


def table_rows(steps: np.ndarray, calendar: Calendar | None) -> np.ndarray:
    """The row of a profile's table for each step."""
    if calendar is None:
        return np.zeros_like(steps)
    seconds, (_, slots) = calendar.seconds(steps), _grid(calendar)
    return calendar.is_day_off(seconds) * slots + seconds % DAY // calendar.step_seconds


def smoothing_kernel(calendar: Calendar | None) -> np.ndarray:
    """Triangular weights over ten minutes either side of a step."""
    radius = 0 if calendar is None else _SMOOTHING_SECONDS // calendar.step_seconds
    return (radius + 1 - abs(np.arange(-radius, radius + 1))).astype(np.float32)


def smoothed(values: np.ndarray, kernel: np.ndarray, axis: int) -> np.ndarray:
    """The weighted mean of the values that are not NaN, wrapping around at the ends."""
    total, weight = (
        convolve1d(part, kernel, axis, np.float32, mode="wrap")
        for part in (np.nan_to_num(values), ~np.isnan(values))
    )
    with np.errstate(invalid="ignore"):
        return np.divide(total, weight, out=total)


def _grid(calendar: Calendar | None) -> tuple[int, int]:
    return (1, 1) if calendar is None else (2, -(-DAY // calendar.step_seconds))


def _steps_by_row(count: int, calendar: Calendar | None) -> np.ndarray:
    """Lines up the steps of each row of the table; -1 pads the shorter lines."""
    rows, grid = table_rows(np.arange(count), calendar), _grid(calendar)
    order = np.argsort(rows, kind="stable")
    rank = np.arange(count) - np.searchsorted(rows[order], rows[order])
    members = np.full((rank.max(initial=0) + 1, grid[0] * grid[1]), -1)
    members[rank, rows[order]] = order
    return members.reshape(-1, *grid)


def _scale(values: np.ndarray) -> np.ndarray:
    scale = step_noise(np.diff(values, axis=0))
    return np.where(scale > 0, scale, np.fmax.reduce(abs(values)) / 20)


def _inertia(series: np.ndarray, calendar: Calendar) -> Tensor:
    """The first lag over which the middle series changes clearly more than over a day."""
    lags = np.ceil(INERTIA_HOURS * 3600 / calendar.step_seconds).astype(np.int64)
    steps = np.unique(np.linspace(lags[-1], len(series) - 1, _SAMPLED_STEPS).astype(np.int64))
    now = take_rows(series, steps)
    is_off, was_off = (calendar.is_day_off(calendar.seconds(steps - n)) for n in (0, lags[-1]))
    now[is_off != was_off] = np.nan
    changes = [nanmean(torch.from_numpy(abs(now - take_rows(series, steps - n))), 0) for n in lags]
    ratios = (torch.stack(changes[:-1]) / changes[-1]).nanmedian(1).values
    return torch.from_numpy(INERTIA_HOURS).float()[(ratios < _OTHER_KIND).cumprod(0).sum(0)]


def _smooth(table: np.ndarray, calendar: Calendar | None) -> np.ndarray:
    return np.stack([smoothed(kind, smoothing_kernel(calendar), 0) for kind in table])


def _levels(table: np.ndarray) -> np.ndarray:
    """Each column's mean, or for an empty column the median of the others."""
    level = torch.from_numpy(table).nanmean((0, 1)).numpy()
    return np.nan_to_num(np.where(np.isnan(level), nanmedian(level), level))


def _fill_gaps(table: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Falls back on the other kind of day, and then on the column's level."""
    for fallback in (table[::-1], level):
        np.copyto(table, fallback, where=np.isnan(table))
    return table
