"""Columns as a code per row and their distinct values, so that each value is parsed once.

Work goes a block of rows at a time: a whole-column temporary takes longer to map than to fill.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

BLOCK = 1 << 18


def by_block(work: Callable[[slice], Any], count: int) -> list[Any]:
    """The results of ``work`` on each block of ``count`` rows, on as many threads as Arrow uses."""
    if count <= BLOCK:
        return [work(slice(0, BLOCK))]
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(work, (slice(row, row + BLOCK) for row in range(0, count, BLOCK))))


def encode(cells: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """Each row's index into the distinct values, and those. Null is a value."""
    if getattr(cells.type, "value_type", cells.type) in (pa.null(), pa.string_view()):
        cells = cells.cast(pa.large_string())  # Arrow lacks some kernels for these
    codes = np.empty(len(cells), np.int32)
    return codes, _encode(lambda rows: cells[rows], codes)


def encode_pairs(first: np.ndarray, second: np.ndarray) -> list[tuple[int, int]]:
    """The distinct pairs of two columns' codes. ``first`` becomes each row's index into them."""

    def pairs(rows: slice) -> pa.ChunkedArray:
        return pa.chunked_array([first[rows].astype(np.int64) << 32 | second[rows]])

    return [divmod(pair, 1 << 32) for pair in _encode(pairs, first).to_pylist()]


def look_up(values: np.ndarray, codes: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Write ``values[codes]`` to ``out``, which may be ``codes`` itself."""
    by_block(lambda rows: np.copyto(out[rows], values.take(codes[rows])), len(codes))
    return out


def first_row(codes: np.ndarray, code: int) -> int:
    return int(np.argmax(codes == code))


def _encode(cells: Callable[[slice], pa.ChunkedArray], codes: np.ndarray) -> pa.Array:
    def encode_block(rows: slice) -> tuple[pa.Array, np.ndarray]:
        block = pc.dictionary_encode(cells(rows)).unify_dictionaries().combine_chunks()
        values = pa.concat_arrays([block.dictionary, pa.nulls(1, block.dictionary.type)])
        codes[rows] = block.indices.cast(pa.int32()).fill_null(len(values) - 1).to_numpy()
        is_used = np.bincount(codes[rows], minlength=len(values)) > 0
        return values.filter(is_used), is_used

    entries, used = zip(*by_block(encode_block, len(codes)), strict=True)
    distinct = pc.dictionary_encode(pa.concat_arrays(entries), null_encoding="encode")
    numbers = np.zeros(sum(map(len, used)), np.int32)
    numbers[np.concatenate(used)] = distinct.indices
    own = np.split(numbers, np.cumsum([len(is_used) for is_used in used]))
    by_block(lambda rows: look_up(own[rows.start // BLOCK], codes[rows], codes[rows]), len(codes))
    return distinct.dictionary
