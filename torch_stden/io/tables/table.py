"""A table of raw cells that knows where each row came from."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from ..files import File
from ..messages import listing
from . import names
from .codes import encode, encode_pairs, first_row

TEXT = pa.dictionary(pa.int32(), pa.string())


@dataclass
class Origin:
    """Where a run of rows came from.

    Args:
        name: The file or object, for messages.
        unit: What ``lines`` counts.
        lines: The line or row number of each row.
        file: The file, if there is one.
        is_open: Whether the file stops in its last cell, with no line end.
    """

    name: str
    unit: str
    lines: Sequence[int] | np.ndarray
    file: File | None = None
    is_open: bool = False


@dataclass
class Table:
    """Cells as they were written. Text stays text until a reader asks for ids, times or numbers.

    Args:
        data: The cells; an empty one is null.
        origins: The files that the rows came from, in order.
        separator: The separator, if the cells came from text. It bears on the decimal mark.
        has_header: False when the column names are only their positions.
        added: Names of the columns that come from the files' paths.
    """

    data: pa.Table
    origins: list[Origin]
    separator: str | None = None
    has_header: bool = True
    added: tuple[str, ...] = ()

    def __len__(self) -> int:
        return self.data.num_rows

    @property
    def name(self) -> str:
        return self.origins[0].name

    @cached_property
    def header(self) -> list[str]:
        return self.data.column_names

    def where(self, row: int) -> str:
        for origin in self.origins:
            if row < len(origin.lines):
                break
            row -= len(origin.lines)
        return f"{origin.name}, {origin.unit} {origin.lines[row]}"

    def find(self, usual: Iterable[str], without: Iterable[int | None] = ()) -> int | None:
        """The column with the first of the ``usual`` names that the table has."""
        taken = set(without)
        keys = {i: names.bare_key(name) for i, name in enumerate(self.header) if i not in taken}
        for wanted in usual:
            if found := [i for i, key in keys.items() if key == wanted]:
                return self._only(found)
        return None

    def named(self, name: str | None) -> int | None:
        """The column that the user calls ``name``."""
        if name is None:
            return None
        for form in (str, names.key, names.bare_key):
            if found := [i for i, own in enumerate(self.header) if form(own) == form(name)]:
                return self._only(found)
        return None

    def require(self, name: str, option: str) -> int:
        column = self.named(name)
        if column is None:
            raise self.lacks(f"no column {name!r}", f"Correct {option}")
        return column

    def several(self, listed: str | None) -> list[int]:
        """The columns in a list such as ``site,direction``; none unless the table has them all."""
        if not listed:
            return []
        if listed in self.header:
            return [self.require(listed, "")]
        found = [self.named(name.strip()) for name in listed.split(",")]
        return [] if None in found else [column for column in found if column is not None]

    def lacks(self, problem: str, remedy: str) -> InputError:
        return InputError(f"{self.name}: {problem} among {listing(self.header, 12)}. {remedy}.")

    def first(self, column: int) -> str:
        """The first cell of a column that is not empty."""
        cells = self.data[column]
        row = pc.index(cells.is_valid(), True).as_py() if cells.null_count else 0
        return names.clean(str(cells[row].as_py())) if 0 <= row < len(cells) else ""

    def labels(self, column: int, required: str | None = None) -> tuple[np.ndarray, list[str]]:
        """A column as distinct texts and, for each row, the index of its text.

        Args:
            column: The column's position.
            required: What the column holds, if an empty cell is an error.
        """
        codes, values = encode(self.data[column])
        if pa.types.is_floating(values.type) and pc.all(pc.equal(values, pc.floor(values))).as_py():
            values = values.cast(pa.decimal128(38, 0), safe=False)  # or long ids get an exponent
        raw = values.cast(pa.string()).fill_null("")
        texts = raw.to_pylist()
        if pc.any(pc.match_substring_regex(raw, r'^[ "]|^$| $|[^ -~]')).as_py():
            merged, distinct = pd.factorize(np.array([names.clean(text) for text in texts], object))
            codes, texts = merged.astype(np.int32)[codes], list(distinct)
        if required and "" in texts:
            raise InputError(
                f"{self.where(first_row(codes, texts.index('')))}: no {required} in column "
                f"{self.header[column]!r}. Fill it in, or remove the row if it is a total or note."
            )
        return codes, texts

    def texts(self, column: int, required: str | None = None) -> list[str]:
        codes, texts = self.labels(column, required)
        return [texts[code] for code in codes.tolist()]

    def select(self, columns: Iterable[int]) -> Table:
        """The same rows with only these columns, so that the others' memory can be freed."""
        return replace(self, data=self.data.select(list(columns)))

    def without(self, columns: Collection[int]) -> Table:
        return self.select(i for i in range(len(self.header)) if i not in columns)

    def joined_labels(
        self, columns: Sequence[int], required: str | None = None
    ) -> tuple[np.ndarray, list[tuple[str, ...]]]:
        """Several columns as their distinct rows and, for each row, the index of its own."""
        codes, texts = self.labels(columns[0], required)
        rows: list[tuple[str, ...]] = [(text,) for text in texts]
        for column in columns[1:]:
            more, texts = self.labels(column, required)
            codes, pairs = encode_pairs(codes, more)
            rows = [(*rows[i], texts[j]) for i, j in pairs]
        return codes, rows

    def filter(self, keep: np.ndarray) -> Table:
        if keep.all():
            return self
        origins = []
        for origin, own in zip(self.origins, np.split(keep, self.file_ends()), strict=False):
            lines = origin.lines if own.all() else np.asarray(origin.lines)[own]
            origins.append(replace(origin, lines=lines, is_open=origin.is_open and all(own[-1:])))
        return replace(self, data=self.data.filter(keep), origins=origins)

    def with_column(self, name: str, per_file: list[str]) -> Table:
        """The table with one more column, which has one text for all rows of a file."""
        codes, texts = pd.factorize(np.array(per_file, object))
        rows = np.repeat(codes.astype(np.int32), [len(origin.lines) for origin in self.origins])
        cells = pa.DictionaryArray.from_arrays(rows, pa.array(texts, pa.string()))
        return replace(self, data=self.data.append_column(name, cells), added=(*self.added, name))

    def file_ends(self) -> np.ndarray:
        """For each file, the number of rows up to its end."""
        return np.cumsum([len(origin.lines) for origin in self.origins])

    def fingerprint(self) -> np.ndarray:
        """A hash of each row's cells, whatever their order."""
        total = np.zeros(len(self), np.uint64)
        for column, kind in enumerate(self.data.schema.types):
            if not self.header[column] or pa.types.is_nested(kind) or kind == pa.binary():
                continue  # a column without a name numbers the rows
            codes, texts = self.labels(column)
            name = names.key(self.header[column])
            hashes = pd.util.hash_array(np.array([f"{name}={text}" for text in texts], object))
            hashes[[text == "" for text in texts]] = 0
            total += hashes[codes]
        return total

    def _only(self, found: list[int]) -> int:
        if len(found) > 1:
            twins = listing(self.header[i] for i in found)
            raise InputError(f"{self.name}: the columns {twins} have one name. Rename or drop one.")
        return found[0]


def is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())
