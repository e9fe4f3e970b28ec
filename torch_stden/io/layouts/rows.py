"""The rows of a flow table that hold the readings wanted."""

import re

import numpy as np

from ...errors import InputError, option
from ..messages import listing, notice
from ..options import ReadOptions
from ..tables import names
from ..tables.table import Table


def select_rows(tables: list[Table], options: ReadOptions) -> list[Table]:
    """Apply ``where``. A row must have one of the values that are asked for in each column."""
    wanted: dict[tuple[str, str], list[str]] = {}
    for entry in options.where or ():
        if not (match := re.fullmatch(r"(.+?)\s*(!=|==?)\s*(.*)", entry)):
            raise InputError(
                f"{option('where')} takes COLUMN=VALUE or COLUMN!=VALUE (got {entry!r})."
            )
        wanted.setdefault((match[1], match[2][0]), []).append(match[3])
    for (name, sign), values in wanted.items():
        chosen = {
            names.fold(part.strip()) for value in values for part in (value, *value.split(","))
        }
        kept = []
        for table in tables:
            codes, texts = table.labels(table.require(name, option("where")))
            fits = np.array([names.fold(text) in chosen for text in texts])
            kept.append(table.filter((fits == (sign == "="))[codes]))
        if not any(map(len, kept)):
            raise InputError(
                f"{table.name}: {option('where')} leaves no row; column {name!r} holds "
                f"{listing(texts, 12)}. Correct the value."
            )
        tables = [table for table in kept if len(table)]
    return tables


def without_footers(table: Table) -> Table:
    """The table without a row of totals that ends a file."""
    keep = np.ones(len(table), bool)
    lasts = table.file_ends() - 1
    lasts = lasts[lasts >= 0]
    firsts = table.data[0]
    for row in lasts.tolist():
        cell = firsts[row].as_py()
        is_total = isinstance(cell, str) and names.key(cell) in names.TOTAL
        keep[row] = not is_total or table.texts(0).count(names.clean(cell)) > len(lasts)
    return table.filter(keep)


def without_cut_label(table: Table, labels: list[int]) -> Table:
    """The table without a last row that stops inside its id or time, one of ``labels``."""
    column = last_column(table)
    if column not in labels or not (rows := open_rows(table)):
        return table
    codes, texts = table.labels(column)
    counts, keep = np.bincount(codes), np.ones(len(table), bool)
    for row in rows:
        own = texts[codes[row]]
        longer = [text for text in texts if len(text) > len(own)]
        is_start = len(longer) == len(texts) - 1 > 0 or any(t.startswith(own) for t in longer)
        if counts[codes[row]] == 1 and is_start:
            keep[row] = False
            notice(f"{table.where(row)}: the file stops inside {own!r}, so the row was skipped.")
    return table.filter(keep)


def open_rows(table: Table) -> list[int]:
    """The rows whose last cell ends a file, with no line end."""
    ends = zip(table.origins, table.file_ends().tolist(), strict=True)
    return [end - 1 for origin, end in ends if origin.is_open]


def last_column(table: Table) -> int:
    return len(table.header) - len(table.added) - 1
