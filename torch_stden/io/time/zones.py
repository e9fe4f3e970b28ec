"""From stamps as written to instants, across time zones and clock changes."""

import re
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from ...errors import InputError
from ...series.calendar import DAY
from ..messages import notice
from ..tables.codes import by_block, first_row
from ..tables.records import Records
from .stamps import Stamps, seconds

HOUR = 3600
# Tried first among the many zones that share their clock changes.
_LIKELY_ZONES = (
    *(f"Europe/{city}" for city in ("Berlin", "London", "Athens")),
    *(f"America/{city}" for city in ("New_York", "Chicago", "Denver", "Los_Angeles")),
    "Australia/Sydney",
)


def to_index(times: np.ndarray, zone: tzinfo | None = None) -> pd.DatetimeIndex:
    index = pd.DatetimeIndex(np.asarray(times, "datetime64[s]"))
    return index.tz_localize("UTC").tz_convert(zone) if zone else index


def wall_clock(times: np.ndarray, zone: tzinfo | None) -> np.ndarray:
    return seconds(to_index(times, zone).tz_localize(None))


def parse_zone(name: str) -> tzinfo:
    if match := re.fullmatch(r"(?:UTC)?([+-])([01]?\d):?(\d\d)?", name):
        minutes = 60 * int(match[2]) + int(match[3] or 0)
        return timezone(timedelta(minutes=-minutes if match[1] == "-" else minutes))
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(
            f"--timezone {name!r} is unknown. Give a name such as Europe/Paris, or +01:00."
        ) from None


def zone_name(zone: tzinfo) -> str:
    return zone.key if isinstance(zone, ZoneInfo) else datetime.now(zone).isoformat()[-6:]


def local_zone(stamps: Stamps, name: str | None) -> tzinfo | None:
    """The zone of the local clock: the named one, or one that fits the stamps' offsets."""
    zone = parse_zone(name) if name else ZoneInfo(stamps.zone) if stamps.zone else None
    aware = ~np.isnan(stamps.offset)
    if isinstance(zone, ZoneInfo) or not aware.any():
        return zone
    order = np.argsort((stamps.wall - stamps.offset)[aware])
    wall, offset = stamps.wall[aware][order], stamps.offset[aware][order]
    # A run fitted in summer holds a fixed offset, which must give way when the clocks change.
    if zone and HOUR not in np.abs(offset - wall_clock(np.zeros(1, int), zone)):
        return zone
    changes = np.flatnonzero(np.diff(offset))
    probes = [0, -1, *changes[:50], *(changes[:50] + 1)]
    for key in (*_LIKELY_ZONES, *sorted(available_timezones())) if len(changes) else ():
        fitted = (datetime.fromtimestamp(wall[i] - offset[i], ZoneInfo(key)) for i in probes)
        if [time.utcoffset() for time in fitted] == [timedelta(seconds=offset[i]) for i in probes]:
            return ZoneInfo(key)
    return timezone(timedelta(seconds=offset[-1]))


def instants(records: Records, name: str | None) -> tuple[np.ndarray, np.ndarray, tzinfo | None]:
    """Each reading's index into the times, the times in seconds, and their zone.

    With a zone the times are UTC. An index of -1 marks a reading that cannot be placed.
    """
    stamps, codes = records.stamps, records.stamp
    zone = local_zone(stamps, name) if stamps.dated else None
    if zone is None:
        if stamps.dated:
            _refuse_repeated_hour(records)
        return codes, stamps.wall, None
    naive = np.isnan(stamps.offset)
    times = stamps.wall - np.nan_to_num(stamps.offset).astype(np.int64)
    if not naive.any():
        return codes, times, zone
    if not name:
        raise InputError(
            f"{records.where(first_row(codes, int(naive.argmax())))}: this time has no UTC offset, "
            "but others do. Name its zone with --timezone."
        )
    wall = to_index(stamps.wall)
    passes = [wall.tz_localize(zone, np.full(len(wall), dst), "NaT") for dst in (True, False)]
    if (skipped := passes[0].isna() & naive).any():
        i = int(skipped.argmax())
        raise InputError(
            f"{records.where(first_row(codes, i))}: the clocks of {name} skipped {wall[i]}. If the "
            "data ignores summer time, give its fixed offset, such as --timezone +01:00."
        )
    early, late = np.sort([np.where(naive, index.asi8, times) for index in passes], axis=0)
    twice = np.flatnonzero(early != late)
    if len(twice):
        codes = _place_repeated_hour(records, twice)
    return codes, np.concatenate([early, late[twice]]), zone


def _place_repeated_hour(records: Records, twice: np.ndarray) -> np.ndarray:
    """Tell the two passes of an autumn hour apart by the order of each series' rows."""
    wall, codes = records.stamps.wall, records.stamp.copy()
    nights = np.unique(wall[twice] // DAY)
    reach = np.abs(wall[:, None] - [wall[twice][wall[twice] // DAY == n][0] for n in nights])
    rows = np.flatnonzero((reach.min(1) <= 6 * HOUR)[codes])
    near = pd.DataFrame({"key": records.key[rows], "wall": wall[codes[rows]]}, index=rows)
    near["night"] = reach.argmin(1)[codes[rows]]
    near["twice"] = np.isin(codes[rows], twice)
    series = [near["key"], near["night"]]
    back = near["wall"].groupby(series).diff() < 0
    inside = near["twice"] & near["twice"].groupby(series).shift(fill_value=False)
    in_order = ~(back & ~inside).groupby(series).transform("any")
    in_order &= back.groupby(series).transform("sum") <= 1
    went_back = back.groupby(series).cumsum() > 0
    # Sorted by their stamps, or at one reading an hour, the passes follow each other directly.
    same_time = near.groupby(["key", "wall"])["key"]
    usual = same_time.transform("size").where(~near["twice"]).groupby(series).transform("median")
    surplus = (same_time.cumcount() >= usual) & ~back.groupby(series).transform("any")
    second = near.index[near["twice"] & (went_back | surplus)]
    codes[second] = len(wall) + np.searchsorted(twice, codes[second])
    if len(lost := near.index[near["twice"] & ~in_order]):
        codes[lost] = -1
        notice(
            f"{records.where(lost[0])}: {len(lost)} rows lie in the hour that the clocks repeat "
            "and are out of order, so that hour is left missing. Sort the rows or add UTC offsets."
        )
    return codes


def _refuse_repeated_hour(records: Records) -> None:
    """Without a zone, an autumn hour would be merged with its repeat and read double."""
    wall = records.stamps.wall
    hours, hour = np.unique(wall // HOUR, return_inverse=True)
    codes, size = records.stamp, len(hours)
    counts = by_block(lambda part: np.bincount(hour.take(codes[part]), minlength=size), len(codes))
    rows = np.sum(counts, axis=0)
    around = np.maximum(np.r_[np.inf, rows[:-1]], np.r_[rows[1:], np.inf])
    dates = to_index(hours * HOUR)
    autumn_night = dates.month.isin([3, 4, 9, 10, 11]) & (dates.day_of_week == 6) & (dates.hour < 4)

    def rows_per_reading(i: int) -> float:
        found = (hour == i)[records.stamp]
        when = pd.DataFrame({"key": records.key[found], "wall": wall[records.stamp[found]]})
        whole = when.join(pd.DataFrame(records.values[:, found].T))
        different = whole.assign(rest=records.rest()[found]).drop_duplicates()
        return len(different) / len(when.drop_duplicates())

    for i in np.flatnonzero(autumn_night & (rows > 1.6 * around)).tolist():
        if rows_per_reading(i) > max(rows_per_reading(i - 1), rows_per_reading(i + 1)):
            raise InputError(
                f"{records.where(first_row(hour[records.stamp], i))}: the hour from {dates[i]} "
                "occurs twice, as when the clocks go back. Name the zone with --timezone."
            )
