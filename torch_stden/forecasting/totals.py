"""Which forecast steps make up an hour, a day or a week."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..data import FlowDataset
from ..errors import InputError, option
from ..io.time.steps import spell_step
from ..series.calendar import DAY

_WEEK, _FIRST_MONDAY = 7 * DAY, 4 * DAY


def period_seconds(total: Any, dataset: FlowDataset) -> int:
    """The length of the period that ``total`` names."""
    if dataset.calendar is None:
        raise InputError(f"{option('total')} needs timestamps.")
    try:
        seconds = int(pd.Timedelta(total).total_seconds())
    except ValueError:
        seconds = 0
    step = dataset.calendar.step_seconds
    if seconds < step or seconds % step or (DAY % seconds and seconds != _WEEK):
        raise InputError(
            f"{option('total')} takes a week, a day or an even part of one, such as 1W, 1D or 1h, "
            f"made of whole steps of {spell_step(step)} (got {total!r})."
        )
    return seconds


def whole_periods(dataset: FlowDataset, windows: np.ndarray, seconds: int) -> Tensor:
    """Marks the steps of each period that lies within a window's horizon, ``[B, P, H]``.

    Periods follow the wall clock, and weeks start on Monday. Spare rows are empty.
    """
    assert dataset.calendar is not None
    steps = windows[:, None] + dataset.history - 1 + np.arange(dataset.horizon + 2)
    number, offset = np.divmod(dataset.calendar.seconds(steps) - _FIRST_MONDAY, seconds)
    # An hour that the clocks repeat has the number of the one before.
    starts = (np.diff(number) != 0) | ((offset[:, 1:] == 0) & (seconds <= 3600))
    begun = starts.cumsum(1)
    period = np.where(begun[:, :-1] < begun[:, -1:], begun[:, :-1], 0)
    most = dataset.horizon * dataset.calendar.step_seconds // seconds + 1
    return torch.from_numpy(period[:, None] == np.arange(1, most + 1)[:, None]).float()


def no_whole_period(dataset: FlowDataset, seconds: int) -> InputError:
    assert dataset.calendar is not None
    enough = 2 * seconds // dataset.calendar.step_seconds - 1
    return InputError(
        f"The forecast's {dataset.horizon} steps hold no whole period of {spell_step(seconds)}. "
        f"A run with {option('horizon', enough)} always has one; with half of that, forecast from "
        f"the last step of a period, with {option('at')}."
    )
