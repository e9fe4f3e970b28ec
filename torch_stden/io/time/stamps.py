"""Timestamps from text or numbers, in any usual spelling. An ambiguous date is refused."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from ...errors import InputError
from ...series.calendar import DAY
from ..options import ReadOptions
from ..tables import names
from ..tables.codes import encode, encode_pairs, first_row
from ..tables.table import Table

Where = Callable[[int], str]

_OFFSET = (
    r"(?i)^(.*[:T]\d+(?:\.\d+)?(?: ?[AP]M)?) ?(?:Z|UTC|GMT|(?:UTC|GMT)?([+-])(\d\d?):?(\d\d)?)$"
)
_SHORT_DATE = r"^(?:[A-Za-z]{3,9},? )?(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)(?:[T, ]+(.*))?$"
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


@dataclass
class Stamps:
    """Times as written.

    Args:
        wall: Seconds on the written clock since 1970, or step numbers if not ``dated``.
        offset: Seconds that clock is ahead of UTC; NaN where the stamp does not say.
        dated: Whether these are dates at all.
        zone: The time zone, if the column's type names one.
        date_order: The order of day and month, if the dates settled it.
    """

    wall: np.ndarray
    offset: np.ndarray
    dated: bool = True
    zone: str | None = None
    date_order: str | None = None

    @classmethod
    def of(cls, times: pd.DatetimeIndex) -> "Stamps":
        wall = seconds(times.tz_localize(None))
        if times.tz is None:
            return cls(wall, np.full(len(times), np.nan))
        offset = (wall - seconds(times.tz_convert(None))).astype(float)
        return cls(wall, offset, zone=getattr(times.tz, "key", None))


def seconds(times: pd.DatetimeIndex | pd.Series) -> np.ndarray:
    return pd.DatetimeIndex(times).round("s").as_unit("s").asi8


def time_columns(table: Table, options: ReadOptions) -> list[int]:
    """The column of the time, or those of a date and a time of day; none if there are none."""
    if options.time_col:
        return [table.require(name, "--time-col") for name in options.time_col]
    dated = dated_columns(table)
    others = set(range(len(table.header))) - set(dated)
    date = table.find(names.TIME, without=others)
    if date is None and dated and table.find(names.TIME) is None:
        date = dated[0]
    if date is None:
        date = table.find((*names.TIME, *names.STEP))
    if date is None:
        return []
    clock = table.find(names.CLOCK, without=[*dated, date])
    has_clock = re.search(r"[T ](?!00:00:00$)\d\d?:\d\d", table.first(date))
    return [date] if clock is None or has_clock or date not in dated else [date, clock]


def dated_columns(table: Table) -> list[int]:
    kinds = table.data.schema.types
    candidates = [i for i, kind in enumerate(kinds) if not pa.types.is_floating(kind)]
    return [i for i in candidates if names.looks_like_date(table.first(i))]


def read_stamps(
    table: Table, columns: list[int], options: ReadOptions
) -> tuple[np.ndarray, Stamps]:
    """The distinct stamps in ``columns`` and, for each row, the index of its stamp."""
    cells = table.data[columns[0]]
    if len(columns) == 1 and pa.types.is_timestamp(cells.type) and not cells.null_count:
        codes, values = encode(cells)
        return codes, Stamps.of(pd.DatetimeIndex(values.to_pandas()))
    codes, texts = table.labels(columns[0], "time")
    for column in columns[1:]:
        clock_codes, clocks = table.labels(column, "time")
        dates = [re.sub(r"[T ]00:00:00(\.0+)?$", "", text) for text in texts]
        if not options.time_format:
            clocks = [f"{hour}:00" if re.fullmatch(r"\d\d?", hour) else hour for hour in clocks]
        texts = [f"{dates[i]} {clocks[j]}" for i, j in encode_pairs(codes, clock_codes)]
    counts_steps = names.bare_key(table.header[columns[0]]) in names.STEP
    stamps = parse_stamps(texts, options, lambda i: table.where(first_row(codes, i)), counts_steps)
    return codes, stamps


def parse_stamps(
    texts: list[str], options: ReadOptions, where: Where, counts_steps: bool = False
) -> Stamps:
    """Parse ``texts``; ``where(i)`` says where the i-th stands."""
    text = pd.Series(texts, dtype="str")
    numeric = text.str.fullmatch(r"-?\d+([.,]\d+)?([eE][+-]?\d+)?")
    if numeric.mean() > 0.5 and not options.time_format:
        if not numeric.all():
            raise _not_a_time(texts, int(numeric.argmin()), where)
        return _from_numbers(text, where, counts_steps)
    offset, order, next_day = np.full(len(text), np.nan), None, np.zeros(len(text), bool)
    if options.time_format:
        if "%z" in options.time_format:
            text, offset = _split_offset(text, where)
        spelling = options.time_format.replace("%z", "").strip()
        try:
            times = pd.to_datetime(text, format=spelling, errors="coerce")
        except ValueError as error:
            raise InputError(f"--time-format {options.time_format!r}: {error}.") from None
    else:
        text, offset = _split_offset(text, where)
        next_day = text.str.contains(r"[T ]24:00(?::00)?$").to_numpy()
        text[next_day] = text[next_day].str.replace(r"([T ])24:", r"\g<1>00:", regex=True)
        text, order = _year_first(text, options.date_order, where)
        times = _to_datetime(text)
    if times.isna().any():
        raise _not_a_time(texts, int(times.isna().argmax()), where)
    return Stamps(seconds(times) + DAY * next_day, offset, date_order=order)


def _not_a_time(texts: list[str], i: int, where: Where) -> InputError:
    return InputError(
        f"{where(i)}: {texts[i][:40]!r} is not a date and time. Remove the row if it is a total or "
        "a note; otherwise write it as 2024-05-31 08:00, or see --time-col and --time-format."
    )


def _split_offset(text: pd.Series, where: Where) -> tuple[pd.Series, np.ndarray]:
    offset = np.full(len(text), np.nan)
    parts = text[text.str.contains(r"(?i)[:T]\d.*(?:[Z+-]|UTC|GMT)")].str.extract(_OFFSET)
    parts = parts[parts[0].notna()]
    hours, minutes = (parts[i].astype(float).fillna(0) for i in (2, 3))
    offset[parts.index] = np.where(parts[1] == "-", -60, 60) * (60 * hours + minutes)
    if len(set(offset[parts.index])) > 8:  # these are spans, such as 08:00-08:15
        raise InputError(
            f"{where(parts.index[0])}: {text[parts.index[0]]!r} ends in a second time, not in a "
            "UTC offset. Keep only the start of each interval."
        )
    return parts[0].reindex(text.index).fillna(text), offset


def _year_first(text: pd.Series, order: str | None, where: Where) -> tuple[pd.Series, str | None]:
    """Respell the likes of 31/01/2024 in ISO order, and say which order they had."""
    parts = text[text.str.match(_SHORT_DATE)].str.extract(_SHORT_DATE)
    if parts.empty:
        return text, None
    a, b, c = (parts[i].str.zfill(2) for i in (0, 2, 3))
    short = c.str.len() == 2
    year = c.mask(short, "20" + c)
    readings = {"dmy": year + "-" + b + "-" + a, "mdy": year + "-" + a + "-" + b}
    if short.all():
        readings["ymd"] = "20" + a + "-" + b + "-" + c
    days = {o: pd.to_datetime(r, format="%Y-%m-%d", errors="coerce") for o, r in readings.items()}
    if order not in readings:
        fewest = min(day.isna().sum() for day in days.values())
        fits = [o for o, day in days.items() if day.isna().sum() == fewest]
        if "dmy" in fits and (parts[1] == ".").all():  # no country puts the month first with dots
            fits = ["dmy"]
        # Taking the day for the year spreads a few days over as many years.
        span = {o: (days[o].max() - days[o].min()) / pd.Timedelta(days=365) for o in fits}
        if "ymd" in fits:
            fits = [o for o in fits if not span[o] >= max(1, 10 * min(span.values()))] or fits
        differs = np.any([readings[o] != readings[fits[0]] for o in fits], axis=0)
        if differs.any() and not fewest:
            i = parts.index[differs.argmax()]
            raise InputError(
                f"{where(i)}: the order of day and month in {text[i]!r} is ambiguous. "
                f"Say which with --date-order {' or '.join(fits)}."
            )
        order, settled = fits[0], len(fits) == 1
    else:
        settled = True
    respelt = (readings[order] + " " + parts[4].fillna("")).str.strip()
    return respelt.reindex(text.index).fillna(text), order if settled else None


def _to_datetime(text: pd.Series) -> pd.Series:
    # The parser would also take "May" or "08:00", and fill in the rest from today.
    unusual = text[~text.str.match(r"\d{4}-\d\d-\d\d")]
    text = text.mask(text.isin([stamp for stamp in unusual if not names.looks_like_date(stamp)]))
    times = pd.Series(pd.NaT, index=text.index, dtype="datetime64[us]")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for attempt in ("ISO8601", None, "mixed"):  # fastest first
            rest = text[times.isna()].dropna()
            if len(rest) and (spelling := attempt or guess_datetime_format(rest.iloc[0])):
                rest = rest[
                    rest.str.match(r"(?i)\d{4}-(?:0?\d|1[0-2])-|\d{4}[/.]|\d{8}|.*[a-z]{3}")
                ]
                parsed = pd.to_datetime(rest, format=spelling, errors="coerce", utc=True)
                times[rest.index] = parsed.dt.tz_localize(None).dt.as_unit("us")
    return times


def _from_numbers(text: pd.Series, where: Where, counts_steps: bool) -> Stamps:
    values = text.str.replace(",", ".").astype(float).to_numpy()
    middle, no_offset = np.median(values), np.full(len(values), np.nan)
    if (spelling := _COMPACT.get(len(f"{middle:.0f}"))) and f"{middle:.0f}"[:2] in ("19", "20"):
        times = pd.to_datetime(text, format=spelling, errors="coerce")
        if times.notna().all():
            return Stamps(seconds(times), no_offset)
    if 1e8 < middle < 1e19:  # Unix time, in s, ms, µs or ns
        unit = 1000 ** int(np.log10(middle / 1e8) // 3)
        if (wild := np.abs(values / unit) > 2e11).any():
            raise _not_a_time(text.tolist(), int(wild.argmax()), where)
        return Stamps(np.round(values / unit).astype(np.int64), np.zeros(len(values)))
    if not counts_steps and ((values > 30_000) & (values < 60_000)).all():
        days = values - 25_569  # a spreadsheet's serial number of 1970-01-01
        return Stamps(np.round(days * DAY).astype(np.int64), no_offset)
    if (odd := (values % 1 != 0) | (np.abs(values) > 1e7)).any():
        raise _not_a_time(text.tolist(), int(odd.argmax()), where)
    return Stamps(values.astype(np.int64), no_offset, dated=False)
