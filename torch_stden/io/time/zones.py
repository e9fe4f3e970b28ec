"""Time zones, named or inferred from UTC offsets."""

import re
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from ...errors import InputError, option
from .stamps import Stamps, seconds
from .steps import HOUR

# Tried first among the many zones that share their clock changes.
_LIKELY_ZONES = (
    *(f"Europe/{city}" for city in ("Berlin", "London", "Athens")),
    *(f"America/{city}" for city in ("New_York", "Chicago", "Denver", "Los_Angeles")),
    "Australia/Sydney",
)
# Their changes follow Ramadan, and so would explain UTC beside +01:00 in many a month.
_MOVING_ZONES = {"Africa/Casablanca", "Africa/El_Aaiun"}


def to_index(times: np.ndarray, zone: tzinfo | None = None) -> pd.DatetimeIndex:
    index = pd.DatetimeIndex(np.asarray(times, "datetime64[s]"))
    return index.tz_localize("UTC").tz_convert(zone) if zone else index


def wall_clock(times: np.ndarray, zone: tzinfo | None) -> np.ndarray:
    return seconds(to_index(times, zone).tz_localize(None))


def parse_zone(name: str) -> tzinfo:
    if match := re.fullmatch(r"(?:UTC)?([+-])([01]?\d):?(\d\d)?(?: on \d{4}-\d\d-\d\d)?", name):
        minutes = 60 * int(match[2]) + int(match[3] or 0)
        return timezone(timedelta(minutes=-minutes if match[1] == "-" else minutes))
    try:
        return ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise InputError(
            f"{option('timezone', name)} is unknown. Give a name such as Europe/Paris, or +01:00."
        ) from None


def zone_name(time: pd.DatetimeIndex) -> str | None:
    """The option ``timezone`` that puts later files on the clock of ``time``."""
    if time.tz is None or isinstance(time.tz, ZoneInfo):
        return getattr(time.tz, "key", None)
    # The offset may be a season's, and the date lets a later file show which zone has it.
    return f"{time[-1].isoformat()[-6:]} on {time[-1].date()}"


def local_zone(stamps: Stamps, name: str | None) -> tzinfo | None:
    """The zone of the local clock: the named one, or one that fits the stamps' offsets."""
    zone = parse_zone(name) if name else ZoneInfo(stamps.zone) if stamps.zone else None
    aware = ~np.isnan(stamps.offset)
    date = (name or "").partition(" on ")[2]
    if not aware.any() or (zone and not date):
        return zone
    times, offsets = (stamps.wall - stamps.offset)[aware], stamps.offset[aware]
    order = np.argsort(times)
    changes = np.flatnonzero(np.diff(offsets[order]))[:50]
    probes = [(times[i], offsets[i]) for i in order[[0, -1, *changes, *(changes + 1)]]]
    if zone:
        noon = pd.Timestamp(f"{date} 12:00", tz=zone)
        return _zone_with([_probe(noon), *probes]) or zone
    return _zone_with(probes) or timezone(timedelta(seconds=probes[1][1]))


def on_clock_of(ours: pd.DatetimeIndex, feed: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """The times of ``feed`` on the local clock of ``ours``, even if the clocks changed between."""
    if isinstance(ours.tz, ZoneInfo):
        return feed.tz_convert(ours.tz)
    return feed.tz_convert(_zone_with([*map(_probe, (ours[-1], feed[0], feed[-1]))]) or ours.tz)


def _probe(time: pd.Timestamp) -> tuple[float, float]:
    return time.timestamp(), time.utcoffset().total_seconds()


def _zone_with(probes: list[tuple[float, float]]) -> ZoneInfo | None:
    """A zone whose clock changes explain different offsets, given with their instants."""
    if not 0 < np.ptp([offset for _, offset in probes]) <= HOUR:
        return None
    for key in (*_LIKELY_ZONES, *sorted(available_timezones() - _MOVING_ZONES)):
        zone = ZoneInfo(key)
        if all(
            datetime.fromtimestamp(t, zone).utcoffset() == timedelta(seconds=s) for t, s in probes
        ):
            return zone
    return None
