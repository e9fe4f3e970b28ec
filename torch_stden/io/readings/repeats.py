"""Telling a row that is there twice from two rows that happen to be equal."""

import numpy as np
import pandas as pd

from ...errors import InputError, option
from ..tables import names
from .records import Records

_MIX = np.uint64(0x9E3779B97F4A7C15)
_REGULAR = 0.3  # the share of a series' rows past which a pattern is no accident


def repeats(
    records: Records, cell: np.ndarray, usual: np.ndarray, adds_up: bool, keep_last: bool
) -> np.ndarray:
    """Which readings only say again what another says.

    Args:
        records: The readings.
        cell: Each one's step and series.
        usual: For each series, the number of rows at most of its steps, or 0.
        adds_up: Whether the rows of a cell are parts of a whole, such as lanes.
        keep_last: Whether a later row for the same part corrects an earlier one.
    """
    instants = records.stamps.wall - np.nan_to_num(records.stamps.offset).astype(np.int64)
    place = pd.util.hash_array(instants)[records.stamp]
    place += pd.util.hash_array(np.arange(len(records.keys)) + 0.5)[records.key]
    if adds_up and any(map(names.is_subdivision, records.rest[0][0].header)):
        part = records.fingerprint(names.is_subdivision)
        part += place
        replaced = _duplicated(part, "last")
        if not replaced.any():
            return replaced
        corrected = replaced & ~_duplicated(_with_values(part, records), "last")
        if not _is_regular(corrected, records.key, least=3):
            if corrected.any() and not keep_last:
                raise _correction(records, part, int(corrected.argmax()))
            return replaced
    place += records.fingerprint()
    whole = _with_values(place, records)
    again = _duplicated(whole, "last" if keep_last else "first")
    if not (adds_up and again.any()):
        return again
    are_labelled = _duplicated(cell[~again]).any() and not _duplicated(place[~again]).any()
    return again if are_labelled else _among_unlabelled(records, cell, whole, again, usual)


def _among_unlabelled(
    records: Records, cell: np.ndarray, whole: np.ndarray, again: np.ndarray, usual: np.ndarray
) -> np.ndarray:
    """Where nothing tells lanes apart, equal rows count but for overlaps and surplus rows."""
    file = np.searchsorted(records.file_ends, np.arange(len(cell)), side="right")
    copy = pd.Series(whole).groupby([whole, file]).cumcount().to_numpy()
    overlap = _duplicated(whole + copy.astype(np.uint64))
    files = pd.Series(file[~overlap]).groupby(cell[~overlap]).transform("nunique").to_numpy()
    if _is_regular(files > 1, records.key[~overlap]):  # a file per lane
        overlap[:] = False
    rows, own = np.bincount(cell, ~overlap)[cell], usual[records.key]
    return overlap | (again & (rows > own) & (own > 0))


def _with_values(hashes: np.ndarray, records: Records) -> np.ndarray:
    for values in records.values:
        hashes = hashes * _MIX + pd.util.hash_array(values.astype(float))
    return hashes


def _duplicated(hashes: np.ndarray, keep: str = "first") -> np.ndarray:
    ordered = np.sort(hashes)  # far quicker than a hash table, and mostly enough
    twice = ordered[1:][ordered[1:] == ordered[:-1]]
    found = np.zeros(len(hashes), bool)
    if len(twice):
        rows = np.flatnonzero(pd.Series(hashes).isin(twice))
        found[rows] = pd.Series(hashes[rows]).duplicated(keep)
    return found


def _is_regular(happens: np.ndarray, key: np.ndarray, least: int = 1) -> bool:
    return bool(
        (np.bincount(key, happens) > np.maximum(_REGULAR * np.bincount(key), least - 1)).any()
    )


def _correction(records: Records, part: np.ndarray, first: int) -> InputError:
    second = int(np.flatnonzero(part == part[first])[-1])
    return InputError(
        f"{records.where(second)}: a second, different row for the same time and lane or class of "
        f"'{records.keys[records.key[first]]}' (the first: {records.where(first)}). If it is a "
        f"correction, add last to the rule, as in {option('aggregate', 'sum,last')}."
    )
