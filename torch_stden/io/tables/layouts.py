"""Telling long flow tables from wide ones, and reading both."""

import re
from collections.abc import Collection

import numpy as np

from ...errors import InputError
from ..channels import weight_names
from ..messages import listing, notice
from ..options import ReadOptions
from ..series import Key
from ..time.stamps import Stamps, dated_columns, read_stamps, time_columns
from . import names
from .codes import encode_pairs
from .numbers import holds_numbers, read_numbers
from .records import Records, from_grid
from .table import Table

_ARROW = r"(?P<source>.+?)\s*(?:->|→)\s*(?P<target>.+?)(?:#\d+)?"
_NAME_IDS = "Name them with --edge-col, --sensor-col, or --source-col and --target-col"


def header_keys(options: ReadOptions) -> set[str]:
    """Column names that mark the header of a flow table."""
    own = [options.source_col, options.target_col, options.edge_col, options.sensor_col]
    own += [*(options.time_col or ()), *(options.value_col or ())]
    usual = names.TIME + names.STEP + names.SOURCE + names.EDGE + names.SENSOR + names.FLOW
    return {*usual, *(names.bare_key(name) for name in own if name)}


def end_columns(table: Table, options: ReadOptions, without: list[int]) -> list[int]:
    """The source and target columns, if the table has both."""
    named = [table.named(options.source_col), table.named(options.target_col)]
    found = [
        table.find(usual, [*without, *named]) if column is None else column
        for column, usual in zip(named, (names.SOURCE, names.TARGET), strict=True)
    ]
    return [] if None in found else [column for column in found if column is not None]


def check_named_columns(options: ReadOptions, header: list[str]) -> None:
    """A column option may serve the flows or the graph, but must serve one of them."""
    present = {form(name) for name in header for form in (names.key, names.bare_key)}
    for option in ("source_col", "target_col", "edge_col", "sensor_col"):
        if (name := getattr(options, option)) and names.key(name) not in present:
            raise InputError(
                f"No column {name!r} among {listing(header, 40)}. "
                f"Correct --{option.replace('_', '-')}."
            )


def id_name(table: Table, options: ReadOptions) -> str | None:
    """What a flow table calls its id column; the graph may well call it the same."""
    column = _id_column(table, options, [], has_ends=False)
    return None if column is None else table.header[column]


def read_records(table: Table, options: ReadOptions, known_ids: Collection[str]) -> Records:
    """The readings of a long or wide table; ``known_ids`` are the graph's node and edge ids."""
    if not table.has_header and not options.time_col:
        raise InputError(
            f"{table.where(0)}: the table has no header. Name its columns, as in "
            "--columns time,source,target,flow."
        )
    time = time_columns(table, options)
    taken = time + dated_columns(table)
    ends = end_columns(table, options, taken)
    id_column = _id_column(table, options, taken + ends, bool(ends))
    all_ids = all(n in known_ids for i, n in enumerate(table.header) if n and i not in taken)
    is_wide = options.header_pattern or all_ids or not (ends or id_column is not None)
    if time:
        stamp, stamps = read_stamps(table, time, options)
    elif is_wide and (options.start or options.step or all_ids):
        stamp = np.arange(len(table))
        stamps = Stamps(stamp, np.full(len(table), np.nan), dated=False)
    elif not is_wide and _is_snapshot(table, [id_column, *ends], options):
        stamp, stamps = (
            np.zeros(len(table), np.int32),
            Stamps(np.zeros(1, int), np.full(1, np.nan), False),
        )
    else:
        raise table.lacks("no time column", "Name it with --time-col, or give --start and --step")
    if is_wide:
        return _wide(table, options, stamp, stamps, taken, known_ids)
    key, keys = _long_keys(table, id_column, ends)
    used = [*time, *ends, *([] if id_column is None else [id_column])]
    values = _value_columns(table, options, used + taken)
    weights = [table.require(name, "the weight's name") for name in weight_names(options)]
    columns = list(dict.fromkeys(values + weights))
    spelt = {table.named(name): name for name in options.value_col or ()}  # alike in every file
    others = table.select(set(range(len(table.header))) - {*used, *columns})
    numbers = [read_numbers(table, [column], options) for column in columns]
    is_sensor = not ends and id_column is not None and _names_sensors(table, id_column, options)
    return Records(
        stamp=stamp,
        stamps=stamps,
        key=key,
        keys=keys,
        values=np.concatenate(numbers) if len(numbers) > 1 else numbers[0],
        channels=[spelt.get(column, table.header[column]) for column in columns],
        rest=others.fingerprint,
        where=others.where,
        kind="sensors" if is_sensor else "edges",
        hidden=len(columns) - len(values),
    )


def _is_snapshot(table: Table, ids: list[int | None], options: ReadOptions) -> bool:
    """Whether a table without a time column has one reading per series, as annual averages do."""
    if any(re.search(r"\d:\d\d", table.first(i)) for i in range(len(table.header))):
        return False
    parts = [i for i, name in enumerate(table.header) if names.key(name) in names.PART]
    named = [i for i in ids if i is not None] + (parts if options.aggregate else [])
    return len(set(table.select(named).fingerprint())) == len(set(table.fingerprint()))


def _id_column(table: Table, options: ReadOptions, taken: list[int], has_ends: bool) -> int | None:
    for name in (options.edge_col, options.sensor_col):
        if (column := table.named(name)) is not None:
            return column
    # Beside two end nodes, a bare "id" numbers the rows, and a "road" has many edges.
    others = () if has_ends else (*names.SENSOR, *names.EDGE, "id")
    return table.find((*names.EDGE_ID, *others), taken)


def _names_sensors(table: Table, column: int, options: ReadOptions) -> bool:
    if column == table.named(options.edge_col):
        return False
    return bool(options.sensor_col) or names.bare_key(table.header[column]) in names.SENSOR


def _long_keys(
    table: Table, id_column: int | None, ends: list[int]
) -> tuple[np.ndarray, list[Key]]:
    columns = ends if id_column is None else [id_column, *ends]
    codes, texts = table.labels(columns[0], "id")
    parts: list[tuple[str, ...]] = [(text,) for text in texts]
    for column in columns[1:]:
        more, texts = table.labels(column, "id")
        parts = [(*parts[i], texts[j]) for i, j in encode_pairs(codes, more)]
    return codes, [
        Key(None if id_column is None else part[0], (part[-2], part[-1]) if ends else None)
        for part in parts
    ]


def _value_columns(table: Table, options: ReadOptions, taken: list[int]) -> list[int]:
    if options.value_col:
        return list(dict.fromkeys(table.require(name, "--value-col") for name in options.value_col))
    rest = [i for i, name in enumerate(table.header) if name and i not in taken]
    found = [i for i in rest if names.bare_key(table.header[i]) in names.FLOW]
    found = found or [i for i in rest if holds_numbers(table, i)]
    if len(found) != 1:
        raise table.lacks("cannot tell which column holds the flow", "Name it with --value-col")
    return found


def _wide(
    table: Table,
    options: ReadOptions,
    stamp: np.ndarray,
    stamps: Stamps,
    taken: list[int],
    known_ids: Collection[str],
) -> Records:
    pattern = _header_pattern(options.header_pattern or _ARROW)
    keys: dict[int, Key] = {}
    labels = []
    for column, name in enumerate(table.header):
        match = pattern.fullmatch(name)
        if column in taken or not name or re.fullmatch(r"Unnamed: \d+", name):
            continue
        if match:
            parts = match.groupdict()
            ends = (parts["source"], parts["target"]) if "source" in parts else None
            keys[column] = Key(parts.get("id") or name, ends)
        elif (name in known_ids and not options.header_pattern) or (
            holds_numbers(table, column) and names.key(name) not in names.TOTAL
        ):
            keys[column] = Key(name)
        elif names.key(name) not in names.TOTAL:
            labels.append(column)
    matched = [column for column in keys if pattern.fullmatch(table.header[column])]
    if options.header_pattern:
        if not matched:
            raise table.lacks(
                f"nothing fits {options.header_pattern!r}", "Correct --header-pattern"
            )
        if skipped := [column for column in keys if column not in matched]:
            notice(
                f"{table.name}: skipped columns that do not fit --header-pattern: "
                f"{listing(table.header[column] for column in skipped)}."
            )
        labels += skipped
        keys = {column: keys[column] for column in matched}
    elif not matched and not any(key.id in known_ids for key in keys.values()):
        named_flow = any(names.bare_key(table.header[column]) in names.FLOW for column in keys)
        if not keys or named_flow or 2 * len(stamps.wall) <= len(table):
            raise table.lacks("no column of edge or sensor ids", _NAME_IDS)
    if len(options.value_col or ()) > 1:
        raise InputError(f"{table.name}: a wide table holds one channel. Give one --value-col.")
    values = read_numbers(table, list(keys), options)[None]
    channels, others = options.value_col or ["flow"], table.select(labels)
    return from_grid(
        values, channels, stamp, stamps, list(keys.values()), others.where, others.fingerprint
    )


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
        raise InputError(f"--header-pattern is not a valid expression: {error}.") from None
    if set(compiled.groupindex) - {"id"} != {"source", "target"} and set(compiled.groupindex) != {
        "id"
    }:
        raise InputError("--header-pattern needs {source} and {target}, or {id}.")
    return compiled
