import numpy as np
import pandas as pd

from ..errors import InputError
from .calendar import DAY, Calendar


class Covariates:
    """Inputs that are known in advance: the columns of a table, then a holiday flag.

    A row holds until the table's next regular time, so a daily table serves a 5-minute series.
    Times that no row covers are missing.
    """

    def __init__(self, table: pd.DataFrame | None, calendar: Calendar, holiday_flag: bool) -> None:
        self.calendar, self.holiday_flag = calendar, holiday_flag
        self.size = int(holiday_flag)
        self.values: np.ndarray | None = None
        if table is None:
            return
        if not isinstance(table.index, pd.DatetimeIndex) or table.empty:
            raise InputError("'covariates' must be a DataFrame indexed by time, and not empty")
        if table.index.has_duplicates:
            repeated = table.index[table.index.duplicated()][0]
            raise InputError(f"'covariates' has several rows for {repeated}; keep one")
        table = table.sort_index()
        try:
            self.values = table.to_numpy(np.float32, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(f"'covariates' must hold numbers only ({error})") from error
        self.size += table.shape[1]
        self.zoned = table.index.tz is not None and calendar.start.tz is not None
        self.starts = (table.index if self.zoned else table.index.tz_localize(None)).as_unit("s")
        gaps = np.diff(self.starts.asi8)
        self.span = np.median(gaps) if len(gaps) else DAY

    def at(self, steps: np.ndarray) -> np.ndarray:
        """The values at ``steps``, ``[*steps.shape, size]``."""
        seconds = self.calendar.seconds(steps)
        parts = []
        if self.values is not None:
            when = seconds
            if self.zoned:
                when = self.calendar.times(steps).as_unit("s").asi8.reshape(steps.shape)
            row = np.searchsorted(self.starts.asi8, when, side="right") - 1
            covered = (row >= 0) & (when - self.starts.asi8[row] < self.span)
            parts.append(np.where(covered[..., None], self.values[row], np.nan))
        if self.holiday_flag:
            parts.append(self.calendar.is_holiday(seconds)[..., None])
        return np.concatenate(parts, -1, dtype=np.float32)
