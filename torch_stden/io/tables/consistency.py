"""Signs that the rows of a table do not all mean the same thing."""

from collections import defaultdict

import numpy as np
import pandas as pd

from ...errors import InputError
from ..messages import listing, notice
from ..series import Key
from . import names
from .codes import first_row
from .records import Records

_ENOUGH = 24  # readings at a longer step, to rule out chance gaps


def refuse_respelt_ids(records: Records, present: np.ndarray) -> None:
    """Ids that look alike and never report together are one series, spelt in two ways."""
    alike = defaultdict(list)
    for column, key in enumerate(records.keys):
        alike[tuple(map(names.fold, (key.id or "", *(key.ends or ()))))].append(column)
    for columns in alike.values():
        if len(columns) > 1 and present[:, columns].sum(1).max() == 1:
            rare = min(columns, key=lambda column: present[:, column].sum())
            raise InputError(
                f"{records.where(first_row(records.key, rare))}: the ids "
                f"{listing(records.keys[column] for column in columns)} look like one id in "
                "different spellings. Use one spelling, or make them clearly different."
            )


def refuse_changing_step(name: str, present: np.ndarray, time: pd.DatetimeIndex) -> None:
    """Counts over 15 minutes must not pass for counts over 5, with two steps missing."""
    reported = np.flatnonzero(present.any(1))
    gaps = np.diff(reported)
    starts = np.flatnonzero(np.diff(gaps, prepend=0))
    runs = starts[(np.diff(starts, append=len(gaps)) >= _ENOUGH) & (gaps[starts] > 1)]
    if len(runs):
        raise InputError(
            f"{name}: from {time[reported[runs[0]]]} the rows are {gaps[runs[0]]} steps apart, so "
            "the data mixes two steps. Convert it to one, or read the parts separately."
        )


def check_slow_series(name: str, flow: np.ndarray, keys: list[Key], is_fatal: bool) -> None:
    """Name the series with a longer step of their own, which resampling would overcount."""
    known = ~np.isnan(flow[..., 0])
    sparse = np.flatnonzero((known.sum(0) >= _ENOUGH) & ~(known[1:] & known[:-1]).any(0))
    slow = [keys[i] for i in sparse if np.gcd.reduce(np.diff(np.flatnonzero(known[:, i]))) > 1]
    message = f"{name}: {listing(slow)} report at a longer step than the other series."
    if slow and is_fatal:
        raise InputError(f"{message} Convert them to one step, or leave them out.")
    if slow:
        notice(f"{message} The steps between their readings are missing.")
