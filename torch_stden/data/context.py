import numpy as np

from .calendar import DAY, Calendar


def context_offsets(calendar: Calendar | None, horizon: int) -> np.ndarray:
    """The steps, counted from the last observed one, that lie a day and a week before a target."""
    if calendar is None:
        return np.zeros(0, np.int64)
    ahead = np.arange(1, horizon + 1)
    offsets = np.concatenate([ahead - days * DAY // calendar.step_seconds for days in (1, 7)])
    return offsets[offsets <= 0]
