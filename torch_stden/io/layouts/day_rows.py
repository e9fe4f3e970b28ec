"""Tables whose headers are times: a row per day, or a row per series."""

import numpy as np

from ...errors import InputError, option
from ..options import ReadOptions
from ..readings.records import Records
from ..tables.numbers import holds_numbers, read_numbers
from ..tables.table import Table
from ..time.columns import at_times_of_day, read_stamps, time_columns
from .ids import Ids, find_ids, read_keys
from .paths import with_file_dates
from .rows import last_column, open_rows
from .time_headers import TimeHeaders


def read_day_rows(table: Table, options: ReadOptions, headers: TimeHeaders) -> Records:
    if len(options.value_col or ()) > 1:
        raise InputError(f"{table.name}: it holds one channel. Give one {option('value_col')}.")
    columns, width = headers.columns, len(headers.columns)
    values = read_numbers(table, columns, options).T.reshape(1, -1)
    cut = open_rows(table) if last_column(table) in columns else []
    value_names, table = [table.header[column] for column in columns], table.without(columns)
    stamp, stamps = np.tile(np.arange(width, dtype=np.int32), len(table)), headers.times
    name, date = "a row per series, with a column per time", list[int]()
    if not stamps.dated:
        name = "a row per day, with a column per time of day"
        table, date = _with_dates(table, options)
        days, dates = read_stamps(table, date, options)
        if not dates.dated:
            raise InputError(f"{table.where(0)}: expected a date. See {option('time_col')}.")
        stamp, stamps = at_times_of_day(days.repeat(width), dates, stamp, stamps)
    ids = _ids(table, options, date)
    rest = table.without(date + ids.columns)
    key, keys = read_keys(table, ids, options, rest)
    layout = ids.layout(name, table, date, value_names, options)
    layout.quantities = {} if options.value_col else {"flow": None}
    channels = list(options.value_col or ["flow"])
    records = Records(
        stamp, stamps, key.repeat(width), keys, values, channels, [(rest, width)], layout
    )
    records.unfinished = [((row + 1) * width - 1, 0) for row in cut]
    return records


def _ids(table: Table, options: ReadOptions, date: list[int]) -> Ids:
    """Where no date tells a file's rows apart, its first column of labels must."""
    ids = find_ids(table, options, date)
    own = [i for i, name in enumerate(table.header) if name not in table.added]
    if ids.columns or set(date) & set(own) or len(table) == len(table.origins):
        return ids
    labels = [column for column in own if not holds_numbers(table, column)] or own[:1]
    return Ids(labels[:1], [])


def _with_dates(table: Table, options: ReadOptions) -> tuple[Table, list[int]]:
    if date := time_columns(table, options):
        return table, date
    if dated := with_file_dates(table):
        return dated, [len(table.header)]
    raise table.lacks(
        "no date", f"Name its column with {option('time_col')}, or put it in the file's name"
    )
