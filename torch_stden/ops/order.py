"""Order statistics along the first axis that skip NaN; NumPy's own are many times slower."""

import numpy as np


def nanquantile(values: np.ndarray, share: float) -> np.ndarray:
    """The value at or just below the quantile; NaN where there is none."""
    ordered, last = _sorted(values)
    return _at_rank(ordered, (share * last).astype(np.int64))


def nanmedian(values: np.ndarray) -> np.ndarray:
    ordered, last = _sorted(values)
    return (_at_rank(ordered, last >> 1) + _at_rank(ordered, (last + 1) >> 1)) / 2


def _at_rank(ordered: np.ndarray, rank: np.ndarray) -> np.ndarray:
    return ordered.take(rank * rank.size + np.arange(rank.size).reshape(rank.shape))


def _sorted(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values in order, and the rank of the last that is not NaN."""
    if not len(values):
        values = np.full((1, *values.shape[1:]), np.nan, values.dtype)
    return np.sort(values, 0), ((~np.isnan(values)).sum(0) - 1).clip(0)
