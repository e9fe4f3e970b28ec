"""Finds the step from which a forecast is issued."""

from itertools import islice, pairwise
from typing import Any

import numpy as np
import pandas as pd

from ..data import FlowDataset
from ..errors import InputError, option
from ..io.messages import notice
from .training_data import TrainingData

_MOST_STRAYS = 5


def origin_window(
    run: TrainingData, given: FlowDataset | None, aligned: FlowDataset, at: Any, max_age: Any = None
) -> int:
    """The window that ends at ``at``, or else with the data."""
    source = aligned if given is None else given
    if at is None:
        step = _last_step(aligned)
    else:
        step = _step_at(source, at, run.dropped if aligned is run.dataset else 0)
    if max_age is not None:
        _check_age(source if aligned.time is None else aligned, step, max_age, at is not None)
    return step - aligned.history + 1


def _last_step(feed: FlowDataset) -> int:
    """The last step, but for a few misdated rows: those in the future, or far past all others."""
    last = len(feed.flow) - 1
    if feed.time is None or feed.step is None:
        return last
    counts = ((s, int((~np.isnan(feed.flow[s])).sum())) for s in range(last, -1, -1))
    latest = list(islice(((s, n) for s, n in counts if n), 4 * _MOST_STRAYS))
    now, usual = pd.Timestamp.now(feed.time.tz), np.median([n for _, n in latest] or [0])
    kept = last
    if latest and feed.time[latest[0][0]] <= now < feed.time[last]:  # empty rows
        kept = latest[0][0]
    for (step, count), (before, _) in pairwise(latest[: _MOST_STRAYS + 1]):
        is_sparse, is_future = count < usual / 2, feed.time[step] > now
        if not (is_sparse or is_future):
            break
        leaps_ahead = is_future and feed.time[before] <= now and (is_sparse or step > before + 1)
        if leaps_ahead or (is_sparse and step - before > feed.history):
            kept = before
    if kept < last:
        notice(
            f"Skipping the rows after {feed.time[kept]}, up to {feed.time[last]}: they lie in the "
            f"future or far past all others. To forecast from them, give {option('at')}."
        )
    return kept


def _step_at(feed: FlowDataset, at: Any, dropped: int) -> int:
    """The last step at or before ``at``: a time, or a step number for data without times."""
    last = len(feed.flow) - 1
    if feed.calendar is None:
        if not str(at).isdecimal():
            raise InputError(
                f"The data has no timestamps, so {option('at')} takes a step number (got {at})."
            )
        step, span = int(at) - dropped, (dropped, dropped + last)
    else:
        try:
            # Any spelling but ISO's could be day-first or month-first.
            stamp = pd.to_datetime(str(at), format="ISO8601")
            if pd.isna(stamp):
                raise ValueError(at)
            step = feed.calendar.first_step_from(stamp + pd.Timedelta(1, "us")) - 1
        except (ValueError, TypeError) as error:
            raise InputError(
                f"{option('at')} takes a time as YYYY-MM-DD HH:MM (got {at!r})."
            ) from error
        span = tuple(feed.times([0, last]))
    if not 0 <= step <= last:
        raise InputError(
            f"{option('at', at)} is outside the data. Choose from {span[0]} to {span[1]}."
        )
    return step


def _check_age(feed: FlowDataset, step: int, max_age: Any, replay: bool) -> None:
    """Fails if the newest reading is older than ``max_age``: now, or at ``step`` in a replay."""
    if feed.time is None:
        raise InputError(
            f"{option('max_age')} needs timestamps. Give {option('start')} and {option('step')}."
        )
    try:
        limit = pd.Timedelta(max_age)
        if not limit >= pd.Timedelta(seconds=1):  # a bare number is read as nanoseconds
            raise ValueError(max_age)
    except ValueError as error:
        raise InputError(
            f"{option('max_age')} takes a duration such as 30min (got {max_age!r})."
        ) from error
    newest = next((row for row in range(step, -1, -1) if not np.isnan(feed.flow[row]).all()), None)
    if newest is None:
        raise InputError("The feed is stale: it holds no reading. Check its source.")
    now = feed.time[step] if replay else pd.Timestamp.now(feed.time.tz)
    if (age := now - feed.time[newest]) < -max(limit, feed.step or limit):
        raise InputError(
            f"The feed's newest reading, of {feed.time[newest]}, lies in the future, so its age is "
            f"unknown. It is {now.floor('s')} here; check the feed's dates and this machine's zone."
        )
    if age > limit:
        raise InputError(
            f"The feed is stale: its newest reading, of {feed.time[newest]}, is {age.floor('s')} "
            f"old, and {option('max_age')} is {max_age}. Check its source."
        )
