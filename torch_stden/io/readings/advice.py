"""Why a series has several rows at one time, and which option reads them rightly."""

import re

import numpy as np
import pandas as pd

from ...errors import InputError, option
from ..messages import listing
from ..tables import names
from .records import Records

_SAMPLE = 600


def unmerged(
    records: Records, cell: np.ndarray, kept: np.ndarray, when: object, channel: int
) -> InputError:
    """The error for the ``kept`` readings of one series, some of which share a ``cell``."""
    rows = _shared(cell, kept)
    first, second = rows[cell[rows] == cell[rows[0]]][:2]
    cells = records.other_cells(rows)
    labels = _telling_columns(cells, cell[rows])
    is_regular = 2 * np.count_nonzero(np.bincount(cell[kept]) > 1) > len(np.unique(cell[kept]))
    if not is_regular and not any(map(names.is_subdivision, labels)):
        cause = f", which differs in {listing(labels)}" if labels else ""
        remedy = f"If it is a correction, give {option('aggregate', 'last')}"
    elif labels:
        shown = (f"{name!r} ({listing(cells[name].unique(), 4)})" for name in labels)
        cause = f". They differ in {' and '.join(shown)}"
        remedy = _remedy(records, cells[labels], cell, channel)
    elif len(set(np.searchsorted(records.file_ends, [first, second], "right"))) > 1:
        cause = ". They differ in their file"
        remedy = f"If each file has series of its own, give {_with_id(records, ['file'])}"
    else:
        cause = ". No column tells them apart"
        remedy = f"If they are lanes of one direction, give {_merge_option(records)}"
    return InputError(
        f"{records.where(second)}: a second, different row for "
        f"'{records.keys[records.key[first]]}' "
        f"at {when} (the first: {records.where(first)}){cause}. {remedy}."
    )


def refuse_summed_totals(records: Records, cell: np.ndarray, kept: np.ndarray) -> None:
    """A row of totals among the parts would be counted again."""
    rows = _shared(cell, kept)
    cells = records.other_cells(rows)
    for name in _telling_columns(cells, cell[rows]):
        total = _total_label(cells[name], records.values[0, rows], cell[rows])
        if total is not None and names.is_total(total):
            raise InputError(
                f"{records.where(rows[0])}: the rows whose {name!r} is {total!r} are totals of the "
                f"others, which a sum would count again. Give {option('where', f'{name}={total}')}."
            )


def _shared(cell: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Some of the ``kept`` readings that share their cells, as whole cells."""
    distinct, counts = np.unique(cell[kept], return_counts=True)
    shared = distinct[counts > 1][: max(_SAMPLE // counts.max(), 1)]
    return kept[np.isin(cell[kept], shared)][: 2 * _SAMPLE]


def _telling_columns(cells: pd.DataFrame, group: np.ndarray) -> list[str]:
    """The fewest columns of labels that tell the rows of each group apart."""
    most = pd.Series(group).value_counts().max()

    def is_label(name: str) -> bool:
        is_number = all(names.looks_like_number(text) or not text for text in cells[name])
        is_measured = names.quantity(name) or (is_number and cells[name].nunique() > 2 * most)
        return bool(name) and (names.is_part(name) or _is_time(cells[name]) or not is_measured)

    def rank(name: str) -> tuple[bool, int]:
        return not names.is_subdivision(name), cells[name].nunique()

    chosen: list[str] = []
    told = len(set(group))
    for name in sorted(filter(is_label, cells), key=rank):
        count = cells.groupby([group, *chosen, name]).ngroups
        if count > told:
            chosen, told = [*chosen, name], count
    return chosen


def _remedy(records: Records, labels: pd.DataFrame, cell: np.ndarray, channel: int) -> str:
    rows = labels.index.to_numpy()
    if times := [name for name in labels if _is_time(labels[name])]:
        parts = ",".join(records.layout.time + times)
        return f"If that is part of the time, give {option('time_col', parts)}"
    if directions := [
        name
        for name in labels
        if names.is_direction(name) and not labels[name].map(names.is_total).any()
    ]:
        return f"Give each its own series, with {_with_id(records, directions)}"
    for name in labels:
        total = _total_label(labels[name], records.values[channel, rows], cell[rows])
        if total is not None:
            return f"Keep the total alone, with {option('where', f'{name}={total}')}"
        if any(names.quantity(text) == "level" for text in labels[name].unique()):
            text = min(labels[name], key=lambda text: names.quantity(text) == "level")
            return f"Keep one kind of reading, as with {option('where', f'{name}={text}')}"
    if others := [name for name in labels if not names.is_part(name)]:
        return f"Give each its own series, with {_with_id(records, others)}"
    return f"Say how to merge {records.channels[channel]!r}, as with {_merge_option(records)}"


def _total_label(labels: pd.Series, values: np.ndarray, group: np.ndarray) -> str | None:
    """The label of the rows that are the sum of the others, which may include subtotals."""
    table = pd.Series(values).groupby([group, labels.to_numpy()]).sum().unstack()
    for label in sorted(table, key=lambda label: not names.is_total(label)):
        own, everything = table[label], table.sum(axis=1)
        ratio = (everything / own)[own > 0]
        adds_up = (
            ((ratio - ratio.round()).abs() < 0.02)
            & (ratio > 1.5)
            & (own >= table.max(axis=1))[own > 0]
        )
        is_evident = names.is_total(label) or (table.shape[1] > 2 and own.nunique() > 5)
        if is_evident and adds_up.mean() > 0.8:
            return label
    # The parts may not be complete, as with "cars", "bikes" and "all".
    return max(filter(names.is_total, table), key=lambda label: table[label].sum(), default=None)


def _is_time(column: pd.Series) -> bool:
    is_named = names.bare_key(str(column.name)) in (*names.CLOCK, *names.MINUTE, "std")
    return is_named or bool(re.fullmatch(r"\d\d?:\d\d.{0,9}", column.iloc[0]))


def _with_id(records: Records, columns: list[str]) -> str:
    layout = records.layout
    if layout.id_parts is None:
        return f"{option('where')} to keep the rows of one {columns[0]!r}"
    return option(layout.id_option, ",".join(layout.id_parts + columns))


def _merge_option(records: Records) -> str:
    shown = records.channels[: len(records.channels) - records.hidden]
    kinds = {name: names.quantity(name) for name in shown}
    flow = next((name for name, kind in kinds.items() if kind != "level"), None)
    rules = [
        "sum" if kind != "level" else f"mean:{flow}" if flow else "mean" for kind in kinds.values()
    ]
    named = ",".join(map("{}={}".format, kinds, rules, strict=True))
    return option("aggregate", named if len(shown) > 1 else rules[0])
