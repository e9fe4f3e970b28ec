"""Access to a series ``[steps, columns, channels]`` that may be far larger than memory."""

import math
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from ..errors import InputError

_BLOCK_VALUES = 2**23
MOST_VALUES_IN_MEMORY = 2**28


def as_series(flow: Any) -> np.ndarray:
    """Views ``flow`` as float32 ``[steps, columns, channels]``, copying only other dtypes."""
    if isinstance(flow, torch.Tensor):
        flow = flow.detach().cpu().numpy()
    series = np.asanyarray(flow, dtype=np.float32)
    if series.ndim not in (2, 3) or 0 in series.shape:
        raise InputError(
            "'flow' must have shape [steps, edges] or [steps, edges, channels] "
            f"(got {list(series.shape)})"
        )
    return series if series.ndim == 3 else series[..., None]


def scratch(shape: tuple[int, ...]) -> np.ndarray:
    """An unfilled float32 array; above a gigabyte, it is kept in a temporary file."""
    if math.prod(shape) <= MOST_VALUES_IN_MEMORY:
        return np.empty(shape, np.float32)
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, np.float32, "w+", shape=shape)


def column_blocks(series: np.ndarray) -> Iterator[slice]:
    """Slices of columns, each small enough to copy."""
    width = max(_BLOCK_VALUES // max(len(series) * series.shape[2], 1), 1)
    return (slice(start, start + width) for start in range(0, series.shape[1], width))


def take_rows(table: np.ndarray, rows: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
    """Copies ``table[rows]``, with NaN for the rows that it does not have."""
    inside = rows.clip(0, len(table) - 1)
    if columns is None:
        values = np.asarray(table[inside])
    else:  # row by row is several times faster than indexing rows and columns at once
        distinct, position = np.unique(inside, return_inverse=True)
        values = np.empty((len(distinct), len(columns), *table.shape[2:]), table.dtype)
        for out, row in zip(values, distinct, strict=True):
            out[:] = table[row].take(columns, 0)
        values = values[position.reshape(rows.shape)]
    values[inside != rows] = np.nan
    return values
