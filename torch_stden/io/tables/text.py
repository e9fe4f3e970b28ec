"""Delimited text, split into cells and nothing more."""

import codecs
import csv
import io
import re
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import chardet
import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...errors import InputError
from ..files import is_gzipped, open_bytes
from ..messages import notice
from ..options import ReadOptions
from . import pieces
from .header import HEAD_ROWS
from .names import clean
from .table import TEXT

# Ids are too short to tell more code pages apart.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]


class TextFile:
    """A delimited file's encoding, separator and first ``rows``."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        self.encoding = options.encoding or _encoding(path)
        with open_bytes(path) as raw, io.TextIOWrapper(raw, self.encoding, newline="") as file:
            lines = [line.lstrip("\ufeff").replace("\0", "") for line in islice(file, HEAD_ROWS)]
        self.separator = (options.separator or _separator(lines)).replace("\\t", "\t")
        reader = csv.reader(lines, delimiter=self.separator)
        self.rows: list[list[str]] = []
        self.ends = [0]  # a quoted cell may span lines
        for row in reader:
            self.rows.append([clean(cell) for cell in row])
            self.ends.append(reader.line_num)

    def cells(self, first: int, width: int) -> tuple[pa.Table, range | np.ndarray]:
        """All rows from ``self.rows[first]`` on, and their line numbers."""
        sizes = [len(row) for row in self.rows[first:] if any(row)]
        # The header and the rows need not agree on trailing separators.
        width = max(max(sizes, key=sizes.count, default=0), width)
        if not sizes:
            return pa.table({str(i): pa.array([], TEXT) for i in range(width)}), range(0)
        skipped: list[int] = []
        ragged: list[pyarrow.csv.InvalidRow] = []

        def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
            if not row.text.strip(f' \t"\x1a{self.separator}') or row.text.startswith("#"):
                skipped.append(row.number)
                return "skip"
            ragged.append(row)
            return "error"

        try:
            data = self._parse(self.ends[first], width)
        except pa.ArrowInvalid:
            try:
                data = self._parse(self.ends[first], width, on_ragged)
            except pa.ArrowInvalid:
                if not ragged:
                    raise
                row = ragged[0]
                raise InputError(
                    f"{self.path}, line {row.number}: {row.text[:60]!r} has {row.actual_columns} "
                    f"cells, not {width}. Complete or remove the line, and put quotes around any "
                    f"cell that contains {self.separator!r}."
                ) from None
        self._check_quotes(data)
        start = self.ends[first] + 1
        lines = range(start, start + data.num_rows + len(skipped))
        return data, np.delete(lines, np.array(skipped) - start) if skipped else lines

    def _parse(self, skip: int, width: int, on_ragged: Callable | None = None) -> pa.Table:
        """Without ``on_ragged`` the parser runs in parallel, and so cannot count lines."""
        columns = [str(i) for i in range(width)]
        is_utf8 = codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig", "ascii")
        is_parallel, size = on_ragged is None and is_utf8, max(pieces.PIECE, 1024 * width)
        compression = "gzip" if is_gzipped(self.path) else None
        cuts = pieces.line_cuts(self.path, size) if is_parallel and not compression else []
        is_whole = len(cuts) <= 2

        def parse(file: pa.NativeFile, is_first: bool) -> pa.Table:
            return pyarrow.csv.read_csv(
                file,
                pyarrow.csv.ReadOptions(
                    column_names=columns,
                    skip_rows=skip if is_first else 0,
                    encoding="utf8" if is_utf8 else self.encoding,
                    block_size=size if is_whole else 2 * size,
                    use_threads=is_parallel and is_whole,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values=on_ragged is not None,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_ragged,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(columns, TEXT),
                    null_values=["", " "],
                    strings_can_be_null=True,
                ),
            )

        if not is_whole:
            return pieces.parse_pieces(self.path, cuts, parse)
        with pa.input_stream(self.path, compression) as file:
            return parse(file, True)

    def _check_quotes(self, data: pa.Table) -> None:
        """An unclosed quote swallows the rows after it, and may still leave the right width."""
        swallowed = (
            rf"[\r\n]([^\r\n]*\x{{{ord(self.separator):x}}}){{{min(data.num_columns, 4) - 1}}}"
        )
        cells = pa.chunked_array([c.dictionary for column in data for c in column.chunks], "string")
        long = cells.filter(pc.greater(pc.binary_length(cells), 12))
        if len(long) and len(found := long.filter(pc.match_substring_regex(long, swallowed))):
            raise InputError(
                f"{self.path}: the quote before {found[0].as_py()[:30]!r} is not closed on its "
                "line. Close or remove it."
            )


def read_text(path: Path, options: ReadOptions) -> str:
    with open_bytes(path) as file:
        return file.read().decode(options.encoding or _encoding(path)).lstrip("\ufeff")


def _encoding(path: Path) -> str:
    with open_bytes(path) as file:
        # Only bytes past ASCII tell encodings apart, and they may come late.
        while (block := file.read(1 << 16)) and block.isascii() and b"\0" not in block:
            pass
        block += file.readline(4096)  # the block may end inside a character
    encoding = chardet.detect(block, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    if encoding is None or (encoding == "cp1252" and re.search(rb"[\x80-\xff]{3}", block)):
        raise InputError(
            f"{path}: not text in UTF-8, UTF-16 or Windows-1252. Name its encoding with "
            "--encoding, such as cp1251 or gb18030."
        )
    if encoding == "cp1252":
        notice(f"{path} is not UTF-8 and was read as Windows-1252; --encoding names another.")
    return encoding


def _separator(lines: list[str]) -> str:
    body = [line.strip("\r\n") for line in lines if line.strip() and not line.startswith("#")]
    sample = "\n".join(body[-max(5, 1000 // max(map(len, body), default=1)) :])
    dialect = clevercsv.Detector().detect(sample, delimiters=list(",;\t|")) if body else None
    return dialect.delimiter if dialect and dialect.delimiter else ","
