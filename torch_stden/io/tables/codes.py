"""Columns as a code per row and their distinct values, so that each value is parsed once."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


def encode(cells: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """Each row's index into the distinct values, and those. Null is a value."""
    if getattr(cells.type, "value_type", cells.type) in (pa.null(), pa.string_view()):
        cells = cells.cast(pa.large_string())  # Arrow lacks some kernels for these
    chunks = pc.dictionary_encode(cells).unify_dictionaries().chunks
    if not chunks:
        return np.zeros(0, np.int32), pa.array([], pa.string())
    values = pa.concat_arrays([chunks[0].dictionary, pa.nulls(1, chunks[0].dictionary.type)])
    indices = pa.concat_arrays([chunk.indices for chunk in chunks]).cast(pa.int32())
    count = len(values) if indices.null_count else len(values) - 1
    indices = indices.fill_null(count - 1) if indices.null_count else indices
    codes, used = compact(indices.to_numpy(), count)
    return codes, values.take(used)


def encode_pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, list[tuple[int, int]]]:
    """Each row's index into the distinct pairs of two columns' codes, and those."""
    width = int(second.max()) + 1
    count = (int(first.max()) + 1) * width
    if count <= len(first):
        codes, pairs = compact(first * width + second, count)
    else:
        codes, pairs = pd.factorize(first.astype(np.int64) * width + second)
    return codes.astype(np.int32, copy=False), [divmod(pair, width) for pair in pairs.tolist()]


def compact(codes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Codes below ``count``, renumbered without the unused ones, and the old code of each."""
    is_used = np.zeros(count, bool)
    is_used[codes[::31]] = True  # in a long table, a sample mostly shows them all
    if not is_used.all():
        is_used[codes] = True
    used = np.flatnonzero(is_used)
    if is_used[: len(used)].all():
        return codes, used
    return (np.cumsum(is_used, dtype=np.int32) - 1)[codes], used


def first_row(codes: np.ndarray, code: int) -> int:
    return int(np.argmax(codes == code))
