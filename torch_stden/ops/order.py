"""Order statistics along the first axis that skip NaN; NumPy's own are many times slower."""

import numpy as np


def nanquantile(values: np.ndarray, share: float) -> np.ndarray:
    """The value at or just below the quantile; NaN where there is none."""
    ordered, last = _sorted(values)
    return np.take_along_axis(ordered, (share * last).astype(np.int64), 0)[0]


def nanmedian(values: np.ndarray) -> np.ndarray:
    ordered, last = _sorted(values)
    low, high = (np.take_along_axis(ordered, rank // 2, 0)[0] for rank in (last, last + 1))
    return (low + high) / 2


def _sorted(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values in order, and the rank of the last that is not NaN."""
    if not len(values):
        values = np.full((1, *values.shape[1:]), np.nan, values.dtype)
    return np.sort(values, 0), ((~np.isnan(values)).sum(0, keepdims=True) - 1).clip(0)
