"""Headers that are times: dates, times of day, or numbered hours and quarter hours."""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from ...errors import InputError, option
from ...series.calendar import DAY
from ..messages import listing
from ..options import ReadOptions
from ..tables import names
from ..tables.table import Table
from ..time.clock import clock_unit, in_seconds, time_of_day
from ..time.columns import read_stamps, time_columns
from ..time.stamps import Stamps, parse_stamps
from ..time.steps import HOUR
from .ids import find_ids
from .paths import with_file_dates

_HOURS = "h hr hrs hour hours he hora heure std stunde uur"
_PERIODS = f"{_HOURS} interval period slot quarter time"


class TimeHeaders(NamedTuple):
    """Columns, and their times: dates if ``times.dated``, else seconds since midnight."""

    columns: list[int]
    times: Stamps


def time_headers(
    table: Table, options: ReadOptions, known_ids: Collection[str]
) -> TimeHeaders | None:
    """The columns that are headed by times, if there are any."""
    if options.layout == "wide" or options.header_pattern or not table.has_header:
        return None
    header = dict(enumerate(table.header))
    dates = {i: name for i, name in header.items() if names.looks_like_date(name)}
    if len(dates) > 1:
        texts = list(dates.values())
        return TimeHeaders(
            list(dates), parse_stamps(texts, options, lambda _: f"{table.name}, header")
        )
    found = _clock_headers(header) or _numbered_headers(table, options, known_ids)
    if found and _has_times_of_day(table.without(found.columns), options):
        found = None
    if found is None and options.layout:
        raise table.lacks("no times of day, such as 08:00 or h8,", f"Leave out {option('layout')}")
    return found


def _has_times_of_day(rest: Table, options: ReadOptions) -> bool:
    """Whether the rows are steps already. A day may be stamped with its first quarter hour."""
    if not (time := time_columns(rest, options)):
        return False
    stamps = read_stamps(rest, time, options)[1]
    clock = stamps.wall % DAY
    return not stamps.dated or np.ptp(clock) > 0 or clock[0] > HOUR / 4


def _clock_headers(header: dict[int, str]) -> TimeHeaders | None:
    """Headers such as 8:00, 8 AM and 11:00-12:00PM."""
    parsed = {i: time_of_day(re.sub(r"^[^\W\d_]+[ _]+", "", name)) for i, name in header.items()}
    times = {i: time for i, time in parsed.items() if time}
    seconds = np.array([time for time, _ in times.values()], np.int64)
    seconds[1:] += DAY * np.cumsum(np.diff(seconds) < -DAY / 2)  # the day may run past midnight
    # Ids such as 1-2 or 1.10 look like times too, but do not march through a day.
    is_plain = all(re.search(r"(?i):|[ap]\.?m|\dh", header[i]) for i in times)
    if len(times) < 3 or not (
        is_plain or (len(times) in (24, 48, 96) and np.ptp(np.diff(seconds)) == 0)
    ):
        return None
    is_span = any(span for _, span in times.values())
    mark = "start" if is_span else "end" if seconds[-1] == DAY and seconds[0] > 0 else None
    return TimeHeaders(list(times), Stamps(seconds, np.zeros(0), dated=False, mark=mark))


def _numbered_headers(
    table: Table, options: ReadOptions, known_ids: Collection[str]
) -> TimeHeaders | None:
    """Headers such as hour_00 to hour_23, V00 to V95, 1 to 24, and 0000 to 2345."""
    families: dict[str, dict[int, int]] = defaultdict(dict)
    for column, name in enumerate(table.header):
        if match := re.fullmatch(r"(\D*)(\d{1,4})(\D*)", name):
            families[f"{match[1]} {match[3]}".strip()][column] = int(match[2])
    family = max(families, key=lambda name: len(families[name]), default="")
    numbers = np.array(list(families[family].values()))
    is_hours = names.has_word(family, _HOURS) and len(numbers) > 5 and numbers.max() <= 24
    is_numbered = (
        len(numbers) in (24, 48, 96, 144, 288)
        and numbers.min() < 2
        and np.ptp(numbers) == len(numbers) - 1
    )
    is_hhmm = (
        len(numbers) in (24, 48, 96)
        and np.ptp(np.diff(in_seconds(numbers, "hhmm"))) == 0
        and 2300 <= numbers.max() <= 2400
    )
    if not (is_hours or is_numbered or is_hhmm):
        return None
    columns = list(families[family])
    if not (
        options.layout
        or names.has_word(family, _PERIODS)
        or _has_day_rows(table, options, columns, family, known_ids)
    ):
        return None
    seconds = in_seconds(numbers, clock_unit(numbers, "", table.name))
    mark = "end" if seconds.max() == DAY and seconds.min() > 0 else None
    return TimeHeaders(columns, Stamps(seconds, np.zeros(0), dated=False, mark=mark))


def _has_day_rows(
    table: Table, options: ReadOptions, columns: list[int], family: str, known_ids: Collection[str]
) -> bool:
    """Whether numbered columns are times of day, where they could be as many sensors."""
    rest = table.without(columns)
    time = time_columns(rest, options)
    if not time:
        return len(rest.header) > 0 and with_file_dates(rest) is not None
    if _has_times_of_day(rest, options):
        return False
    stamps = read_stamps(rest, time, options)[1]
    if find_ids(rest, options, time).columns or 2 * len(stamps.wall) <= len(table):
        return True
    headers = [table.header[column] for column in columns]
    if set(headers) <= set(known_ids) or names.key(family) in (
        *names.SENSOR,
        *names.EDGE,
        "s",
        "d",
        "e",
    ):
        return False
    raise InputError(
        f"{table.name}: the columns {listing(headers, 3)} could be times of day or series. Give "
        f"{option('layout', 'day-rows')} or {option('layout', 'wide')}."
    )
