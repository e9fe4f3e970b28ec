"""Files that come with the flows: id lists, holidays and covariates."""

import re
from dataclasses import replace
from datetime import timedelta, timezone
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from ..errors import InputError, option
from ..series.holidays import is_region
from .files import existing
from .messages import reading
from .options import ReadOptions
from .tables import names
from .tables.numbers import read_numbers
from .tables.sources import load_table
from .tables.table import Table
from .tables.text import read_text
from .time.columns import read_stamps, time_columns
from .time.stamps import Stamps, parse_stamps
from .time.zones import parse_zone, to_index


def read_ids(entries: tuple[str, ...], options: ReadOptions) -> list[str]:
    """The ids themselves, or those in a file, separated by line ends or commas."""
    if len(entries) > 1:
        return list(entries)
    path = existing(entries[0])
    with reading(path, "a list of ids"):
        ids = [names.clean(part) for part in re.split(r"[,\r\n]", read_text(path, options))]
    ids = [name for name in ids if name]
    return ids[1:] if ids and names.key(ids[0]) in (*names.NODE, *names.EDGE) else ids


def read_time(text: str, keyword: str, options: ReadOptions) -> pd.Timestamp:
    """A time given as an option, on the clock of ``options.timezone``."""
    stamps = _parse([text], keyword, options)
    zone = parse_zone(options.timezone) if options.timezone else None
    if np.isnan(stamps.offset[0]):
        return to_index(stamps.wall).tz_localize(zone, True, "shift_forward")[0]
    ahead = int(stamps.offset[0])
    return to_index(stamps.wall - ahead, zone or timezone(timedelta(seconds=ahead)))[0]


def read_holidays(options: ReadOptions) -> list[str]:
    """Region codes as they are, and ISO dates from dates and files of dates."""
    regions, walls = [], []
    for entry in options.holidays or ():
        if is_region(entry) and not Path(entry).is_file():
            regions.append(entry.upper())
        elif names.looks_like_date(entry) and not Path(entry).is_file():
            walls.append(_parse([entry], "holidays", options).wall)
        else:
            _, _, codes, stamps = _timed_table(entry, options)
            walls.append(stamps.wall[codes])
    return regions + sorted({str(day.date()) for wall in walls for day in to_index(wall)})


def read_covariates(source: str | PathLike | pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    """The table's numbers, indexed by time, with its columns in the order of their names."""
    table, time, codes, stamps = _timed_table(source, options)
    zone = parse_zone(options.timezone) if options.timezone else None
    named = [i for i, name in enumerate(table.header) if name and i not in time]
    if not named or not table.has_header:
        raise table.lacks("no named covariate beside the time", "Add a header and a column")
    named.sort(key=lambda column: names.key(table.header[column]))
    plain = replace(options, missing_value=None)
    values = {table.header[i]: read_numbers(table, [i], plain)[0] for i in named}
    if np.isnan(stamps.offset).any():
        index = to_index(stamps.wall)
    elif zone is None:
        raise InputError(
            f"{table.name}: its times have UTC offsets, but the flows' do not. See "
            f"{option('timezone')}."
        )
    else:
        index = to_index(stamps.wall - stamps.offset.astype(np.int64), zone)
    frame = pd.DataFrame(values, index[codes])
    frame = frame[~frame.reset_index().duplicated().to_numpy()]
    if zone is not None and index.tz is None:  # the hour that the clocks repeat
        local = frame.index.tz_localize(zone, "NaT", "shift_forward")
        frame = frame[~(local.isna() & frame.index.duplicated())]
    if frame.index.has_duplicates:
        repeated = frame.index[frame.index.duplicated()][0]
        raise InputError(f"{table.name}: different rows have the time {repeated}. Keep one.")
    return frame.sort_index()


def _parse(texts: list[str], keyword: str, options: ReadOptions) -> Stamps:
    stamps = parse_stamps(
        texts, ReadOptions(date_order=options.date_order), lambda _: option(keyword)
    )
    if not stamps.dated:
        raise InputError(
            f"{option(keyword)} {texts[0]!r} is not a date. Write it as 2024-05-31 08:00."
        )
    return stamps


def _timed_table(
    source: str | PathLike | pd.DataFrame, options: ReadOptions
) -> tuple[Table, list[int], np.ndarray, Stamps]:
    own = ReadOptions(encoding=options.encoding, date_order=options.date_order)
    table = load_table(
        source if isinstance(source, pd.DataFrame) else existing(source), own, names.TIME
    )
    time = time_columns(table, own) if len(table) else []
    if not time:
        raise table.lacks("no column of dates", "Name it 'time' or 'date'")
    codes, stamps = read_stamps(table, time, own)
    if not stamps.dated:
        raise InputError(f"{table.where(0)}: expected a date, such as 2024-05-31.")
    return table, time, codes, stamps
