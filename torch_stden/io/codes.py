"""Columns as a code per row and their distinct values, so that each value is parsed once.

Work goes a block of rows at a time: a whole-column temporary takes longer to map than to fill.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

BLOCK = 1 << 18


def blocks(count: int) -> Iterator[slice]:
    return (slice(start, start + BLOCK) for start in range(0, max(count, 1), BLOCK))


def encode(cells: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """Each row's index into the distinct values, and those. Null is a value."""
    if getattr(cells.type, "value_type", cells.type) in (pa.null(), pa.string_view()):
        cells = cells.cast(pa.large_string())  # Arrow lacks some kernels for these
    codes = np.empty(len(cells), np.int32)
    return codes, _encode(codes, (cells[rows] for rows in blocks(len(cells))))


def encode_pairs(first: np.ndarray, second: np.ndarray) -> list[tuple[int, int]]:
    """The distinct pairs of two columns' codes. ``first`` becomes each row's index into them."""
    pairs = (first[rows].astype(np.int64) << 32 | second[rows] for rows in blocks(len(first)))
    distinct = _encode(first, (pa.chunked_array([block]) for block in pairs))
    return [divmod(pair, 1 << 32) for pair in distinct.to_pylist()]


def renumber(codes: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Replace each code by its entry in ``numbers``, in place."""
    for rows in blocks(len(codes)):
        codes[rows] = numbers.take(codes[rows])
    return codes


def first_row(codes: np.ndarray, code: int) -> int:
    return int(np.argmax(codes == code))


def _encode(codes: np.ndarray, parts: Iterator[pa.ChunkedArray]) -> pa.Array:
    entries, used, count = [], [], 0
    for rows, part in zip(blocks(len(codes)), parts, strict=True):
        block = pc.dictionary_encode(part).unify_dictionaries().combine_chunks()
        values = pa.concat_arrays([block.dictionary, pa.nulls(1, block.dictionary.type)])
        indices = block.indices.cast(pa.int32()).fill_null(len(values) - 1).to_numpy()
        used.append(np.bincount(indices, minlength=len(values)) > 0)
        entries.append(values.filter(used[-1]))
        codes[rows] = indices + count
        count += len(values)
    distinct = pc.dictionary_encode(pa.concat_arrays(entries), null_encoding="encode")
    numbers = np.zeros(count, np.int32)
    numbers[np.concatenate(used)] = distinct.indices
    renumber(codes, numbers)
    return distinct.dictionary
