from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .calendar import DAY, Calendar
from .series import column_blocks, take_rows


@dataclass(frozen=True, eq=False)
class Profile:
    """The usual flow per column, time of day, and working day or day off.

    Without timestamps it is one value per column.

    Args:
        median: The seasonal median, ``[kinds of day * slots, columns, channels]``.
    """

    median: Tensor

    @classmethod
    def fit(cls, series: np.ndarray, calendar: Calendar | None) -> "Profile":
        steps = np.arange(len(series))
        rows = _rows(steps, calendar)
        kinds, slots = (1, 1) if calendar is None else (2, _slots(calendar))
        # Line up the steps of each row of the table; -1 pads the shorter lines.
        order = np.argsort(rows, kind="stable")
        rank = steps - np.searchsorted(rows[order], rows[order])
        members = np.full((rank.max() + 1, kinds * slots), -1)
        members[rank, rows[order]] = order
        table = np.empty((kinds, slots, *series.shape[1:]), np.float32)
        for block in column_blocks(series):
            usual = nanmedian(take_rows(series[:, block], members))
            table[:, :, block] = usual.reshape(kinds, slots, *usual.shape[1:])
        return cls(torch.from_numpy(_fill_gaps(table)).flatten(0, 1))

    def seasonal(
        self, steps: np.ndarray, calendar: Calendar | None, columns: np.ndarray | None = None
    ) -> np.ndarray:
        """The median at ``steps``, ``[*steps.shape, columns, channels]``."""
        return take_rows(self.median.numpy(), _rows(steps, calendar), columns)

    def state_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> "Profile":
        return cls(**state)


def nanmedian(values: np.ndarray) -> np.ndarray:
    """``np.nanmedian(values, 0)``, which is many times slower and warns about empty slices."""
    ordered = np.sort(values, 0)
    count = (~np.isnan(ordered)).sum(0, keepdims=True)
    low = np.take_along_axis(ordered, (count - 1).clip(0) // 2, 0)
    return (low + np.take_along_axis(ordered, count // 2, 0))[0] / 2


def _slots(calendar: Calendar) -> int:
    return -(-DAY // calendar.step_seconds)


def _rows(steps: np.ndarray, calendar: Calendar | None) -> np.ndarray:
    if calendar is None:
        return np.zeros_like(steps)
    seconds = calendar.seconds(steps)
    return calendar.is_day_off(seconds) * _slots(calendar) + seconds % DAY // calendar.step_seconds


def _fill_gaps(table: np.ndarray) -> np.ndarray:
    """Falls back on the other kind of day, then the column's median, then the channel's."""
    for axes in (1, 2, 3):
        gaps = np.isnan(table)
        if gaps.any():
            np.copyto(table, nanmedian(table.reshape(-1, *table.shape[axes:])), where=gaps)
    return np.nan_to_num(table, copy=False)
