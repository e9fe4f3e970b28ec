"""From stamps as written to instants, across the hours that clocks skip and repeat."""

from datetime import datetime, timedelta, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from ...errors import InputError, option
from ...series.calendar import DAY
from ..messages import notice
from ..readings.records import Records
from ..tables.codes import first_row
from .steps import HOUR
from .zones import local_zone, to_index

_NEVER = pd.NaT.value


def instants(
    records: Records, name: str | None, closes: bool
) -> tuple[np.ndarray, np.ndarray, tzinfo | None]:
    """Each reading's index into the times, the times in seconds, and their zone.

    With a zone the times are UTC. An index of -1 marks a reading that cannot be placed.
    """
    stamps, codes = records.stamps, records.stamp
    zone = local_zone(stamps, name) if stamps.dated else None
    if zone is None:
        if stamps.dated:
            _refuse_repeated_hour(records, closes)
        return codes, stamps.wall, None
    naive = np.isnan(stamps.offset)
    times = stamps.wall - np.nan_to_num(stamps.offset).astype(np.int64)
    if not naive.any():
        return codes, times, zone
    if not name:
        raise InputError(
            f"{records.where(first_row(codes, int(naive.argmax())))}: this time has no UTC offset, "
            f"but others do. Name its zone with {option('timezone')}."
        )
    passes = _passes(stamps.wall, zone, 0)
    if closes:
        # 03:00 may close the hour that starts at 02:00, or be the moment when the clocks change.
        rows = np.bincount(codes, minlength=len(naive))
        passes = max(
            (_passes(stamps.wall, zone, 1), passes),
            key=lambda both: rows[both[0] != both[1]].sum() - rows[both[0] == _NEVER].sum(),
        )
    if (skipped := naive & (passes[0] == _NEVER)).any():
        rows = np.flatnonzero(skipped[codes])
        if (filled := rows[np.nan_to_num(records.values[:, rows]).any(0)]).size:
            raise InputError(
                f"{records.where(filled[0])}: the clocks of {name} skipped "
                f"{to_index(stamps.wall)[codes[filled[0]]]}. If the data ignores summer time, give "
                f"its fixed offset, such as {option('timezone', '+01:00')}."
            )
    early, late = np.where(naive & ~skipped, passes, times)
    twice = np.flatnonzero(early != late)
    if len(twice):
        codes = _place_repeated_hour(records, twice)
    if skipped.any():
        codes = np.where(skipped[records.stamp], -1, codes)
    return codes, np.concatenate([early, late[twice]]), zone


def _passes(wall: np.ndarray, zone: tzinfo, back: int) -> np.ndarray:
    """The first and last instant of each time, on the clock that held ``back`` seconds before."""
    index = to_index(wall - back)
    both = [index.tz_localize(zone, np.full(len(wall), dst), "NaT").asi8 for dst in (True, False)]
    return np.where(both[0] == _NEVER, _NEVER, np.sort(both, axis=0) + back)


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


def _refuse_repeated_hour(records: Records, closes: bool) -> None:
    """Without a zone, an autumn hour would be merged with its repeat and read double."""
    wall, codes = records.stamps.wall, records.stamp
    hours, hour = np.unique((wall - closes) // HOUR, return_inverse=True)
    per_stamp = np.zeros(len(wall), np.int64)
    np.add.at(per_stamp, codes, 1)
    rows = np.bincount(hour, per_stamp)
    # At either end of the data, the one neighbour decides.
    around = np.maximum(np.r_[0, rows[:-1]], np.r_[rows[1:], 0])
    dates = to_index(hours * HOUR)
    autumn_night = dates.month.isin([2, 3, 4, 5, 9, 10, 11]) & ((dates.hour + 2) % 24 < 6)

    def rows_per_reading(i: int) -> float:
        found = np.flatnonzero((hour == i)[codes])
        when = pd.DataFrame({"key": records.key[found], "wall": wall[codes[found]]})
        whole = when.join(pd.DataFrame(records.values[:, found].T))
        different = whole.assign(rest=records.fingerprint()[found]).drop_duplicates()
        return len(different) / max(len(when.drop_duplicates()), 1)

    for i in np.flatnonzero(autumn_night & (rows > 1.6 * around) & (around > 0)).tolist():
        if _is_repeated_somewhere(dates[i].to_pydatetime(), closes) and rows_per_reading(i) > max(
            rows_per_reading(i - 1), rows_per_reading(i + 1), 1
        ):
            raise InputError(
                f"{records.where(first_row(hour[codes], i))}: the hour from {dates[i]} occurs "
                f"twice, as when the clocks go back. Name the zone with {option('timezone')}."
            )


def _is_repeated_somewhere(hour: datetime, closes: bool) -> bool:
    moments = [hour + timedelta(minutes=45), hour + timedelta(minutes=105 if closes else 45)]
    return any(
        moment.replace(tzinfo=zone).timestamp() < moment.replace(tzinfo=zone, fold=1).timestamp()
        for zone in _all_zones()
        for moment in moments
    )


@cache
def _all_zones() -> list[ZoneInfo]:
    return list(map(ZoneInfo, available_timezones()))
