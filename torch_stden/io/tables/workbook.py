"""The sheet of a workbook that holds the table."""

import io
from collections.abc import Collection

import pandas as pd
import pyarrow as pa

from ...errors import InputError, option
from ..files import File, suffix
from ..messages import listing, require
from ..options import ReadOptions
from . import names
from .header import HEAD_ROWS, find_header
from .table import Origin, Table

ENGINES = {".xlsx": "openpyxl", ".xlsm": "openpyxl", ".xls": "xlrd"}
_AS_THEY_ARE = {"header": None, "dtype": object, "keep_default_na": False, "na_values": [""]}


def read_workbook(
    path: File, options: ReadOptions, known: Collection[str]
) -> tuple[Table, list[str] | None]:
    """The rows below the header, and the header."""
    engine, content = ENGINES[suffix(path)], io.BytesIO(path.read_bytes())
    require(engine, "excel")
    with pd.ExcelFile(content, engine) as book:
        titles = shown = list(map(str, book.sheet_names))
        if engine == "openpyxl":
            shown = [title for title in titles if book.book[title].sheet_state == "visible"]
        wanted = [title for title in titles if title == options.sheet] if options.sheet else shown
        heads = {t: _texts(pd.read_excel(book, t, nrows=HEAD_ROWS, **_AS_THEY_ARE)) for t in wanted}
        tabular = [t for t, rows in heads.items() if sum(sum(map(bool, r)) > 1 for r in rows) > 1]
        choices = [t for t in tabular if _has_header(heads[t], known)] or tabular or wanted
        if len(choices) != 1:
            raise InputError(
                f"{path}: choose one of the sheets {listing(titles)} with {option('sheet')}."
            )
        cells = pd.read_excel(book, choices[0], **_AS_THEY_ARE)
    name = f"{path}, sheet {choices[0]!r}"
    if engine == "openpyxl":
        _refuse_unsaved_formulas(content, choices[0], cells, name)
    header, first = find_header(name, _texts(cells[:HEAD_ROWS]), known, options.columns)
    data = pa.table({str(i): _from_cells(column) for i, column in cells[first:].items()})
    # Numbers stored as text may follow either decimal convention, as they do between semicolons.
    return Table(data, [Origin(name, "row", range(first + 1, len(cells) + 1), path)], ";"), header


def _refuse_unsaved_formulas(
    content: io.BytesIO, title: str, cells: pd.DataFrame, name: str
) -> None:
    """A program that writes formulas saves no results, and they would read as gaps."""
    written = pd.read_excel(content, title, engine_kwargs={"data_only": False}, **_AS_THEY_ARE)
    is_formula = written.map(lambda cell: str(cell).startswith("=")).astype(bool)
    if is_formula.any(axis=None) and not (is_formula & cells.reindex_like(written).notna()).any(
        axis=None
    ):
        raise InputError(
            f"{name}, row {is_formula.any(axis=1).idxmax() + 1}: its formulas have no saved "
            "values. Open the workbook in a spreadsheet program, and save it again."
        )


def _texts(cells: pd.DataFrame) -> list[list[str]]:
    return [[names.clean(str(cell)) for cell in row] for row in cells.to_numpy(object, na_value="")]


def _has_header(rows: list[list[str]], known: Collection[str]) -> bool:
    header, first = find_header("", rows, known, None)
    is_known = any(names.bare_key(name) in known for name in header or ())
    return is_known and any(names.looks_like_number(cell) for row in rows[first:] for cell in row)


def _from_cells(column: pd.Series) -> pa.Array:
    cells = column.to_numpy(object, na_value=None).tolist()
    if all(cell is None or type(cell) in (int, float) for cell in cells):
        return pa.array(cells)

    def spell(cell: object) -> str:
        # A true number among text gets an exponent, which leaves no doubt about its point.
        is_doubtful = isinstance(cell, float) and round(cell, 3) == cell != round(cell, 2)
        return f"{cell}e0" if is_doubtful else str(cell)

    return pa.array([None if cell is None else spell(cell) for cell in cells], pa.string())
