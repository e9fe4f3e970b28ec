"""What the same time of day was like on earlier days, summed up so that no bad day spoils it.

The arrays are ``[days, steps, columns, channels]``, the latest day first, with NaN for no reading.
"""

from typing import NamedTuple

import numpy as np

from ..ops.order import nanmedian
from .glitches import Habits

_HALF_LIFE, _WEEKDAY_HALF_LIFE, _SHORT_HALF_LIFE = 10, 28, 3  # in days
_JUDGES = 15  # the latest days, whose median says which days are outliers
_LATEST = 5
_LONG_OUTAGE = 7  # in days
_ENOUGH_DAYS = 6  # with fewer, the training profile has a say


class Summary(NamedTuple):
    """Each is ``[steps, columns, channels]``, and NaN where no day tells.

    Args:
        usual: A mean over the days of the step's kind, in which old and outlying days count less.
        spread: Their mean distance from it, if there are several.
        week_before: The reading a week before; for a gap or an outlier, ``same_weekday``.
        same_weekday: Like ``usual``, over the same weekday alone.
        last_three: The median of the last three days of that kind.
        any_day: A mean over all days that forgets quickly.
    """

    usual: np.ndarray
    spread: np.ndarray
    week_before: np.ndarray
    same_weekday: np.ndarray
    last_three: np.ndarray
    any_day: np.ndarray


def outages(
    readings: np.ndarray,
    flat: np.ndarray,
    dark: np.ndarray,
    weekday: np.ndarray,
    usual: np.ndarray,
    habits: Habits | None,
) -> np.ndarray:
    """The readings that are a fault, not a habit. The first day is judged, but not counted.

    Args:
        readings: The readings at each step's time of day.
        flat: Those that repeat the two before. It is a habit if a second day shows it.
        dark: Those in half a day of zeros. It is a habit if a quarter of the days are flat, and
            two of the latest five, unless those are the end of a week or more.
        weekday: The places of the earlier days that fall on the step's weekday.
        usual, habits: What training showed. Against those, only zeros that come and go by the
            clock make a habit: the road is closed at that time, or on that weekday.
    """
    days = _count(readings == readings)
    idle = flat | dark
    active = ~idle & (readings == readings)
    has_recovered = _count(active[: 1 + _LATEST]) >= _LATEST - 1
    for since in range(1, _LATEST - 1):
        was_long = _count(dark[since : since + 1 + _LONG_OUTAGE]) == _LONG_OUTAGE
        has_recovered |= was_long & active[1 : 1 + since].all(0)
    found = dark & (has_recovered | (_count(idle) <= np.maximum(days // 4, 2)))
    found = (found | (flat & (_count(flat & ~found) <= 1))) & (days > 1)
    if habits is not None:
        at = np.unravel_index(np.flatnonzero(flat & (readings != 0)), flat.shape)
        found[at] |= habits.select(*at[2:]).are_stuck(readings[at])
        found |= dark & ~habits.idles
        found |= (readings == 0) & (abs(usual) >= habits.least_missed)
        if found.any():
            found &= habits.idles | ~_closed_by_the_clock(readings == 0, dark, active, weekday)
    return found


def _closed_by_the_clock(
    zero: np.ndarray, dark: np.ndarray, active: np.ndarray, weekday: np.ndarray
) -> np.ndarray:
    """The zeros of some hours on most of the latest days, or of a weekday twice running."""
    brief = zero & ~dark
    closed = brief & (_count(brief[: 1 + _LATEST]) > _LATEST // 2)
    if len(weekday) > 1:
        is_open_between = _count(active[: weekday[1]]) > weekday[1] // 2
        closed[weekday] |= dark[weekday] & dark[weekday[:2]].all(0) & is_open_between
    return closed


def _count(found: np.ndarray) -> np.ndarray:
    return found[1:].sum(0, dtype=np.int16)


def step_noise(changes: np.ndarray) -> np.ndarray:
    """Half the mean size of the ``changes`` from one step to the next, where there is one."""
    sizes = np.fmax(abs(changes), 0)
    return sizes.sum(0) / np.maximum(2 * np.sign(sizes).sum(0), 1)


def sum_up(
    readings: np.ndarray,
    age: np.ndarray,
    alike: np.ndarray,
    week: int,
    noise: np.ndarray,
    prior: np.ndarray,
) -> Summary:
    """Sums up the days.

    Args:
        readings: The readings at each step's time of day.
        age: How many days ago they were, ``[days]``.
        alike: Whether they are of the step's kind, working days or days off, ``[days]``.
        week: The days after which the pattern repeats.
        noise: How far readings may stray even where most days agree, as on an empty road.
        prior: What to expect without any day; NaN is unknown.
    """
    any_day = _mean(*_known(readings), 0.5 ** (age / _SHORT_HALF_LIFE))
    readings, age = readings[alike], age[alike]
    values, known = _known(readings)
    median = nanmedian(readings[:_JUDGES])
    scatter = nanmedian(abs(readings[:_JUDGES] - median))
    reach = 4 * (scatter + noise / 2 + abs(median) / 50) + np.float32(1e-30)
    last_three = nanmedian(readings[:3])
    if len(readings) > 3:  # three high days in a row are growth; three low ones may be an outage
        has_grown = readings[:3].min(0) > median + reach
        reach = np.where(has_grown, np.maximum(reach, last_three / 4), reach)
        median = np.where(has_grown, last_three, median)
    ratio = np.fmin(abs(readings - median) / reach, 1e3)
    ratio *= ratio
    trust = known / (1 + ratio * ratio)

    weekday, days = age % week == 0, known.sum(0)
    weight = 0.5 ** (age / _HALF_LIFE) * (1 + weekday)
    usual = _mean(values, trust, weight)
    spread = _mean(abs(values - np.nan_to_num(usual)), trust, weight)
    with np.errstate(invalid="ignore", divide="ignore"):
        spread = np.where(days > 1, spread * np.sqrt((days + 1) / (days - 1)), np.nan)
    doubt = np.where(np.isnan(prior), 0, (1 - days / _ENOUGH_DAYS).clip(0))
    usual = np.where(days > 0, usual + doubt * np.nan_to_num(prior - usual), prior)

    latest = np.flatnonzero(weekday)[:1]
    slow = 0.5 ** (age[weekday] / (_WEEKDAY_HALF_LIFE * week / 7))
    same_weekday = _mean(values[weekday], trust[weekday], slow)
    reading = _mean(values[latest], (trust[latest] > 0.1).astype(np.float32), np.ones(len(latest)))
    week_before = np.where(np.isnan(reading), same_weekday, reading)
    return Summary(usual, spread, week_before, same_weekday, last_three, any_day)


def _known(readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    known = readings == readings
    return np.where(known, readings, 0), known.astype(np.float32)


def _mean(values: np.ndarray, trust: np.ndarray, by_day: np.ndarray) -> np.ndarray:
    weights = by_day.astype(np.float32)
    total = np.einsum("d,d...,d...->...", weights, trust, values)
    with np.errstate(invalid="ignore", divide="ignore"):
        return total / np.einsum("d,d...->...", weights, trust)
