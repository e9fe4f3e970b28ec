"""Tables with a column per series."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from ...errors import InputError, option
from ..messages import listing, notice
from ..options import ReadOptions
from ..readings.records import Layout, Records, from_grid
from ..series import Key
from ..tables import names
from ..tables.numbers import holds_numbers, read_numbers
from ..tables.table import Table
from ..time.stamps import Stamps
from .rows import last_column, open_rows

_ARROW = r"(?P<source>.+?)\s*(?:->|→)\s*(?P<target>.+?)(?:#\d+)?"


def series_columns(
    table: Table, options: ReadOptions, taken: list[int], known_ids: Collection[str]
) -> dict[int, Key]:
    """The columns that would be series if the table is wide."""
    pattern = _header_pattern(options.header_pattern or _ARROW)
    keys, others = {}, {}
    for column, name in enumerate(table.header):
        if (
            column in taken
            or not name
            or name in table.added
            or re.fullmatch(r"Unnamed: \d+", name)
        ):
            continue
        if (match := pattern.fullmatch(name)) and not _is_flag_of(name, table.header):
            parts = match.groupdict()
            ends = (parts["source"], parts["target"]) if "source" in parts else None
            arrow = (
                "->".join(ends)
                if ends and options.header_pattern and name not in known_ids
                else name
            )
            keys[column] = Key(parts.get("id") or arrow, ends)
        elif name in known_ids or (
            holds_numbers(table, column) and not _is_beside_the_series(name)
        ):
            others[column] = Key(name)
    if options.header_pattern:
        if not keys:
            raise table.lacks(
                f"nothing fits {options.header_pattern!r}", f"Correct {option('header_pattern')}"
            )
        if others:
            notice(
                f"{table.name}: skipped columns that do not fit {option('header_pattern')}: "
                f"{listing(others.values())}."
            )
        return keys
    # Among counts, a temperature or a speed is no series.
    levels = {
        i
        for i, key in others.items()
        if key.id not in known_ids and names.quantity(str(key)) == "level"
    }
    if 0 < len(levels) < len(keys) + len(others) - 1 and not (options.layout or options.value_col):
        notice(
            f"{table.name}: skipped {listing(others[i] for i in sorted(levels))}, named unlike "
            f"counts. {option('layout', 'wide')} keeps them."
        )
        others = {column: key for column, key in others.items() if column not in levels}
    return dict(sorted((keys | others).items()))


def read_wide(
    table: Table,
    options: ReadOptions,
    time: list[int],
    times: tuple[np.ndarray, Stamps],
    keys: dict[int, Key],
) -> Records:
    if len(options.value_col or ()) > 1:
        raise InputError(
            f"{table.name}: a wide table holds one channel. Give one {option('value_col')}."
        )
    headers = [table.header[column] for column in keys]
    layout = Layout("wide: a column per series", [table.header[i] for i in time], [], headers)
    layout.order = list(map(str, keys.values()))
    if not options.value_col:
        kinds = set(map(names.quantity, headers))
        layout.quantities["flow"] = kinds.pop() if len(kinds) == 1 else None
    values = read_numbers(table, list(keys), options).T[None]
    rest = table.without({*keys, *time})
    channels = list(options.value_col or ["flow"])
    records = from_grid(values, channels, *times, list(keys.values()), rest, layout)
    if last_column(table) in keys:
        records.unfinished = [((row + 1) * len(keys) - 1, 0) for row in open_rows(table)]
    return records


def row_number_columns(table: Table, time: list[int]) -> list[int]:
    """The columns that only count the rows, going by their values and their name or place."""
    found = []
    for column, name in enumerate(table.header):
        is_named = names.key(name) in names.ROW_NUMBER
        if column not in time and (is_named or (column == 0 and names.key(name) not in names.FLOW)):
            cells = pd.Series(table.data[column][:200].to_pylist(), dtype="str")
            numbers = pd.to_numeric(cells, errors="coerce")
            if (
                len(cells) > 2
                and (is_named or numbers[0] < 2)
                and (numbers.diff()[1:] == 1).mean() > 0.9
            ):
                found.append(column)
    return found


def _is_beside_the_series(name: str) -> bool:
    key = names.bare_key(name)
    return names.is_flag(name) or key in (*names.TOTAL, *names.CALENDAR, *names.X[1:], *names.Y[1:])


def _is_flag_of(name: str, header: list[str]) -> bool:
    return names.is_flag(name) and not all(map(names.is_flag, header[1:]))


def _header_pattern(pattern: str) -> re.Pattern:
    """Compile a template such as ``{source}_{target}``, or a regular expression with groups."""
    if re.search(r"\{(source|target|id)\}", pattern):
        pattern = re.sub(r"\\{(source|target|id)\\}", r"(?P<\1>.+?)", re.escape(pattern))
    elif "(?P<" not in pattern:  # two groups without names
        for group in ("source", "target"):
            pattern = re.sub(r"(?<!\\)\((?!\?)", f"(?P<{group}>", pattern, count=1)
    try:
        compiled = re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        raise InputError(
            f"{option('header_pattern')} is not a valid expression: {error}."
        ) from None
    if set(compiled.groupindex) - {"id"} != {"source", "target"} and set(compiled.groupindex) != {
        "id"
    }:
        raise InputError(option("header_pattern") + " needs {source} and {target}, or {id}.")
    return compiled
