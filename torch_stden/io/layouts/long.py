"""Tables with a row per series and time."""

import numpy as np

from ...errors import option
from ..channels import weight_names
from ..options import ReadOptions
from ..readings.records import Records
from ..tables import names
from ..tables.numbers import holds_numbers, read_numbers
from ..tables.table import Table
from ..time.stamps import Stamps
from .ids import Ids, read_keys
from .rows import last_column, open_rows


def read_long(
    table: Table,
    options: ReadOptions,
    time: list[int],
    times: tuple[np.ndarray, Stamps],
    ids: Ids,
    taken: list[int],
) -> Records:
    """``time`` are the columns of ``times``, and ``taken`` others that cannot hold the flow."""
    values = _value_columns(table, options, time + ids.columns + taken, bool(ids.columns))
    weights = [table.require(name, "the weight's name") for name in weight_names(options)]
    columns = list(dict.fromkeys(values + weights))
    rest = table.without(time + ids.columns + columns)
    key, keys = read_keys(table, ids, options, rest)
    spelt = {table.named(name): name for name in options.value_col or ()}  # alike in every file
    numbers = [read_numbers(table, [column], options) for column in columns]
    name = "long: a row per series and time" if time else "one snapshot: a row per series"
    last = last_column(table)
    return Records(
        *times,
        key,
        keys,
        values=np.concatenate(numbers) if len(numbers) > 1 else numbers[0],
        channels=[spelt.get(column, table.header[column]) for column in columns],
        rest=[(rest, 1)],
        layout=ids.layout(name, table, time, [table.header[i] for i in values], options),
        hidden=len(columns) - len(values),
        unfinished=[(row, columns.index(last)) for row in open_rows(table) if last in columns],
    )


def _value_columns(
    table: Table, options: ReadOptions, taken: list[int], has_ids: bool
) -> list[int]:
    if options.value_col:
        named = table.several(",".join(options.value_col))
        named = named or [table.require(name, option("value_col")) for name in options.value_col]
        return list(dict.fromkeys(named))
    rest = [
        i
        for i, name in enumerate(table.header)
        if name and i not in taken and name not in table.added
    ]
    usual = ("y",) if table.named("ds") is not None else names.FLOW
    found = [i for i in rest if names.bare_key(table.header[i]) in usual]
    if not found:
        found = [i for i in rest if holds_numbers(table, i) and not _describes(table.header[i])]
    if len(found) != 1:
        wide = f", or give {option('layout', 'wide')} if each is a series" * (not has_ids)
        raise table.lacks(
            "cannot tell which column holds the flow", f"Name it with {option('value_col')}{wide}"
        )
    return found


def _describes(name: str) -> bool:
    """Whether a column of numbers is about the row, and no reading."""
    key = names.bare_key(name)
    return names.is_flag(name) or key in (
        *names.CALENDAR,
        *names.PART,
        *names.X[1:],
        *names.Y[1:],
        "dynaid",
    )
