"""The regular time grid under a set of readings: its step, its ends and its limits."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from ...errors import InputError
from ...series.calendar import DAY
from ..options import ReadOptions
from ..tables.codes import by_block, first_row, look_up
from ..tables.records import Records
from .zones import HOUR, instants, to_index, wall_clock

MAX_VALUES = 2_000_000_000
_ROUND_MINUTES = (1, 2, 3, 5, 10, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720, 1440)
_ROUND_STEPS = np.array([10, 20, 30, *(60 * minutes for minutes in _ROUND_MINUTES)])
_SAMPLE = 200_000


@dataclass
class Grid:
    """Each reading's place in a flat ``[steps, series]``, the number of steps, and their times.

    A spare cell past the end takes the readings that have no step.
    """

    cell: np.ndarray
    steps: int
    time: pd.DatetimeIndex | None


def parse_step(text: str, option: str = "--step") -> int:
    """A duration such as ``5min``, in seconds."""
    spelt = re.sub(r"(?<![a-z])d$", "D", text.strip().lower())
    try:
        step = pd.Timedelta(spelt if spelt[:1].isdigit() else f"1{spelt}").total_seconds()
    except ValueError:
        step = 0
    if not (1 <= step <= DAY and step % 1 == 0):
        raise InputError(f"{option} {text!r}: give whole seconds up to a day, such as 5min or 1h.")
    return int(step)


def spell_step(step: int) -> str:
    size, unit = next(
        u for u in ((DAY, "D"), (HOUR, "h"), (60, "min"), (1, "s")) if step % u[0] == 0
    )
    return f"{step // size}{unit}"


def step_of(time: pd.DatetimeIndex) -> int:
    return int(pd.Timedelta(time.freq).total_seconds())


def regular_times(start: pd.Timestamp, step: int, count: int) -> pd.DatetimeIndex:
    return pd.date_range(start, periods=count, freq=f"{step}s", unit="us")


def lay_out(records: Records, options: ReadOptions) -> Grid:
    """Put each reading on the step nearest to its stamp."""
    codes, times, zone = instants(records, options.timezone)
    dated = records.stamps.dated

    def describe(time: int) -> str:
        place = records.where(first_row(codes, int(np.argmax(times == time))))
        return f"{place}: the time {to_index(np.array([time]), zone)[0] if dated else time}"

    distinct = np.unique(times)
    if dated:
        _refuse_stray(distinct, describe)
    every = min(len(codes) // _SAMPLE, len(records.keys) // 16)  # some series show the step
    chosen = np.arange(len(records.keys)) % max(every, 1) == 0
    sample = np.flatnonzero(look_up(chosen, records.key, np.empty(len(codes), bool)))
    sample = sample[codes[sample] >= 0]
    key = records.key[sample].astype(np.int64)
    if dated:
        step = _step(_gaps(key, times[codes[sample]]), distinct, options, records.where(0))
    else:
        step = max(int(np.gcd.reduce(np.diff(distinct))), 1)
    if isinstance(zone, ZoneInfo) and zone.key != "UTC" and step > HOUR:
        # Days and shifts follow the local clock, on which they are regular.
        wall = wall_clock(times, zone)
        if len(np.unique(wall % step)) <= len(np.unique(times % step)):
            times, zone = wall, None
    origin, slots = _snap(times, step, key, codes[sample], zone) if dated else (0, times // step)
    origin, slots = origin + int(slots.min()) * step, slots - slots.min()
    _refuse_sparse(slots, times, records, describe)
    steps = int(slots.max()) + 1
    time = regular_times(to_index(np.array([origin]), zone)[0], step, steps) if dated else None
    return Grid(_cells(np.append(slots, steps), codes, records), steps, time)


def _cells(slots: np.ndarray, codes: np.ndarray, records: Records) -> np.ndarray:
    starts, cell = (slots * len(records.keys)).astype(np.int32), np.empty(len(codes), np.int32)

    def fill(rows: slice) -> None:
        np.minimum(starts.take(codes[rows]) + records.key[rows], starts[-1], out=cell[rows])

    by_block(fill, len(codes))
    return cell


def _gaps(key: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The times between one series' successive readings."""
    order = np.lexsort((times, key))
    gaps = np.diff(times[order])[np.diff(key[order]) == 0]
    return gaps[gaps > 0]


def _step(gaps: np.ndarray, distinct: np.ndarray, options: ReadOptions, place: str) -> int:
    given = parse_step(options.step) if options.step else None
    gaps = gaps if len(gaps) else np.diff(distinct)
    found = _usual_gap(gaps) if len(gaps) else None
    if given is None:
        if found is None:
            raise InputError(f"{place}: the times show no regular step. Give it with --step.")
        if found > DAY:
            raise InputError(
                f"{place}: the times are {spell_step(found)} apart; the longest step is a day. "
                "If day and month are swapped, see --date-order."
            )
        return found
    if found is None or abs(found / given - 1) < 0.1:
        return given
    # Wide gaps beside right ones, or a single gap, may be a feed that skipped some steps.
    is_gappy = found > given and (len(distinct) < 3 or (np.abs(gaps / given - 1) < 0.1).any())
    is_staggered = found < 30 < given and options.aggregate  # lanes that report seconds apart
    if is_gappy or is_staggered:
        return given
    remedy = f"--resample {spell_step(given)} converts it" if found < given else "Check the file"
    raise InputError(
        f"{place}: the data has a step of {spell_step(found)}, not {spell_step(given)}. {remedy}."
    )


def _usual_gap(gaps: np.ndarray) -> int | None:
    values, counts = np.unique(gaps, return_counts=True)
    for exact in values[counts >= 0.1 * len(gaps)]:
        if (gaps % exact == 0).mean() > 0.9 and (exact >= 10 or values[-1] == exact):
            return int(exact)
    # Jitter spreads the gaps on both sides of the step, so their mean finds it.
    guess = float(np.quantile(gaps, 0.3, method="nearest"))
    for _ in range(5):
        guess = gaps[(gaps > 0.4 * guess) & (gaps < 1.6 * guess)].mean()
    step = _ROUND_STEPS[np.abs(np.log(_ROUND_STEPS / guess)).argmin()]
    if guess > 1.5 * DAY:
        return round(guess / DAY) * DAY
    close = np.abs(gaps / step - np.maximum(np.round(gaps / step), 1)) < 0.35
    return int(step) if abs(guess / step - 1) < 0.1 and close.mean() > 0.55 else None


def _snap(
    times: np.ndarray, step: int, key: np.ndarray, codes: np.ndarray, zone: tzinfo | None
) -> tuple[int, np.ndarray]:
    """The grid's origin and each time's step number from there."""
    ahead = int(wall_clock(times[:1], zone)[0] - times[0])
    phases, counts = np.unique((times[codes] + ahead) % step, return_counts=True)
    phase = int(phases[counts.argmax()]) if counts.max() > len(codes) / 2 else 0
    origin = (round(phase / 60) * 60 if step >= 60 else phase) - ahead
    nearest, earlier = (times - origin + step // 2) // step, (times - origin + step // 10) // step
    if np.array_equal(nearest, earlier):
        return origin, nearest

    def filled(slots: np.ndarray) -> int:
        return len(np.unique(key << 32 | (slots - slots.min())[codes]))

    # A feed may stamp its readings late by most of a step. The right cut keeps them apart.
    return origin, max([nearest, (times - origin) // step, earlier], key=filled)


def _refuse_stray(distinct: np.ndarray, describe: Callable[[int], str]) -> None:
    edge = max(len(distinct) // 100, 1) if len(distinct) > 3 else 0
    low, high = distinct[edge], distinct[-1 - edge]
    reach = max(high - low, 30 * DAY, 30 * int(np.median(np.diff(distinct))) if edge else 0)
    if low - distinct[0] > reach or distinct[-1] - high > reach:
        stray = distinct[0] if low - distinct[0] > reach else distinct[-1]
        raise InputError(f"{describe(stray)} lies far from all others. Correct or remove the row.")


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
