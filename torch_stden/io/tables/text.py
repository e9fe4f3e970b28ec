"""Delimited text, split into cells and nothing more."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import BinaryIO

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...errors import InputError, option
from ..files import File, open_bytes
from ..messages import notice
from ..options import ReadOptions
from .header import HEAD_ROWS, find_header
from .names import clean
from .table import TEXT, Origin, Table

BLOCK = 1 << 23  # bytes of text that are held at a time
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SEPARATORS = "\t;|,"  # commas come last, as they may be decimal marks


class TextFile:
    """A delimited file, with its encoding, separator and header."""

    def __init__(self, path: File, options: ReadOptions, known: Collection[str]) -> None:
        self.path, self.encoding = path, options.encoding or _encoding(path)
        self.encoding = codecs.lookup(self.encoding).name.replace("-", "_")
        with io.TextIOWrapper(open_bytes(path), self.encoding, newline="") as file:
            head = list(islice(file, HEAD_ROWS))
        if head and "\0" in head[0]:
            raise InputError(
                f"{path}: not plain text. If it is UTF-16, give {option('encoding', 'utf-16-le')}."
            )
        lines = [line.lstrip("\ufeff") for line in head]
        self.separator = (options.separator or _separator(lines)).replace("\\t", "\t")
        reader = csv.reader(lines, delimiter=self.separator)
        rows, ends = [], [0]  # a quoted cell may span lines
        for row in reader:
            rows.append([clean(cell) for cell in row])
            ends.append(reader.line_num)
        self.header, first = find_header(str(path), rows, known, options.columns)
        self.top = head[: ends[first]]
        # The header and the rows need not agree on trailing separators.
        sizes = [len(row) for row in rows[first:] if any(row)]
        named = [i + 1 for i, name in enumerate(self.header or ()) if name]
        self.width = max([max(sizes, key=sizes.count, default=1), *named])

    def read(self, advance: Callable[[int], object]) -> Table:
        """The rows below the header; ``advance`` is told of the bytes as they are read."""
        start, block = len(self.top) + 1, b""
        parts: list[pa.Table] = []
        skipped: list[int] = []
        for block in self._blocks():
            parts.append(self._parse_leniently(block, start + sum(map(len, parts)), skipped))
            advance(len(block))
        data = pa.concat_tables(parts or [self._parse(b"\n")])
        lines = range(start, start + len(data) + len(skipped))
        kept = np.delete(lines, np.array(skipped) - start) if skipped else lines
        is_open = _ends_in_cell(block) and lines[-1] not in skipped
        return Table(
            data, [Origin(str(self.path), "line", kept, self.path, is_open)], self.separator
        )

    def read_alike(self, paths: list[File]) -> Table | None:
        """The rows of files that begin as this one does, parsed as one; None if they differ."""
        top, start = "".join(self.top).encode(), len(self.top) + 1
        bodies, origins = [], []
        for path in paths:
            with open_bytes(path) as file:
                content = file.read()
            if self.encoding != "utf_8" or not content.startswith(top):
                return None
            body = content[len(top) :].removeprefix(b"\xef\xbb\xbf")
            bodies.append(body if body.endswith(b"\n") else body + b"\n")
            count = np.count_nonzero(np.frombuffer(bodies[-1], np.uint8) == ord("\n"))
            lines = range(start, start + count)
            origins.append(Origin(str(path), "line", lines, path, _ends_in_cell(body)))
        try:
            data = self._parse(b"".join(bodies))
        except pa.ArrowInvalid, InputError:  # reading them one by one finds the place
            return None
        is_line_per_row = len(data) == sum(len(origin.lines) for origin in origins)
        return Table(data, origins, self.separator) if is_line_per_row else None

    def _blocks(self) -> Iterator[bytes]:
        """The text below the header as UTF-8, in whole rows."""
        with open_bytes(self.path) as file:
            if self.encoding != "utf_8":
                source = pa.PythonFile(file, "r")
                file = io.BufferedReader(pa.transcoding_input_stream(source, self.encoding, "utf8"))
            file.read(len("".join(self.top).encode()))
            while block := file.read(BLOCK) + file.readline():
                if b'"' in block and block.count(b'"') % 2:  # a quoted cell goes on
                    block += b"".join(_up_to_a_quote(file))
                yield block

    def _parse_leniently(self, block: bytes, start: int, skipped: list[int]) -> pa.Table:
        """Add to ``skipped`` the numbers of blank lines, comments and an unfinished last line."""
        start += len(skipped)
        ragged: list[pyarrow.csv.InvalidRow] = []

        def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
            ragged.append(row)
            return "skip"

        try:
            return self._parse(block)
        except pa.ArrowInvalid:
            data = self._parse(block, on_ragged)
        for row in ragged:
            skipped.append(start + row.number - 1)
            place = f"{self.path}, line {skipped[-1]}: {row.text[:60]!r}"
            if not row.text.strip(f' \t"\x1a\0{self.separator}') or row.text.startswith("#"):
                continue
            if row.actual_columns < self.width and block.endswith(row.text.encode()):
                notice(f"{place} is unfinished, and was skipped.")
                continue
            raise InputError(
                f"{place} has {row.actual_columns} cells, not {self.width}. Complete or remove the "
                f"line, and put quotes around any cell that contains {self.separator!r}."
            )
        return data

    def _parse(self, block: bytes, on_ragged: Callable | None = None) -> pa.Table:
        """Without ``on_ragged`` the parser runs in parallel, and so cannot count lines."""
        columns, has_quotes = [str(i) for i in range(self.width)], b'"' in block
        data = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(
                column_names=columns,
                block_size=max(1 << 20, 2048 * self.width),
                use_threads=on_ragged is None,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=has_quotes,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(columns, TEXT),
                null_values=["", " "],
                strings_can_be_null=True,
            ),
        )
        if has_quotes:
            self._check_quotes(data)
        return data

    def _check_quotes(self, data: pa.Table) -> None:
        """An unclosed quote swallows the rows after it, and may still leave the right width."""
        swallowed = rf"[\r\n]([^\r\n]*\x{{{ord(self.separator):x}}}){{{min(self.width, 4) - 1}}}"
        cells = pa.chunked_array([c.dictionary for column in data for c in column.chunks], "string")
        if len(found := cells.filter(pc.match_substring_regex(cells, swallowed))):
            raise InputError(
                f"{self.path}: the quote before {found[0].as_py()[:30]!r} is not closed on its "
                "line. Close or remove it."
            )


def read_text(path: File, options: ReadOptions) -> str:
    with open_bytes(path) as file:
        return file.read().decode(options.encoding or _encoding(path)).lstrip("\ufeff")


def _ends_in_cell(content: bytes) -> bool:
    return content[-1:].isalnum() or content.endswith((b".", b":", b"-"))


def _up_to_a_quote(file: BinaryIO) -> Iterator[bytes]:
    for line in file:
        yield line
        if line.count(b'"') % 2:
            return


def _encoding(path: File) -> str:
    with open_bytes(path) as file:
        sample = file.read(BLOCK).rstrip(bytes(range(128, 256)))  # it may end inside a character
    # Ids are too short for the library to rank encodings, so the first that fits is taken.
    fitting = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=100)
    found = min(fitting, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if found is None:
        raise InputError(
            f"{path}: not text in UTF-8, UTF-16 or Windows-1252. Name its encoding, as in "
            f"{option('encoding', 'cp1251')}."
        )
    if found.encoding == "cp1252":
        notice(
            f"{path} is not UTF-8 and was read as Windows-1252; {option('encoding')} names another."
        )
    return found.encoding


def _separator(lines: list[str]) -> str:
    # The sniffer wants rows of one shape, so it gets the commonest below the titles.
    rows = re.sub(r'"[^"]*"|^#.*', "", "".join(lines), flags=re.M).splitlines()
    rows = [row for row in rows if set(row) & set(_SEPARATORS)][-7:]
    shapes = [tuple(map(row.count, _SEPARATORS)) for row in rows]
    usual = max(shapes, key=lambda shape: sum(shape) * shapes.count(shape), default=())
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    sample = rows[shapes.index(usual)].replace("'", "").replace('"', "") if rows else ","
    return sniffer.sniff(sample, _SEPARATORS).delimiter
