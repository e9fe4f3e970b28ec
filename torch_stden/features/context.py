"""Which earlier steps a window reads besides its history."""

import math

from ..series.calendar import DAY, Calendar

TREND_HISTORIES = 3  # the trend is the mean deviation over this many histories


def seasonal_lags(calendar: Calendar | None, horizon: int) -> list[int]:
    """The steps in a day, a week and two weeks; the last stands in for gaps in the second.

    A period that is shorter than the horizon is repeated, so that only the past is read.
    """
    if calendar is None:
        return []
    day, week = (days * DAY / calendar.step_seconds for days in (1, 7))
    weeks = math.ceil(horizon / week)
    return [
        round(steps) for steps in (math.ceil(horizon / day) * day, weeks * week, (weeks + 1) * week)
    ]
