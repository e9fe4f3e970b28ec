"""Timestamps from text or numbers, in any usual spelling. An ambiguous date is refused."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from ...errors import InputError, option
from ...series.calendar import DAY
from ..options import ReadOptions
from ..tables import names

Where = Callable[[int], str]

_OFFSET = (
    r"(?i)^(.*[:T]\d+(?:\.\d+)?(?: ?[AP]M)?) ?(?:Z|UTC|GMT|(?:UTC|GMT)?([+-])(\d\d?):?(\d\d)?)$"
)
_SHORT_DATE = r"^(?:[A-Za-z]{3,9},? )?(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)(?:[T, ]+(.*))?$"
_SPAN = (
    r"(?i)^(.*?\d:\d\d(?::\d\d)?(?: ?[AP]M)?(?:Z|[+-]\d\d:?\d\d)?)(?: \(\w+\))?"
    r"(?: +(?:-|to) +| ?– ?|/).*\d:\d\d.*$"
)
_TIGHT_SPAN = r"([ T]\d\d?:\d\d)-\d\d?:\d\d$"
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


@dataclass
class Stamps:
    """Times as written.

    Args:
        wall: Seconds on the written clock since 1970, or step numbers if not ``dated``.
        offset: Seconds that clock is ahead of UTC; NaN where the stamp does not say.
        dated: Whether these are dates at all.
        zone: The time zone, if the column's type names one.
        mark: The end of its period that a stamp marks, ``"start"`` or ``"end"``, if it shows.
        settled: Options that these stamps settled and a shorter file may not.
    """

    wall: np.ndarray
    offset: np.ndarray
    dated: bool = True
    zone: str | None = None
    mark: str | None = None
    settled: dict[str, str | None] = field(default_factory=dict)

    @classmethod
    def of(cls, times: pd.DatetimeIndex) -> Stamps:
        wall = seconds(times.tz_localize(None))
        if times.tz is None:
            return cls(wall, np.full(len(times), np.nan))
        offset = (wall - seconds(times.tz_convert(None))).astype(float)
        return cls(wall, offset, zone=getattr(times.tz, "key", None))


def seconds(times: pd.DatetimeIndex | pd.Series) -> np.ndarray:
    return pd.DatetimeIndex(times).round("s").as_unit("s").asi8


def parse_stamps(texts: list[str], options: ReadOptions, where: Where, name: str = "") -> Stamps:
    """Parse the ``texts`` of the column ``name``; ``where(i)`` says where the i-th stands."""
    text = pd.Series(texts, dtype="str")
    numeric = text.str.fullmatch(r"-?\d+([.,]\d+)?([eE][+-]?\d+)?")
    if numeric.mean() > 0.5 and not options.time_format:
        if not numeric.all():
            raise not_a_time(texts, int(numeric.argmin()), where)
        return _from_numbers(text, where, name)
    text, are_spans = _span_starts(text)
    offset, order, spelling = np.full(len(text), np.nan), None, options.time_format
    if spelling is None or "%z" in spelling:
        text, offset = _split_offset(text)
    if spelling:
        times, is_24 = _by_format(text, spelling)
    else:
        is_24 = text.str.contains(r"[T ]24:00(?::00)?$").to_numpy()
        text[is_24] = text[is_24].str.replace(r"([T ])24:", r"\g<1>00:", regex=True)
        text, order = _year_first(text, options.date_order, where)
        times = _to_datetime(text)
    if times.isna().any():
        raise not_a_time(texts, int(times.isna().argmax()), where)
    wall = seconds(times) + DAY * is_24
    closes = runs_to_24(wall, is_24, is_hours=bool(spelling and "%M" not in spelling))
    mark = "start" if are_spans else "end" if closes else None
    return Stamps(wall, offset, mark=mark, settled={"date_order": order})


def full_year(year: str) -> str:
    """Two digits are a year from 1969 to 2068, as in ``strptime``."""
    return year if len(year) != 2 else ("19" if year >= "69" else "20") + year


def runs_to_24(wall: np.ndarray, is_24: np.ndarray, is_hours: bool) -> bool:
    """Whether the days run from 01:00 to 24:00, so that each stamp closes its period."""
    clock = np.where(is_24, DAY, wall % DAY)
    if not is_24.any() or clock.min() == 0:
        return False
    # Otherwise 24:00 may be just another spelling of midnight.
    return bool(is_hours or is_24[wall.argmax()] or clock[wall.argmin()] == clock.min())


def not_a_time(texts: list[str], i: int, where: Where) -> InputError:
    return InputError(
        f"{where(i)}: {texts[i][:40]!r} is not a date and time. Remove the row if it is a total or "
        f"a note; otherwise write it as 2024-05-31 08:00, or see {option('time_col')} and "
        f"{option('time_format')}."
    )


def _by_format(text: pd.Series, given: str) -> tuple[pd.Series, np.ndarray]:
    """The times, and which of them have the hour 24, which is read as 0."""
    spelling = given.replace("%z", "").strip()
    _, hour, rest = spelling.partition("%H")
    ending = re.sub("%[MS]", "00", rest)
    is_24 = text.str.endswith(f"24{ending}") & bool(hour)
    text = text.mask(is_24, text.str[: -len(ending) - 2] + f"00{ending}")
    try:
        return pd.to_datetime(text, format=spelling, errors="coerce"), is_24.to_numpy()
    except (ValueError, re.error) as error:
        raise InputError(
            f"{option('time_format', given)} cannot be used ({error}). Give each part once, as in "
            "%d.%m.%Y %H:%M."
        ) from None


def _span_starts(text: pd.Series) -> tuple[pd.Series, bool]:
    """The likes of ``08:00 - 08:15`` cut down to their starts, and whether there were any."""
    if not text.str.contains(r":\d\d.*(?:[-–/]|to).*:").any():
        return text, False
    starts = text.str.replace(_SPAN, r"\1", regex=True)
    # 08:00-09:00 could end in a UTC offset, but offsets do not move with the time.
    if text.str.contains(_TIGHT_SPAN.replace("(", "(?:", 1)).all() and text.str[-5:].nunique() > 2:
        starts = text.str.replace(_TIGHT_SPAN, r"\1", regex=True)
    return starts, bool((starts != text).any())


def _split_offset(text: pd.Series) -> tuple[pd.Series, np.ndarray]:
    offset = np.full(len(text), np.nan)
    parts = text[text.str.contains(r"(?i)[:T]\d.*(?:[Z+-]|UTC|GMT)")].str.extract(_OFFSET)
    parts = parts[parts[0].notna()]
    hours, minutes = (parts[i].astype(float).fillna(0) for i in (2, 3))
    offset[parts.index] = np.where(parts[1] == "-", -60, 60) * (60 * hours + minutes)
    return parts[0].reindex(text.index).fillna(text), offset


def _year_first(text: pd.Series, order: str | None, where: Where) -> tuple[pd.Series, str | None]:
    """Respell the likes of 31/01/2024 in ISO order, and say which order they had."""
    parts = text[text.str.match(_SHORT_DATE)].str.extract(_SHORT_DATE)
    if parts.empty:
        return text, None
    a, b, c = (parts[i].str.zfill(2) for i in (0, 2, 3))
    short = c.str.len() == 2
    year = c.map(full_year)
    readings = {"dmy": year + "-" + b + "-" + a, "mdy": year + "-" + a + "-" + b}
    if short.all():
        readings["ymd"] = a.map(full_year) + "-" + b + "-" + c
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
                f"Say which with {option('date_order', fits[0])} or {' or '.join(fits[1:])}."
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


def _from_numbers(text: pd.Series, where: Where, name: str) -> Stamps:
    values = text.str.replace(",", ".").astype(float).to_numpy()
    middle, no_offset = np.median(values), np.full(len(values), np.nan)
    if (spelling := _COMPACT.get(len(f"{middle:.0f}"))) and f"{middle:.0f}"[:2] in ("19", "20"):
        times = pd.to_datetime(text, format=spelling, errors="coerce")
        if times.notna().all():
            return Stamps(seconds(times), no_offset)
    if 1e8 < middle < 1e19:  # Unix time, in s, ms, µs or ns
        unit = 1000 ** int(np.log10(middle / 1e8) // 3)
        if (wild := np.abs(values / unit) > 2e11).any():
            raise not_a_time(text.tolist(), int(wild.argmax()), where)
        return Stamps(np.round(values / unit).astype(np.int64), np.zeros(len(values)))
    # Seconds of a simulation lie in the range of serial numbers too, but not a day or week apart.
    gap = (
        int(np.gcd.reduce(np.diff(np.unique(values)).astype(int))) if (values % 1 == 0).all() else 0
    )
    counts_steps = names.bare_key(name) in names.STEP or names.has_word(name, "s sec seconds")
    is_serial = names.has_word(name, "date day") or (gap in (0, 1, 7) and not counts_steps)
    if is_serial and ((values > 30_000) & (values < 60_000)).all():
        days = values - 25_569  # a spreadsheet's serial number of 1970-01-01
        return Stamps(np.round(days * DAY).astype(np.int64), no_offset)
    if (odd := (values % 1 != 0) | (np.abs(values) > 1e7)).any():
        raise not_a_time(text.tolist(), int(odd.argmax()), where)
    return Stamps(values.astype(np.int64), no_offset, dated=False)
