"""Finds the step from which a forecast is issued, and checks that the data there is fit for it."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from ..data import FlowDataset
from ..errors import InputError
from ..io.messages import listing
from .reference import Clock, Reference

_MUCH_MISSING = 0.25


def issue(
    reference: Reference, given: FlowDataset | None, at: Any, max_age: Any = None
) -> tuple[FlowDataset, int, Clock]:
    """The aligned data, the window to forecast, and the labels of its steps."""
    data = reference.align(given)
    source = data if given is None else given
    step = _issue_step(source, at, reference.dropped if data is reference.dataset else 0)
    if max_age is not None:
        _check_age(source if data.time is None else data, step, max_age, replay=at is not None)
    _check_inputs(data, step)
    return data, step - data.history + 1, reference.clock(given)


def warn_if_short(reference: Reference, feed: FlowDataset, window: int) -> None:
    """Says when a model that has learnt to read the week before is given less."""
    week, steps = pd.Timedelta(days=7), window + feed.history
    trained_on = reference.dropped + reference.val.start
    if feed.step is not None and steps * feed.step < week < trained_on * feed.step:
        warnings.warn(
            f"The flows reach back only {steps} steps. The model also reads the day and the week "
            "before, so give it eight days or more for its best forecast.",
            stacklevel=3,
        )


def _issue_step(feed: FlowDataset, at: Any, dropped: int) -> int:
    """The last step at or before ``at``: a time, or a step number for data without times."""
    last = len(feed.flow) - 1
    if at is None:
        return last
    if feed.calendar is None:
        if not str(at).isdecimal():
            raise InputError(f"The data has no timestamps, so --at takes a step number (got {at}).")
        step, span = int(at) - dropped, (dropped, dropped + last)
    else:
        try:
            # Any spelling but ISO's could be day-first or month-first.
            stamp = pd.to_datetime(str(at), format="ISO8601")
            if pd.isna(stamp):
                raise ValueError(at)
            step = feed.calendar.first_step_from(stamp + pd.Timedelta(1, "us")) - 1
        except (ValueError, TypeError) as error:
            raise InputError(f"--at takes a time as YYYY-MM-DD HH:MM (got {at!r}).") from error
        span = tuple(feed.times([0, last]))
    if not 0 <= step <= last:
        raise InputError(f"--at {at} is outside the data. Choose from {span[0]} to {span[1]}.")
    return step


def _check_age(feed: FlowDataset, step: int, max_age: Any, replay: bool) -> None:
    """Fails if the newest reading is older than ``max_age``: now, or at ``step`` in a replay."""
    if feed.time is None:
        raise InputError("--max-age needs timestamps. Give the flows a --start and a --step.")
    try:
        limit = pd.Timedelta(max_age)
        if not limit >= pd.Timedelta(seconds=1):  # a bare number is read as nanoseconds
            raise ValueError(max_age)
    except ValueError as error:
        raise InputError(f"--max-age takes a duration such as 30min (got {max_age!r}).") from error
    newest = next((row for row in range(step, -1, -1) if not np.isnan(feed.flow[row]).all()), None)
    if newest is None:
        raise InputError("The feed is stale: it holds no reading. Check its source.")
    now = feed.time[step] if replay else pd.Timestamp.now(feed.time.tz)
    if (age := now - feed.time[newest]) > limit:
        raise InputError(
            f"The feed is stale: its newest reading, of {feed.time[newest]}, is {age.floor('s')} "
            f"old, and --max-age is {max_age}. Check its source."
        )


def _check_inputs(feed: FlowDataset, step: int) -> None:
    """Says when much of the latest data is missing; fails if the covariates end too soon."""
    missing = feed.gather(np.arange(step - feed.history + 1, step + 1)).isnan().float()
    recent, latest = missing.mean().item(), missing[-1].mean().item()
    if max(recent, latest) >= _MUCH_MISSING:
        warnings.warn(
            f"Much of the latest data is missing: {recent:.0%} of the last {feed.history} steps "
            f"and {latest:.0%} of the last one. The forecast leans on the usual flows.",
            stacklevel=4,
        )
    if feed.covariates is not None:
        known = feed.batch([step - feed.history + 1]).covariate[0, -1, : feed.covariates.shape[1]]
        if known.isnan().all():
            raise InputError(
                f"The covariates ({listing(feed.covariates.columns)}) do not reach the end of the "
                f"forecast, {feed.times([step + feed.horizon])[0]}. Give a longer table with "
                "--covariates."
            )
