"""Finds wild readings, such as a counter's overflow, so that they can count as missing."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.ndimage import maximum_filter1d, minimum_filter1d
from torch import Tensor

from ..ops.order import nanquantile
from ..series.calendar import DAY, Calendar
from ..series.storage import column_blocks, scratch, take_rows

MARGIN = 4  # a wild reading is more than this many times its series' high level
_HIGH = 0.95
_LEAP, _LEAP_DAYS = 8, 5  # a factor that is out of all proportion, and the days that prove it
_FEWEST_READINGS = 10
_STRETCHES = 16  # of training; a counter may run wild in half of them
_LASTING_READINGS, _LASTING_SECONDS = 3, 1800
_MEMORY_STEPS, _MEMORY_SECONDS = 28, 7 * DAY


class Cells(NamedTuple):
    """Places in a series ``[steps, columns, channels]``, which it can index."""

    step: np.ndarray
    column: np.ndarray
    channel: np.ndarray


@dataclass(frozen=True, eq=False)
class Guard:
    """What a series can plausibly read. The verdict on a reading depends on no later one.

    A reading is wild if it is over four times its series' high level, or negative in a channel
    that is not signed. A level that lasts, with readings that differ from one another, becomes the
    high level for a week, so a real change is followed and a stuck counter is not. A level that is
    out of all proportion, to its series and to the network, must come back for five days first,
    going down as well as up. A brief peak passes when it comes for the third day or week running.

    Args:
        high: Each series' high level, ``[columns, channels]``. NaN is unknown: the highest of the
            other series then serves, until the series has been read for a day.
        signed: Whether a channel can be negative, ``[channels]``.
    """

    high: Tensor
    signed: Tensor

    @classmethod
    def fit(cls, series: np.ndarray) -> Guard:
        """Takes the high levels from the 95th percentile of the readings that are not zero."""
        high, signed = np.empty(series.shape[1:], np.float32), np.zeros(series.shape[2], bool)
        for block in column_blocks(series):
            values = np.asarray(series[:, block])
            high[block] = _high_level(values)
            for channel in np.flatnonzero(~signed):
                readings = values[..., channel]
                # Markers for a missing value, such as -1, are few, and an overflow is far out.
                plausible = (readings < 0) & ~(-readings > MARGIN * high[block, channel])
                signed[channel] = len(np.unique(readings[plausible])) > 2 or (
                    np.mean(readings < 0) > 0.25
                )
        return cls(torch.from_numpy(high), torch.from_numpy(signed))

    @classmethod
    def open(cls, columns: int, channels: int) -> Guard:
        """A guard that lets every reading pass."""
        return cls(
            torch.full((columns, channels), torch.inf), torch.ones(channels, dtype=torch.bool)
        )

    def wild(self, series: np.ndarray, calendar: Calendar | None) -> Cells:
        """The wild readings of ``series``."""
        high, signed = self.high.numpy(), self.signed.numpy()
        highest = np.nan_to_num(np.fmax.reduce(high), nan=np.inf, posinf=np.inf)
        step = np.inf if calendar is None else calendar.step_seconds
        lasting = max(_LASTING_READINGS, int(_LASTING_SECONDS // step))
        memory = max(_MEMORY_STEPS, int(_MEMORY_SECONDS // step))
        day, found = memory // 7, [np.empty((3, 0), np.int64)]
        for block in column_blocks(series):
            values = np.asarray(series[:, block])
            least, most = np.fmin.reduce(values), np.fmax.reduce(values)
            suspect = np.fmax(most, -least) > MARGIN * np.nan_to_num(high[block], posinf=np.inf)
            for column, channel in zip(*np.nonzero(suspect | ((least < 0) & ~signed)), strict=True):
                readings, at = values[:, column, channel], (block.start + column, channel)
                reached = _reached_level(abs(readings), lasting, np.not_equal)
                level = np.fmax(high[at], _remembered(reached, memory))
                if np.isnan(high[at]):  # its first hours may be a night's
                    level[: np.argmax(level > 0) + int(DAY // step)] = np.nan
                own = np.where(np.isnan(high[at]), highest[channel], high[at])
                fallen = _reached_level(abs(readings), lasting, np.less)  # a total only rises
                daily = _trailing(maximum_filter1d, fallen, day)
                proven = _remembered(_trailing(minimum_filter1d, daily, _LEAP_DAYS * day), memory)
                most = np.fmax(max(_LEAP * own, highest[channel]), MARGIN * proven)
                wild = abs(readings) > np.minimum(
                    MARGIN * np.where(np.isnan(level), own, level), most
                )
                if calendar is not None:
                    is_brief = _trailing(maximum_filter1d, reached, day) <= MARGIN * own
                    is_peak = is_brief & (abs(readings) <= _LEAP * MARGIN * own)
                    wild &= ~(is_peak & _recurs(abs(readings), calendar.step_seconds))
                steps = np.flatnonzero(wild | ((readings < 0) & ~signed[channel]))
                found.append(np.stack(np.broadcast_arrays(steps, *at)))
        return Cells(*np.concatenate(found, 1))

    def select(self, columns: Tensor) -> Guard:
        """The guard of ``columns``, in which -1 stands for a column without readings."""
        return Guard(self.high[columns].masked_fill((columns < 0)[:, None], torch.nan), self.signed)

    def state_dict(self) -> dict[str, Any]:
        return dict(vars(self))


def without(series: np.ndarray, cells: Cells) -> np.ndarray:
    """``series`` with NaN in ``cells``; it is copied only if there are any."""
    if not len(cells.step):
        return series
    guarded = scratch(series.shape)
    guarded[:] = series
    guarded[cells] = np.nan
    return guarded


def _high_level(values: np.ndarray) -> np.ndarray:
    change = abs(np.diff(values, axis=0, prepend=np.float32(np.nan)))
    # A stuck counter repeats itself, so repeats are left out, and so is what dwarfs the rest.
    sizes = np.where((values != 0) & (change != 0), abs(values), np.nan)
    peaks = [np.fmax.reduce(part, initial=np.nan) for part in np.array_split(sizes, _STRETCHES)]
    usual = np.fmin(nanquantile(sizes, 0.75), nanquantile(np.stack(peaks), 0.5))
    sizes[sizes > _LEAP * usual] = np.nan
    resolution = np.nan_to_num(np.fmin.reduce(np.where(change > 0, change, np.nan)))
    high = nanquantile(sizes, _HIGH)
    high += 2 * np.fmin(resolution, high)  # a few more vehicles are never wild
    return np.where((~np.isnan(sizes)).sum(0) < _FEWEST_READINGS, np.nan, high)


def _reached_level(sizes: np.ndarray, lasting: int, counts: np.ufunc) -> np.ndarray:
    """At each step, the least of the last ``lasting`` readings whose change ``counts``."""
    steps = np.flatnonzero(~np.isnan(sizes))
    steps = steps[counts(np.diff(sizes[steps], prepend=np.nan), 0)]
    level = np.zeros_like(sizes)
    level[steps] = _trailing(minimum_filter1d, sizes[steps], lasting)
    return level


def _recurs(sizes: np.ndarray, step: int) -> np.ndarray:
    """Whether both of the last two days, or weeks, read half as much or more at that time."""
    found = np.zeros(len(sizes), bool)
    for lag in filter(None, (DAY // step, 7 * DAY // step)):
        last, before = take_rows(sizes, np.arange(len(sizes)) - [[lag], [2 * lag]])
        is_marker = (sizes == last) & (last == before)
        found |= (sizes <= 2 * np.minimum(last, before)) & ~is_marker
    return found


def _remembered(level: np.ndarray, memory: int) -> np.ndarray:
    level = _trailing(maximum_filter1d, level, memory)
    return np.where(level > 0, level, np.nan)


def _trailing(extreme: Any, values: np.ndarray, steps: int) -> np.ndarray:
    return extreme(values, steps, mode="constant", origin=(steps - 1) // 2)
