"""Numbers from cells, in either decimal convention and never by guess."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from ...errors import InputError, option
from ..options import ReadOptions
from . import names
from .codes import encode, first_row
from .table import TEXT, Table, is_text

MISSING = (
    "",
    "na",
    "n/a",
    "n.a.",
    "n/e",
    "nan",
    "null",
    "none",
    "-",
    "--",
    "–",
    "—",
    "#n/a",
    "#div/0!",
)
_PLAIN = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?"
_WITH_POINT = rf"{_PLAIN}|[+-]?[1-9][0-9]{{0,2}}(?:[, '’][0-9]{{3}})+(?:\.[0-9]*)?"
_FLAGS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_SWAP_MARKS = str.maketrans(".,", ",.")


def read_numbers(
    table: Table, columns: Sequence[int], options: ReadOptions, dtype: type = np.float32
) -> np.ndarray:
    """The ``columns`` as ``[len(columns), rows]`` numbers, NaN where a cell is empty.

    They are read together, because any one of them may settle what a comma means.
    """
    out: np.ndarray = np.empty((len(columns), len(table)), dtype)
    given = [table.data[column] for column in columns]
    text = [i for i, cells in enumerate(given) if is_text(cells.type)]
    for i in set(range(len(columns))) - set(text):
        cells = given[i]
        if pa.types.is_temporal(cells.type) or pa.types.is_nested(cells.type):
            raise InputError(
                f"{table.name}: column {table.header[columns[i]]!r} holds {cells.type}, not "
                "numbers. Choose another column."
            )
        out[i] = cells.cast(pa.from_numpy_dtype(dtype), safe=False).to_numpy()
    if table.separator == "," and options.decimal != ",":
        with suppress(pa.ArrowInvalid):  # plain numbers between commas leave nothing to decide
            for i in text:
                _cast(given[i], out[i])
            text = []

    def where(i: int, row: int) -> str:
        return f"{table.where(row)}, column {table.header[columns[i]]!r}"

    if text:
        chunks = [chunk for i in text for chunk in _as_text(given[i]).chunks]
        codes, cells = encode(pa.chunked_array(chunks, TEXT))

        def where_first(code: int) -> str:
            i, row = divmod(first_row(codes, code), len(table))
            return where(text[i], row)

        values = _parse(pd.Series(cells, dtype="str"), table.separator, options, where_first)
        with np.errstate(over="ignore"):
            values = values.astype(dtype)
        for i, column_codes in zip(text, codes.reshape(len(text), -1), strict=True):
            out[i] = values[column_codes]
    if np.isinf(out).any():
        place = where(*np.argwhere(np.isinf(out))[0])
        raise InputError(f"{place}: the value is infinite or too large. Correct or empty the cell.")
    return out


def holds_numbers(table: Table, column: int) -> bool:
    """Whether a column is meant as numbers. One bad cell does not make it a column of notes."""
    first = table.first(column)
    if not is_text(table.data[column].type) or names.looks_like_number(first):
        return first not in ("True", "False")
    cells = [text for text in table.labels(column)[1] if text.lower() not in MISSING]
    return not cells or any(re.match(r"(\[')?[-+−(]?[.,]?\d", cell) for cell in cells)


def _cast(cells: pa.ChunkedArray, out: np.ndarray) -> None:
    kind, start = pa.from_numpy_dtype(out.dtype), 0
    for chunk in cells.chunks:
        values = chunk.dictionary.cast(pa.float64()).cast(kind)
        out[start : start + len(chunk)] = values.take(chunk.indices)
        start += len(chunk)


def _as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(cells.type):
        return cells.cast(TEXT)
    return cells.cast(pa.string()).dictionary_encode()


def _parse(
    cells: pd.Series, separator: str | None, options: ReadOptions, where: Callable[[int], str]
) -> np.ndarray:
    text = cells.fillna("")
    odd = ~text.str.fullmatch(_PLAIN)
    text[odd] = text[odd].str.normalize("NFKC").str.strip(' \t\r\n"').str.lower()
    markers = [setting.rpartition("=")[2].lower() for setting in options.missing_value or ()]
    words = [marker for marker in markers if np.isnan(pd.to_numeric(marker, errors="coerce"))]
    text = text[~text.isin([*MISSING, *words])].str.replace("−", "-")
    if text.isin(list(_FLAGS)).all():
        text = text.replace(_FLAGS)
    decimal = options.decimal or _decimal_mark(text, separator, where)
    if decimal == ",":
        text = text.str.translate(_SWAP_MARKS)
    valid = text.str.fullmatch(_WITH_POINT)
    if not valid.all():
        code = valid.idxmin()
        mixed = f" with the decimal mark {decimal!r}" if {".", ","} & set(text[code]) else ""
        raise InputError(
            f"{where(code)}: {cells[code][:40]!r} is not a number{mixed}. Correct the cell, or "
            f"pass it as {option('missing_value')} if it means that there is no reading."
        )
    values = np.full(len(cells), np.nan)
    plain = pa.array(text.str.replace(r"[, '’]", "", regex=True))
    values[text.index] = plain.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return values


def _decimal_mark(text: pd.Series, separator: str | None, where: Callable[[int], str]) -> str:
    marked = text[text.str.contains("[.,]")]
    either = marked.str.fullmatch(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
    telling = marked[~either]
    if len(telling):
        return "." if telling.str.fullmatch(_WITH_POINT).mean() >= 0.5 else ","
    if marked.empty:
        return "."
    # Only the likes of 1.234 or 1,234 are left. Semicolons and tabs serve both conventions.
    whole = len(marked) < len(text)
    if marked.str.contains(",").any():
        if separator == "," and whole and not text.str.fullmatch("[0-9]{4,}").any():
            return "."
    elif separator in (",", None) or (separator != ";" and not whole):
        return "."
    raise InputError(
        f"{where(marked.index[0])}: {marked.iloc[0]!r} could have a decimal mark or a thousands "
        f"mark. Name the decimal mark with {option('decimal', '.')} or {option('decimal', ',')}"
    )
