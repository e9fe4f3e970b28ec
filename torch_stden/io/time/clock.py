"""Times of day, as seconds since midnight: ``8:15 PM``, ``07:00-08:00``, ``0815`` or ``29700``."""

import re

import numpy as np

from ...errors import InputError, option
from ...series.calendar import DAY
from ..tables import names
from .steps import HOUR, parse_step

_CLOCK = r"(\d\d?)(?:[:._h]?(\d\d)(?::(\d\d)(?:\.\d+)?)?)?[ _]?(?:([ap])\.?m\.?|h|uhr)?"
_SPAN = re.compile(rf"{_CLOCK}(?:\s*(?:-|–|to|_)\s*{_CLOCK})?", re.IGNORECASE)
# How spreadsheets and pandas spell a time of day that they hold as a date or a duration.
_WHOLE_DAYS = re.compile(r"^(?:(?:1899-12-3[01]|0 days)|(1900-01-01|1 days?,?)) ")
_PERIODS_A_DAY = (48, 96, 144, 288)


def time_of_day(text: str) -> tuple[int, bool] | None:
    """The time, or the start of a span, and whether it is a span; None for anything else."""
    days = _WHOLE_DAYS.match(text)
    match = _SPAN.fullmatch(text[days.end() :] if days else text.strip("_"))
    if not match or text.isdigit():
        return None
    parts = match.groups()
    start = _seconds(*parts[:4]) + (DAY if days and days[1] else 0)
    if parts[7] and not parts[3]:  # in 11:00-12:00PM, the half of the day is the end's
        end = _seconds(*parts[4:])
        start = (end - (end - start) % (12 * HOUR)) % DAY
    is_valid = start <= DAY and int(parts[1] or 0) < 60 and int(parts[2] or 0) < 60
    return (start, parts[4] is not None) if is_valid else None


def _seconds(hour: str, minute: str | None, second: str | None, half: str | None) -> int:
    hours = int(hour) % 12 + 12 * (half.lower() == "p") if half else int(hour)
    return HOUR * hours + 60 * int(minute or 0) + int(second or 0)


def in_seconds(numbers: np.ndarray, unit: str) -> np.ndarray:
    """``numbers`` in a unit of the option ``clock``; -1 where they are no time of day."""
    if unit in ("hhmm", "hhmmss"):
        digits = numbers * (100 if unit == "hhmm" else 1)
        minute, second = digits // 100 % 100, digits % 100
        time = np.where(
            (minute < 60) & (second < 60), digits // 10_000 * HOUR + 60 * minute + second, -1
        )
    else:
        time = np.round(numbers * parse_step(unit, "clock"))
    return np.where((time >= 0) & (time <= DAY), time, -1).astype(np.int64)


def clock_unit(numbers: np.ndarray, name: str, place: str) -> str:
    """The unit in which the distinct ``numbers`` of the column ``name`` are times of day."""
    numbers = np.unique(numbers)
    top, is_whole = numbers[-1], (numbers % 1 == 0).all()
    if names.has_word(name, "second seconds sec secs"):
        return "1s"
    if names.has_word(name, "minute minutes min mins") and top <= 1440:
        return "1min"
    if top <= 1 and not is_whole:
        return "1D"  # a spreadsheet's fraction of a day
    if top <= 24 and (is_whole or (numbers * 4 % 1 == 0).all()):
        return "1h"
    periods = top + (numbers[0] == 0)
    if periods in _PERIODS_A_DAY and len(numbers) > 0.9 * periods:
        return f"{1440 // int(periods)}min"
    # The right unit spaces the times evenly, by a step that divides the day.
    steps = {}
    for unit in ("hhmm", "1min", "hhmmss", "1s") if is_whole else ():
        time = in_seconds(numbers, unit)
        step = int(np.gcd.reduce(np.diff(time, append=DAY)))
        if (time >= 0).all() and step % 60 == 0 and (step < HOUR or np.ptp(time) > DAY / 3):
            steps[unit] = np.ptp(time) // max(step, 1)
    fitting = [unit for unit, count in steps.items() if count == min(steps.values())]
    if len(fitting) > 1:
        fitting = [unit for unit in fitting if np.ptp(in_seconds(numbers, unit)) > DAY / 3]
    if len(fitting) != 1:
        raise InputError(
            f"{place}: cannot tell which time of day {top:g} is in column {name!r}. Give its unit "
            f"with {option('clock')}: 1h, 1min, 1s, hhmm, hhmmss, or the length of numbered "
            "periods."
        )
    return fitting[0]
