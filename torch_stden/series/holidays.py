"""Holidays, given as dates or as the code of a country or region."""

import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from ..errors import InputError


def is_region(entry: Any) -> bool:
    """Whether ``entry`` looks like ``DK`` or ``AU-VIC``."""
    return isinstance(entry, str) and bool(re.fullmatch(r"[A-Za-z]{2,3}(-\w{1,12})?", entry))


def as_entries(holidays: Any) -> tuple[str, ...]:
    """Region codes in capitals, and dates as YYYY-MM-DD, without repeats."""
    given = [holidays] if isinstance(holidays, str) else holidays
    return tuple(dict.fromkeys(map(_entry, given)))


def holiday_dates(entries: Iterable[str], years: range) -> list[str]:
    """The dates among ``entries``, and the public holidays of their regions in ``years``."""
    dates = []
    for entry in entries:
        dates += _public_holidays(entry, years) if is_region(entry) else [entry]
    return dates


def _entry(value: Any) -> str:
    if is_region(value):
        return value.upper()
    try:
        return pd.Timestamp(value).date().isoformat()
    except ValueError as error:
        raise InputError(
            f"The holiday {value!r} is neither a date nor a code such as DK or AU-VIC."
        ) from error


def _public_holidays(region: str, years: range) -> list[str]:
    from holidays import country_holidays  # slow to import

    country, _, subdivision = region.partition("-")
    try:
        return [day.isoformat() for day in country_holidays(country, subdivision or None, years)]
    except NotImplementedError as error:
        raise InputError(
            f"No public holidays are known for {region!r} ({error}). Use an ISO 3166 code such "
            "as DK or AU-VIC, or list the dates."
        ) from error
