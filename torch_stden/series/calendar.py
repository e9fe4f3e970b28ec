from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from .holidays import holiday_dates

DAY = 86_400
_THURSDAY = 3  # the weekday of 1970-01-01


class Calendar:
    """Maps step numbers, also those before and after the data, to times and kinds of day."""

    def __init__(self, time: pd.DatetimeIndex, holidays: Iterable[str] = ()) -> None:
        if len(time) < 2 and time.freq is None:
            raise InputError("'time' needs at least two steps, or a 'freq'")
        gaps = time[1:] - time[:-1]
        self.start: pd.Timestamp = time[0]
        self.step: pd.Timedelta = gaps[0] if len(gaps) else time[0] + time.freq - time[0]
        uneven = np.flatnonzero((gaps != self.step) | (gaps <= pd.Timedelta(0)))
        if len(uneven):
            raise InputError(
                f"'time' must rise in equal steps, but {time[uneven[0] + 1]} follows "
                f"{time[uneven[0]]}; sort the rows and fill the gaps with NaN"
            )
        self.step_seconds = int(self.step.total_seconds())
        if self.step_seconds < 1:
            raise InputError(f"the step of 'time' must be at least a second (got {self.step})")
        dates = holiday_dates(holidays, range(time[0].year - 1, time[-1].year + 2))
        self.holidays = np.array(dates, dtype="datetime64[D]").astype(np.int64)

    def times(self, steps: np.ndarray) -> pd.DatetimeIndex:
        return self.start + pd.TimedeltaIndex(np.ravel(steps) * self.step.to_timedelta64())

    def seconds(self, steps: np.ndarray) -> np.ndarray:
        """Local wall-clock seconds since 1970, in the shape of ``steps``."""
        if self.start.tz is None:
            return self.start.value // 10**9 + steps * self.step_seconds
        return self.times(steps).tz_localize(None).as_unit("s").asi8.reshape(steps.shape)

    def steps_at(self, seconds: np.ndarray) -> np.ndarray:
        """The steps nearest to local wall-clock ``seconds``."""
        steps = np.zeros_like(seconds)
        for _ in range(1 if self.start.tz is None else 2):  # the second mends a change of clocks
            steps += (seconds - self.seconds(steps) + self.step_seconds // 2) // self.step_seconds
        return steps

    def is_holiday(self, seconds: np.ndarray) -> np.ndarray:
        return np.isin(seconds // DAY, self.holidays)

    def is_day_off(self, seconds: np.ndarray) -> np.ndarray:
        weekend = (seconds // DAY + _THURSDAY) % 7 >= 5
        return weekend | self.is_holiday(seconds) if len(self.holidays) else weekend

    def first_step_from(self, time: Any) -> int:
        """The first step at or after ``time``; a time without a zone is local."""
        stamp = pd.Timestamp(time)
        if stamp.tz is None or self.start.tz is None:
            stamp = stamp.tz_localize(self.start.tz, ambiguous=True, nonexistent="shift_forward")
        return -((self.start - stamp) // self.step)
