"""A large text file, parsed a piece at a time so that it is only ever held in compact form."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa

from .table import SHORT_TEXT

PIECE = 1 << 22  # bytes


def line_cuts(path: Path, size: int) -> list[int]:
    """Offsets from the file's start to its end, each the first line end ``size`` past the last."""
    cuts, end = [0], path.stat().st_size
    with path.open("rb") as file:
        while cuts[-1] < end:
            file.seek(cuts[-1] + size)
            file.readline()
            cuts.append(min(file.tell(), end))
    return cuts


def parse_pieces(
    path: Path, cuts: list[int], parse: Callable[[pa.NativeFile, bool], pa.Table]
) -> pa.Table:
    """Join what ``parse`` makes of each piece, told whether it is the first.

    Raises:
        ArrowInvalid: A cut fell inside a quoted cell.
    """

    def parse_piece(start: int, end: int) -> pa.Table:
        piece = parse(pa.BufferReader(file.read_at(end - start, start)), start == 0)
        if len(piece) and (piece.columns[-1][-1].as_py() or "").endswith("\n"):
            raise pa.ArrowInvalid("a quoted cell spans two pieces")
        return pa.table(list(map(_shortened, piece.columns)), piece.column_names)

    with pa.OSFile(str(path)) as file, ThreadPoolExecutor(pa.cpu_count()) as pool:
        pieces = list(pool.map(parse_piece, cuts, cuts[1:]))
    return pa.concat_tables(pieces, promote_options="permissive")


def _shortened(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    fits = all(len(chunk.dictionary) < 1 << 15 for chunk in cells.chunks)
    return cells.cast(SHORT_TEXT) if fits else cells
