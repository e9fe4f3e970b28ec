"""A :class:`Table` from text, a workbook, Parquet or a DataFrame."""

from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from ..files import suffix
from ..messages import listing, reading, require
from ..options import ReadOptions
from . import names
from .header import HEAD_ROWS, find_header
from .table import SHORT_TEXT, TEXT, Origin, Table
from .text import TextFile


def load_table(source: Path | pd.DataFrame, options: ReadOptions, known: Collection[str]) -> Table:
    """Read a table whose header has some of the ``known`` column keys."""
    if isinstance(source, pd.DataFrame):
        return from_frame(source, "the DataFrame", options.columns)
    if suffix(source) in (".parquet", ".pq"):
        with reading(source, "Parquet"):
            return from_frame(pd.read_parquet(source), str(source), options.columns)
    if suffix(source) in (".xlsx", ".xlsm"):
        with reading(source, "a workbook"):
            return _from_workbook(source, options, known)
    if suffix(source) in (".xls", ".ods", ".zip", ".bz2", ".xz", ".json"):
        raise InputError(f"{source}: this format is not read. Save the table as .csv or .xlsx.")
    with reading(source, "a text table"):
        file = TextFile(source, options)
        header, first = find_header(str(source), file.rows, known, options.columns)
        width = max(i + 1 for i, name in enumerate(header) if name) if header else 1
        data, lines = file.cells(first, width)
        return _tidy(data, header, Origin(str(source), "line", lines), file.separator)


def from_frame(frame: pd.DataFrame, name: str, given: list[str] | None = None) -> Table:
    """The frame's columns, after its index if that holds more than row numbers."""
    header = ["->".join(map(str, n)) if isinstance(n, tuple) else str(n) for n in frame.columns]
    if given and header == [str(i) for i in range(len(given))]:
        header = list(given)
    columns = [column for _, column in frame.items()]
    for level in reversed(range(frame.index.nlevels)):
        index = frame.index.get_level_values(level)
        if index.name not in frame.columns and (index.name or index.dtype.kind not in "iu"):
            header.insert(0, str(index.name or ""))
            columns.insert(0, index.to_series())
    data = pa.table([_to_arrow(column) for column in columns], [names.clean(n) for n in header])
    return _tidy(data, data.column_names, Origin(name, "row", range(1, len(frame) + 1)), None)


def joined(tables: Iterable[Table]) -> Iterator[Table]:
    """Neighbours with the same columns as one table, so that a file per step parses quickly."""
    for (schema, _), group in groupby(tables, lambda table: (_widest(table.data), table.separator)):
        alike = list(group)
        parts = [table.data for table in alike]
        if any(part.schema != parts[0].schema for part in parts):
            parts = [part.cast(schema) for part in parts]
        origins = [origin for table in alike for origin in table.origins]
        yield Table(pa.concat_tables(parts), origins, alike[0].separator, alike[0].has_header)


def _widest(data: pa.Table) -> pa.Schema:
    """The schema, whatever the length of its texts' codes."""
    if SHORT_TEXT not in data.schema.types:
        return data.schema
    return pa.schema(f.with_type(TEXT) if f.type == SHORT_TEXT else f for f in data.schema)


def _to_arrow(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    elif column.dtype == object:  # may mix numbers, text and times in several zones
        column = column.astype("str")
    return pa.array(column, from_pandas=True)


def _from_workbook(path: Path, options: ReadOptions, known: Collection[str]) -> Table:
    openpyxl = require("openpyxl", "excel")
    with path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = {}
        for sheet in book.worksheets:
            if options.sheet == sheet.title or (
                not options.sheet and sheet.sheet_state == "visible"
            ):
                sheet.reset_dimensions()  # some writers record them wrongly
                sheets[sheet.title] = list(sheet.values)
    heads = {
        title: [[names.clean(_text(cell) or "") for cell in row] for row in rows[:HEAD_ROWS]]
        for title, rows in sheets.items()
    }
    tabular = [t for t, rows in heads.items() if sum(sum(map(bool, r)) > 1 for r in rows) > 1]
    headed = [t for t in tabular if _has_header(heads[t], known)]
    choices = headed or tabular or list(sheets)
    if len(choices) != 1:
        raise InputError(
            f"{path}: choose one of the sheets {listing(book.sheetnames)} with --sheet."
        )
    name = f"{path}, sheet {choices[0]!r}"
    header, first = find_header(name, heads[choices[0]], known, options.columns)
    rows = sheets[choices[0]][first:]
    width = max(map(len, [header or [], *rows]))
    columns = [
        _from_cells([row[i] if i < len(row) else None for row in rows]) for i in range(width)
    ]
    data = pa.table(columns, [str(i) for i in range(width)])
    # Numbers stored as text may follow either decimal convention, as they do between semicolons.
    return _tidy(data, header, Origin(name, "row", range(first + 1, first + 1 + len(rows))), ";")


def _has_header(rows: list[list[str]], known: Collection[str]) -> bool:
    header, first = find_header("", rows, known, None)
    is_known = any(names.bare_key(name) in known for name in header or ())
    return is_known and any(names.looks_like_number(cell) for row in rows[first:] for cell in row)


def _text(cell: object) -> str | None:
    return None if cell is None or cell == "" else str(cell)


def _from_cells(cells: list) -> pa.Array:
    if all(cell is None or type(cell) in (int, float) for cell in cells):
        return pa.array(cells)
    # A true number among text gets an exponent, which leaves no doubt about its point.
    doubtful = (
        isinstance(cell, float) and round(cell, 3) == cell != round(cell, 2) for cell in cells
    )
    return pa.array(
        [f"{cell}e0" if mark else _text(cell) for cell, mark in zip(cells, doubtful, strict=True)],
        pa.string(),
    )


def _tidy(data: pa.Table, header: list[str] | None, origin: Origin, separator: str | None) -> Table:
    """Name the columns; drop empty rows, repeated headers and empty columns without a name."""
    titles = [str(i + 1) for i in range(data.num_columns)] if header is None else header
    used = [column.null_count < len(column) for column in data.columns]
    if any(used[len(titles) :]) and separator:
        row = pc.index(data[len(titles) + used[len(titles) :].index(True)].is_valid(), True).as_py()
        raise InputError(
            f"{origin.name}, {origin.unit} {origin.lines[row]}: more cells than the header has "
            "names. Name every column, and put quotes around a decimal comma between commas."
        )
    keep = [i for i, use in enumerate(used) if use or (header and i < len(header) and header[i])]
    data = data.select(keep).rename_columns([titles[i] for i in keep])
    if not any(used):
        return Table(data.slice(0, 0), [Origin(origin.name, origin.unit, ())], separator)
    drop = np.zeros(data.num_rows, bool)
    if separator and all(column.null_count for column in data.columns):
        drop |= np.logical_and.reduce([column.is_null().to_numpy() for column in data.columns])
    if header and _widest(data).types[:2] == [TEXT, TEXT]:
        # Files joined end to end repeat their header.
        spelt = pa.array([data.column_names[0], f"\ufeff{data.column_names[0]}"])
        if any(pc.is_in(spelt, chunk.dictionary).true_count for chunk in data[0].chunks):
            again = pc.and_(pc.is_in(data[0], spelt), pc.equal(data[1], data.column_names[1]))
            drop |= again.fill_null(False).to_numpy()
    if drop.any():
        data = data.filter(~drop)
        origin = Origin(origin.name, origin.unit, np.asarray(origin.lines)[~drop])
    return Table(data, [origin], separator, header is not None)
