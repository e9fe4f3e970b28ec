"""The regular time grid under a set of readings: its step, its ends and its limits."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from ...errors import InputError
from ...series.calendar import DAY
from ..messages import notice
from ..options import ReadOptions
from ..readings.records import Records
from ..tables.codes import first_row
from .clock_changes import instants
from .steps import HOUR, find_step, regular_times
from .zones import to_index, wall_clock

MAX_VALUES = 2_000_000_000
_SAMPLE = 200_000


@dataclass
class Grid:
    """Where the readings belong.

    Args:
        cell: Each reading's place in a flat ``[steps, series]``. A spare cell past the end takes
            the readings that have no step.
        steps: The number of steps.
        time: The start of each step, if the stamps are dates.
        closes: Whether the stamps marked the ends of the steps.
    """

    cell: np.ndarray
    steps: int
    time: pd.DatetimeIndex | None
    closes: bool = False


def lay_out(records: Records, options: ReadOptions) -> Grid:
    """Put each reading on the step that its stamp starts or closes."""
    stamps, count = records.stamps, len(records.keys)
    mark = "start" if stamps.mark == "start" else options.stamp or stamps.mark
    codes, times, zone = instants(records, options.timezone, mark == "end")

    def describe(time: int) -> str:
        place = records.where(first_row(codes, int(np.argmax(times == time))))
        return f"{place}: the time {to_index(np.array([time]), zone)[0] if stamps.dated else time}"

    # A code of -1 takes the spare entry at the end.
    is_used = np.zeros(len(times) + 1, bool)
    is_used[codes] = True
    if stamps.dated:
        is_used[:-1] &= ~_strays(times, is_used[:-1], codes, describe)
    is_used[-1] = False
    if not is_used.any():
        raise InputError(f"{records.where(0)}: no reading has a time that exists. Check the zone.")
    times = np.where(is_used[:-1], times, times[is_used.argmax()])
    distinct, time, closes = np.unique(times), None, False
    if stamps.dated:
        key, sampled = _sample(records, codes, is_used)
        step = find_step(_gaps(key, times[sampled]), distinct, options, records.where(0))
        placed, zone = _on_regular_clock(times, step, zone)
        origin, slots, is_last_moment = _snap(placed, step, key, sampled, zone, mark != "start")
        closes = mark == "end" or is_last_moment
        origin += (int(slots.min()) - closes) * step
    else:
        slots = times // max(int(np.gcd.reduce(np.diff(distinct))), 1)
    slots = slots - slots.min()
    _refuse_sparse(slots, times, records, describe)
    steps = int(slots.max()) + 1
    if stamps.dated:
        time = regular_times(to_index(np.array([origin]), zone)[0], step, steps)
    cell = (np.where(is_used, np.pad(slots, (0, 1)), steps) * count).astype(np.int32)[codes]
    cell += records.key
    return Grid(np.minimum(cell, steps * count, out=cell), steps, time, closes)


def _sample(records: Records, codes: np.ndarray, is_used: np.ndarray) -> tuple[np.ndarray, ...]:
    """The series and time codes of enough series' readings to show the step."""
    every = min(len(codes) // _SAMPLE, len(records.keys) // 8)
    rows = np.flatnonzero((np.arange(len(records.keys)) % max(every, 1) == 0)[records.key])
    rows = rows[is_used[codes[rows]]]
    return records.key[rows].astype(np.int64), codes[rows]


def _gaps(key: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The times between one series' successive readings."""
    ordered = np.sort(key << 40 | (times - times.min()))
    gaps = np.diff(ordered)[np.diff(ordered >> 40) == 0]
    return gaps[gaps > 0]


def _on_regular_clock(
    times: np.ndarray, step: int, zone: tzinfo | None
) -> tuple[np.ndarray, tzinfo | None]:
    """Days and shifts follow the local clock, on which they are regular."""
    if isinstance(zone, ZoneInfo) and zone.key != "UTC" and step > HOUR:
        wall = wall_clock(times, zone)
        if len(np.unique(wall % step)) <= len(np.unique(times % step)):
            return wall, None
    return times, zone


def _snap(
    times: np.ndarray,
    step: int,
    key: np.ndarray,
    codes: np.ndarray,
    zone: tzinfo | None,
    may_close: bool,
) -> tuple[int, np.ndarray, bool]:
    """The origin, each time's step number from there, and whether 00:14 stood for 00:15."""
    ahead = int(wall_clock(times[:1], zone)[0] - times[0])
    phases, counts = np.unique((times[codes] + ahead) % step, return_counts=True)
    phase = int(phases[counts.argmax()]) if counts.max() > len(codes) / 2 else 0
    if may_close and step - phase in (1, 60) and step >= 5 * (step - phase):
        return -ahead, (times + ahead + step // 2) // step, True
    origin = (round(phase / 60) * 60 if step >= 60 else phase) - ahead
    nearest, earlier = (times - origin + step // 2) // step, (times - origin + step // 10) // step
    if np.array_equal(nearest, earlier):
        return origin, nearest, False

    def filled(slots: np.ndarray) -> int:
        return len(np.unique(key << 32 | (slots - slots.min())[codes]))

    # A feed may stamp its readings late by most of a step. The right cut keeps them apart.
    return origin, max([nearest, (times - origin) // step, earlier], key=filled), False


def _strays(
    times: np.ndarray, is_used: np.ndarray, codes: np.ndarray, describe: Callable[[int], str]
) -> np.ndarray:
    """Which times belong to a few rows that lie far before or after all the others."""
    distinct = np.unique(times[is_used])
    stray = np.zeros(len(times), bool)
    if len(distinct) < 2:
        return stray
    gaps, middle = np.diff(distinct), (len(distinct) - 1) // 2
    usual = np.quantile(gaps, 0.5, method="lower") if len(gaps) > 1 else DAY
    span = distinct[(3 * len(distinct) - 4) // 4] - distinct[len(distinct) // 4]
    cuts = np.flatnonzero(gaps > max(2 * span, 30 * usual, min(30 * DAY, 5000 * usual)))
    for cut in cuts:
        beyond = is_used & ((times > distinct[cut]) if cut >= middle else (times <= distinct[cut]))
        rows = np.count_nonzero(np.pad(beyond, (0, 1))[codes])
        if (beyond & ~stray).any() and rows <= max(len(codes) / 100, min(3, len(codes) / 3)):
            stray |= beyond
            others = f" with {rows - 1} more" if rows > 1 else ""
            first = describe(distinct[cut + (cut >= middle)])
            notice(f"{first} lies far from all others, so its reading was skipped{others}.")
    return stray


def _refuse_sparse(
    slots: np.ndarray, times: np.ndarray, records: Records, describe: Callable[[int], str]
) -> None:
    filled = np.unique(slots)
    steps = int(filled[-1]) + 1
    if steps > max(100 * len(filled), 10_000):
        gap = int(np.diff(filled).argmax())
        stray = filled[gap if 2 * gap < len(filled) - 1 else gap + 1]
        raise InputError(
            f"{describe(times[np.argmax(slots == stray)])} borders a gap that leaves over 99% of "
            f"{steps:,} steps empty. Correct or remove the rows on that side of it."
        )
    if steps * len(records.keys) * len(records.channels) > MAX_VALUES:
        raise InputError(
            f"{records.where(0)}: {steps:,} steps of {len(records.keys):,} series are past the "
            f"limit of {MAX_VALUES:,} values. Check the id columns, read a shorter span, or use a "
            ".npy file, which is memory-mapped."
        )
