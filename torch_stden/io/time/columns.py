"""The time of each row, from one column or from several that hold its parts."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from ...errors import option
from ...series.calendar import DAY
from ..options import ReadOptions
from ..tables import names
from ..tables.codes import encode, encode_pairs, first_row
from ..tables.table import Table
from .clock import clock_unit, in_seconds, time_of_day
from .stamps import Stamps, full_year, not_a_time, parse_stamps, runs_to_24

_DURATIONS = "travel journey duration delay elapsed updated peak"


def time_columns(table: Table, options: ReadOptions) -> list[int]:
    """The column of the time, or those of its parts, largest first; none if there are none."""
    if options.time_col:
        whole = table.several(",".join(options.time_col))
        return whole or [table.require(name, option("time_col")) for name in options.time_col]
    date = _date_columns(table)
    if not date:
        return []
    if not all(_is_midnight(table, column) for column in date):
        return date
    return date + clock_columns(table, date + dated_columns(table))


def dated_columns(table: Table) -> list[int]:
    kinds = table.data.schema.types
    candidates = [i for i, kind in enumerate(kinds) if not pa.types.is_floating(kind)]
    return [i for i in candidates if names.looks_like_date(table.first(i))]


def clock_columns(table: Table, taken: list[int]) -> list[int]:
    """The column of the time of day, or those of the hour and the minute."""
    free = [i for i in range(len(table.header)) if i not in taken]
    written = [
        i
        for i in free
        if re.search(r"\d:\d\d|^\d\d?[ ]?[AaPp][Mm]$", table.first(i))
        and not names.has_word(table.header[i], _DURATIONS)
    ]
    if written:
        return [_likeliest(table, written, names.CLOCK)]
    hour = table.find(names.CLOCK, taken)
    if hour is None:
        return []
    is_hour = names.bare_key(table.header[hour]) in names.HOUR
    # A column of intervals may hold their names, or their one length.
    is_number = table.first(hour)[:1].isdigit()
    is_time = names.bare_key(table.header[hour]) == "time"
    if not (is_hour or (is_number and (is_time or len(table.labels(hour)[1]) > 1))):
        return []
    minute = table.find(names.MINUTE, [*taken, hour]) if is_hour else None
    return [hour] if minute is None else [hour, minute]


def read_stamps(
    table: Table, columns: list[int], options: ReadOptions
) -> tuple[np.ndarray, Stamps]:
    """The distinct stamps in ``columns`` and, for each row, the index of its stamp."""
    firsts = [_whole(table.first(column)) for column in columns[:3]]
    is_split = len(firsts) == 3 and all(re.fullmatch(r"\w{1,4}|[^\W\d]+", cell) for cell in firsts)
    count = len(columns) if options.time_format else 3 if is_split else 1
    codes, stamps = _read_joined(table, columns[:count], options)
    if clock := columns[count:]:
        found = _read_clock(table, clock, options) if stamps.dated else None
        if found is None:  # such as a time with a UTC offset
            codes, stamps = _read_joined(table, columns, options)
        else:
            codes, stamps = at_times_of_day(codes, stamps, *found)
    if stamps.mark is None and names.is_ending(table.header[columns[min(count, len(columns) - 1)]]):
        stamps.mark = "end"
    return codes, stamps


def at_times_of_day(
    days: np.ndarray, dates: Stamps, codes: np.ndarray, clock: Stamps
) -> tuple[np.ndarray, Stamps]:
    """Each row's date and time of day as one stamp."""
    codes, pairs = encode_pairs(days, codes)
    day, time = np.array(pairs).T
    wall = dates.wall[day] - dates.wall[day] % DAY + clock.wall[time]
    closes = runs_to_24(wall, clock.wall[time] == DAY, is_hours=bool(clock.settled.get("clock")))
    mark = clock.mark or ("end" if closes else None)
    settled = dates.settled | clock.settled
    return codes, Stamps(wall, np.full(len(wall), np.nan), mark=mark, settled=settled)


def _date_columns(table: Table) -> list[int]:
    if dated := dated_columns(table):
        unix = table.find(names.TIME, dated)
        if unix is None or not re.fullmatch(r"\d{9,}(\.\d+)?", table.first(unix)):
            return [_likeliest(table, dated, names.TIME)]
    parts: list[int | None] = []
    for usual in (names.YEAR, names.MONTH, names.DAY):
        parts.append(table.find(usual, [*parts, *dated]))
    if None not in parts and not dated:
        return [column for column in parts if column is not None]
    # A date may be a number: 20240531, or a spreadsheet's serial.
    numbered = (
        i
        for i, name in enumerate(table.header)
        if names.has_word(name, "date day datum")
        and re.fullmatch(r"\d{5}(\.\d+)?|\d{8}", table.first(i))
    )
    column = next(numbered, table.find((*names.TIME, *names.STEP), dated))
    return [] if column is None else [column]


def _likeliest(table: Table, columns: list[int], usual: tuple[str, ...]) -> int:
    """The column with a usual name, or else the first that does not hold the ends of periods."""
    named = table.find(usual, set(range(len(table.header))) - set(columns))
    return min(columns, key=lambda i: (i != named, names.is_ending(table.header[i])))


def _is_midnight(table: Table, column: int) -> bool:
    """Whether a column holds dates without times of day, going by its first rows."""
    head = replace(table, data=table.data.select([column])[:2000])
    clocks = (
        re.search(r"[T ](\d\d?:[\d:]+( ?[AP]M)?)|^(\d{9,}|\d+[.,]\d*[1-9]\d*$)", t)
        for t in head.labels(0)[1]
    )
    return all(not clock or time_of_day(clock[1] or "") == (0, False) for clock in clocks)


def _read_joined(
    table: Table, columns: list[int], options: ReadOptions
) -> tuple[np.ndarray, Stamps]:
    cells = table.data[columns[0]]
    if len(columns) == 1 and pa.types.is_timestamp(cells.type) and not cells.null_count:
        codes, values = encode(cells)
        return codes, Stamps.of(pd.DatetimeIndex(values.to_pandas()))
    codes, rows = table.joined_labels(columns, "time")
    if len(columns) == 3 and not options.time_format:
        texts = [
            _spell_date(tuple(map(_whole, row)), [table.header[column] for column in columns])
            for row in rows
        ]
    elif len(columns) == 1:
        texts = [row[0] for row in rows]
    else:
        texts = [
            " ".join([*(re.sub(r"[T ]00:00:00(\.0+)?$", "", c) for c in r[:-1]), r[-1]])
            for r in rows
        ]
    name = table.header[columns[0]]
    return codes, parse_stamps(texts, options, lambda i: table.where(first_row(codes, i)), name)


def _whole(cell: str) -> str:
    """A whole number without the point that it gets in a column of floats."""
    is_whole = re.fullmatch(r"\d+\.\d*([eE]\+?\d+)?", cell) and float(cell) % 1 == 0
    return f"{float(cell):.0f}" if is_whole else cell


def _spell_date(parts: tuple[str, ...], header: list[str]) -> str:
    """Three cells as one date. Unless their names give the order, they are read as 1/2/2024 is."""
    keys = list(map(names.key, header))
    places = [
        [i for i, key in enumerate(keys) if key in usual]
        for usual in (names.YEAR, names.MONTH, names.DAY)
    ]
    if all(places):
        parts = tuple(parts[found[0]] for found in places)
    elif len(parts[0]) != 4:
        return "/".join(parts)
    year, month, day = full_year(parts[0]), *parts[1:]
    return f"{year}-{month:0>2}-{day:0>2}" if month.isdigit() else f"{day} {month} {year}"


def _read_clock(
    table: Table, columns: list[int], options: ReadOptions
) -> tuple[np.ndarray, Stamps] | None:
    """Each row's index into the times of day, and those; None for a spelling that is not theirs."""
    codes, rows = table.joined_labels(columns, "time")
    texts = [":".join(_whole(part).zfill(2) for part in row) if row[1:] else row[0] for row in rows]
    numbers = pd.to_numeric(pd.Series(texts).str.replace(",", "."), errors="coerce").to_numpy()
    unit, mark = None, None
    # 08.15 is a quarter past eight, but 0.25 is a quarter of a day.
    is_dotted = all(re.fullmatch(r"\d\d?\.[0-5][05]", text) for text in texts)
    is_dotted &= any(not text.startswith("0.") for text in texts)
    if np.isnan(numbers).mean() < 0.5 and not is_dotted:
        name = table.header[columns[0]]
        unit = options.clock or clock_unit(numbers[~np.isnan(numbers)], name, table.name)
        time = in_seconds(np.nan_to_num(numbers, nan=-1), unit)
    else:
        times = list(map(time_of_day, texts))
        if not any(times):
            return None
        time = np.array([found[0] if found else -1 for found in times])
        mark = "start" if any(found and found[1] for found in times) else None
    if (time < 0).any():
        raise not_a_time(texts, int(time.argmin()), lambda i: table.where(first_row(codes, i)))
    return codes, Stamps(time, np.full(len(time), np.nan), mark=mark, settled={"clock": unit})
