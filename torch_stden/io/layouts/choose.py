"""Telling the layouts apart."""

import re
from collections.abc import Collection

import numpy as np

from ...errors import InputError, option
from ..options import ReadOptions
from ..readings.records import Records
from ..series import Key
from ..tables import names
from ..tables.table import Table
from ..time.columns import clock_columns, dated_columns, read_stamps, time_columns
from ..time.stamps import Stamps
from .day_rows import read_day_rows
from .ids import Ids, find_ids
from .long import read_long
from .paths import with_file_dates
from .rows import without_cut_label, without_footers
from .time_headers import time_headers
from .wide import read_wide, row_number_columns, series_columns


def header_keys(options: ReadOptions) -> set[str]:
    """Column names that mark the header of a flow table."""
    own = [options.source_col, options.target_col, options.edge_col, options.sensor_col]
    own += [*(options.time_col or ()), *(options.value_col or ())]
    usual = names.TIME + names.STEP + names.SOURCE + names.EDGE + names.SENSOR + names.FLOW
    return {*usual, *(names.bare_key(part) for name in own if name for part in name.split(","))}


def read_records(table: Table, options: ReadOptions, known_ids: Collection[str]) -> Records:
    """The readings of a table in any layout; ``known_ids`` are the graph's node and edge ids."""
    if not table.has_header and not options.time_col:
        raise InputError(
            f"{table.where(0)}: the table has no header. Name its columns, as in "
            f"{option('columns', 'time,source,target,flow')}."
        )
    table = without_footers(table)
    if headers := time_headers(table, options, known_ids):
        return read_day_rows(table, options, headers)
    table, time = _with_time(table, options)
    taken = time + (dated_columns(table) + clock_columns(table, time) if time else [])
    numbering = row_number_columns(table, time) if time else []
    ids = find_ids(table, options, taken)
    if time:
        table = without_cut_label(table, time + ids.columns)
        times = read_stamps(table, time, options)
        if (
            set(ids.parts) <= set(numbering)
            and len(times[1].wall) == len(table)
            and not (options.sensor_col or options.edge_col)
        ):
            ids = ids._replace(parts=[])
    else:
        times = _step_numbers(np.arange(len(table)))
    all_ids = all(n in known_ids for i, n in enumerate(table.header) if n and i not in taken)
    if options.header_pattern or options.layout == "wide" or all_ids or not ids.columns:
        if not (time or options.start or options.step or all_ids):
            raise _no_time(table)
        keys = series_columns(table, options, taken + numbering, known_ids)
        is_wide = _is_wide(table, options, keys, known_ids)
        if is_wide or not (options.value_col or table.find(names.FLOW) is not None):
            _refuse_hidden_ids(table, options, times[1], keys, known_ids)
        if is_wide:
            return read_wide(table, options, time, times, keys)
    elif not time:
        if not _is_snapshot(table, ids, options):
            raise table.lacks(
                "ids repeat, but there is no time column",
                f"Name it with {option('time_col')}, or keep one snapshot with {option('where')}",
            )
        times = _step_numbers(np.zeros(len(table), np.int32))
    return read_long(table, options, time, times, ids, taken + numbering)


def _with_time(table: Table, options: ReadOptions) -> tuple[Table, list[int]]:
    """The columns of the time. Beside a column of times of day, the file's name gives the date."""
    if options.time_col == ("none",):
        return table, []
    time = time_columns(table, options)
    clock = time or clock_columns(table, [])
    is_clock = clock and (
        re.match(r"\d\d?:\d\d", table.first(clock[0]))
        or names.key(table.header[clock[0]]) in names.HOUR
    )
    if is_clock and not dated_columns(table) and (dated := with_file_dates(table)):
        return dated, [len(table.header), *clock]
    return table, time


def _step_numbers(steps: np.ndarray) -> tuple[np.ndarray, Stamps]:
    count = steps[-1] + 1
    return steps, Stamps(np.arange(count), np.full(count, np.nan), dated=False)


def _no_time(table: Table) -> InputError:
    return table.lacks(
        "no time column",
        f"Name it with {option('time_col')}, or give {option('start')} and {option('step')}",
    )


def _is_wide(
    table: Table, options: ReadOptions, keys: dict[int, Key], known_ids: Collection[str]
) -> bool:
    """Whether a table without ids has a column per series, and is not one site's."""
    if options.header_pattern or options.layout:
        return True
    if table.several(",".join(options.value_col or ())) or options.sensor_id:
        return False
    if any(key.ends or key.id in known_ids for key in keys.values()):
        return True
    # A site's flow stands alone, or among columns that are not named like flows.
    headers = [table.header[column] for column in keys]
    flows = sum(names.has_word(name, "flow volume count counts vehicles") for name in headers)
    if len(keys) == 1 and (flows or names.quantity(headers[0])):
        return False
    usual = names.FLOW if table.named("ds") is None else ("y",)
    levels = sum(names.quantity(name) == "level" for name in headers)
    is_mixed = 0 < flows < len(keys) or 0 < levels < len(keys)
    return bool(keys) and not (is_mixed or any(names.bare_key(name) in usual for name in headers))


def _refuse_hidden_ids(
    table: Table,
    options: ReadOptions,
    stamps: Stamps,
    keys: dict[int, Key],
    known_ids: Collection[str],
) -> None:
    """Where each time has several rows, a column holds ids, whatever it is called."""
    is_evident = (
        options.header_pattern
        or options.layout
        or any(key.ends or key.id in known_ids for key in keys.values())
    )
    rows = max(len(origin.lines) for origin in table.origins)
    if not keys or (2 * len(stamps.wall) <= rows and not is_evident):
        hint = "".join(
            f", with {name!r} among them" for name in table.header if names.is_direction(name)
        )
        raise table.lacks(
            "no column of edge or sensor ids",
            f"List the columns that tell a time's rows apart{hint}, in {option('sensor_col')} or "
            f"{option('edge_col')}, or see {option('source_col')} and {option('target_col')}",
        )


def _is_snapshot(table: Table, ids: Ids, options: ReadOptions) -> bool:
    """Whether a table without a time column has one reading per series, as annual averages do."""
    if options.time_col:
        return True
    if any(re.search(r"\d:\d\d", table.first(i)) for i in range(len(table.header))):
        return False
    parts = [i for i, name in enumerate(table.header) if names.is_subdivision(name)]
    labels = table.select(dict.fromkeys(ids.columns + parts))
    return len(np.unique(labels.fingerprint())) == len(np.unique(table.fingerprint()))
