"""The columns that say which edge or sensor a row belongs to."""

from typing import NamedTuple

import numpy as np

from ...errors import InputError, option
from ..messages import listing
from ..options import ReadOptions
from ..readings.records import Layout
from ..series import Key
from ..tables import names
from ..tables.numbers import holds_numbers
from ..tables.table import Table
from .paths import site_names


class Ids(NamedTuple):
    """The columns of the id's parts and of the end nodes; both may be empty."""

    parts: list[int]
    ends: list[int]
    are_sensors: bool = True

    @property
    def columns(self) -> list[int]:
        return self.parts + self.ends

    def layout(
        self, name: str, table: Table, time: list[int], values: list[str], options: ReadOptions
    ) -> Layout:
        return Layout(
            name,
            time=[table.header[column] for column in time],
            ids=[table.header[column] for column in self.columns],
            values=values,
            id_option="sensor_col" if self.are_sensors else "edge_col",
            id_parts=None
            if self.ends and not self.parts
            else [table.header[i] for i in self.parts],
            kind=("sensors" if self.are_sensors else "edges") if self.columns else None,
            by_file=not (self.columns or options.sensor_id),
        )


def find_ids(table: Table, options: ReadOptions, taken: list[int]) -> Ids:
    sensors, edges = table.several(options.sensor_col), table.several(options.edge_col)
    ends = end_columns(table, options, taken + sensors)
    if len(edges or sensors) > 1 and not options.source_col:
        ends = []  # both directions of a street list the same cross streets as From and To
    if edges or sensors:
        return Ids(edges or sensors, ends, not (edges or ends))
    # Beside two end nodes, a bare "id" numbers the rows, and a "road" has many edges.
    others = () if ends else (*names.SENSOR, *names.EDGE, "id")
    column = table.find((*names.EDGE_ID, *others), taken + ends)
    if column is None or (options.sensor_id and not ends):
        return Ids([], ends, not ends)
    return Ids([column], ends, not ends and names.bare_key(table.header[column]) in names.SENSOR)


def end_columns(table: Table, options: ReadOptions, without: list[int]) -> list[int]:
    """The source and target columns, if the table has both."""
    named = [table.named(options.source_col), table.named(options.target_col)]
    found = [
        table.find(usual, [*without, *named]) if column is None else column
        for column, usual in zip(named, (names.SOURCE, names.TARGET), strict=True)
    ]
    return [] if None in found else [column for column in found if column is not None]


def read_keys(
    table: Table, ids: Ids, options: ReadOptions, rest: Table
) -> tuple[np.ndarray, list[Key]]:
    """The series and, for each row, the index of its own. ``rest`` holds the unused columns."""
    if not ids.columns:
        if not options.sensor_id:
            _refuse_sites_in_turn(rest)
        sites = [options.sensor_id] * len(table.origins) if options.sensor_id else site_names(table)
        codes, texts = table.with_column("", sites).labels(len(table.header))
        return codes, list(map(Key, texts))
    count = len(ids.parts)
    codes, rows = table.joined_labels(ids.columns, "id" if count < 2 else None)
    keys = [
        Key(join_id(row[:count]) or None, (row[-2], row[-1]) if ids.ends else None) for row in rows
    ]
    if Key() in keys:
        table.labels(ids.parts[0], "id")  # names the row that has no id
    return codes, keys


def join_id(parts: tuple[str, ...]) -> str:
    return " ".join(filter(None, parts))


def check_named_columns(options: ReadOptions, headers: list[list[str]]) -> None:
    """A column option may serve the flows or the graph, but must serve one of them."""
    forms = [
        {form(n) for n in header for form in (names.key, names.bare_key)} for header in headers
    ]
    for keyword in ("source_col", "target_col", "edge_col", "sensor_col"):
        if not (name := getattr(options, keyword)):
            continue
        parts = set(map(names.key, name.split(",")))
        if not any(names.key(name) in keys or parts <= keys for keys in forms):
            known = [name for header in headers for name in header]
            raise InputError(
                f"No column {name!r} among {listing(known, 40)}. Correct {option(keyword)}."
            )


def _refuse_sites_in_turn(rest: Table) -> None:
    """Sites that were counted one after another never share a time, and would pass for one."""
    for column, name in enumerate(rest.header):
        if (
            names.is_flag(name)
            or names.bare_key(name) in names.CALENDAR
            or holds_numbers(rest, column)
        ):
            continue
        codes, texts = rest.labels(column)
        runs = np.count_nonzero(np.diff(codes)) + 1
        if len(rest.origins) < runs == len(texts) < len(rest) / 8 and "" not in texts:
            raise InputError(
                f"{rest.name}: it has no id column, but {name!r} changes: {listing(texts, 3)}. "
                f"If that is the site, give {option('sensor_col', name)}; if the file is one "
                f"site, name it, as with {option('sensor_id', 'site')}."
            )
