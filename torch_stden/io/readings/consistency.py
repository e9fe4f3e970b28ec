"""Signs that the rows of a table do not all mean the same thing."""

from collections import defaultdict

import numpy as np
import pandas as pd

from ...errors import InputError, option
from ..messages import listing, notice
from ..options import ReadOptions
from ..series import Key
from ..tables import names
from ..tables.codes import first_row
from ..time.steps import spell_step, step_of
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


def refuse_survey_dates(records: Records, options: ReadOptions) -> None:
    """Annual averages may come with the date of each site's survey, and are no time series."""
    is_one_each = len(records.key) == len(records.keys) and len(records.stamps.wall) > 2
    if is_one_each and not options.step:
        raise InputError(
            f"{records.where(0)}: each series has one reading, at a time of its own. To read them "
            f"as one snapshot, give {option('time_col', 'none')}."
        )


def refuse_files_in_turn(records: Records, present: np.ndarray) -> None:
    """Files that follow each other in time may be months of one site, and not a site each."""
    reporting = np.count_nonzero(present, axis=1) if records.layout.by_file else np.zeros(0)
    if len(records.keys) > 1 and np.count_nonzero(reporting > 1) < 0.05 * np.count_nonzero(
        reporting
    ):
        raise InputError(
            f"The files {listing(records.keys, 3)} have no id column and cover different times. If "
            f"they are one site, name it, as with {option('sensor_id', 'site')}; if each is its "
            f"own, give {option('sensor_col', 'file')}."
        )


def refuse_changing_step(
    name: str, flow: np.ndarray, present: np.ndarray, time: pd.DatetimeIndex, is_step_given: bool
) -> None:
    """Counts over 15 minutes must not pass for counts over 5, with two steps missing."""
    reported = np.flatnonzero(present.any(1))
    gaps = np.diff(reported)
    starts = np.flatnonzero(np.diff(gaps, prepend=0))
    lengths = np.diff(starts, append=len(gaps))
    for run in np.flatnonzero((lengths >= _ENOUGH) & (gaps[starts] > 1)):
        steps, gap = reported[starts[run] : starts[run] + lengths[run]], gaps[starts[run]]
        found = f"{name}: from {time[steps[0]]} the rows are {gap} steps apart"
        if _level(flow[..., 0], steps, reported, time) > 0.4 + 0.6 * gap:
            raise InputError(
                f"{found} and read higher, so the data mixes two steps. Convert it to one, or read "
                "the parts separately."
            )
        if not is_step_given:
            raise InputError(
                f"{found}. If the data mixes two steps, convert it to one. If rows were only lost, "
                f"give {option('step', spell_step(step_of(time)))}."
            )


def _level(
    flow: np.ndarray, steps: np.ndarray, reported: np.ndarray, time: pd.DatetimeIndex
) -> float:
    """The readings at ``steps``, relative to the others at the same hours of the day."""
    others = np.setdiff1d(reported, steps)
    alike = others[np.isin(time.hour[others], time.hour[steps])]
    own, usual = (
        pd.DataFrame(flow[rows]).abs().mean() for rows in (steps, alike if len(alike) else others)
    )
    return float((own / usual).median())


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
