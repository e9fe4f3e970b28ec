"""Readings from any table, as one list: a time, a series and a value per channel."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate

import numpy as np
import pandas as pd

from ...errors import InputError
from ..messages import listing
from ..series import Key
from ..tables import names
from ..tables.table import Table
from ..time.stamps import Stamps


@dataclass
class Layout:
    """How a table was understood.

    Args:
        name: The kind of table, in words.
        time: The names of the columns of the time.
        ids: Those of the id, and ``values`` those of the readings.
        id_option: The option that could name more columns for the id.
        id_parts: What that option would list now; None if no such option helps.
        kind: ``"edges"`` or ``"sensors"``, if a column name says which.
        by_file: Whether the files' names are the ids, for want of a column.
        order: A wide table's ids, in the order of its columns.
        quantities: As for :class:`Series`.
    """

    name: str
    time: list[str]
    ids: list[str]
    values: list[str]
    id_option: str = "sensor_col"
    id_parts: list[str] | None = None
    kind: str | None = None
    by_file: bool = False
    order: list[str] | None = None
    quantities: dict[str, names.Quantity | None] = field(default_factory=dict)


@dataclass
class Records:
    """Readings in the order of the files and their rows.

    Args:
        stamp: Each reading's index into ``stamps``.
        stamps: The times as written.
        key: Each reading's index into ``keys``.
        keys: The series.
        values: ``[channels, readings]``.
        channels: A name per channel. The last ``hidden`` only serve as weights.
        rest: For each table, its unused columns and the number of readings in a row.
        layout: That of the first table.
        unfinished: The reading and channel of each number that ends a file, with no line end.
    """

    stamp: np.ndarray
    stamps: Stamps
    key: np.ndarray
    keys: list[Key]
    values: np.ndarray
    channels: list[str]
    rest: list[tuple[Table, int]]
    layout: Layout
    hidden: int = 0
    unfinished: list[tuple[int, int]] = field(default_factory=list)

    @cached_property
    def file_ends(self) -> np.ndarray:
        """For each file, the number of readings up to its end."""
        return np.cumsum(
            [len(o.lines) * width for table, width in self.rest for o in table.origins]
        )

    def where(self, reading: int) -> str:
        table, row = self._row(reading)
        return table.where(row)

    def other_cells(self, readings: np.ndarray) -> pd.DataFrame:
        """The unused cells in the rows of a few readings, as text."""
        rows = (table.data.slice(row, 1).to_pylist() for table, row in map(self._row, readings))
        return pd.DataFrame([(row or [{}])[0] for row in rows], readings).astype("str").fillna("")

    def fingerprint(self, counts: Callable[[str], bool] = bool) -> np.ndarray:
        """A hash of each reading's unused cells, in the columns whose name ``counts``."""
        hashes = []
        for table, width in self.rest:
            own = table.select(i for i, name in enumerate(table.header) if counts(name))
            hashes.append(own.fingerprint() if width == 1 else own.fingerprint().repeat(width))
        return np.concatenate(hashes) if len(hashes) > 1 else hashes[0]

    def _row(self, reading: int) -> tuple[Table, int]:
        for table, width in self.rest:
            if reading < len(table) * width:
                break
            reading -= len(table) * width
        return table, int(reading // width)


def from_grid(
    values: np.ndarray,
    channels: list[str],
    stamp: np.ndarray,
    stamps: Stamps,
    keys: list[Key],
    rest: Table,
    layout: Layout,
) -> Records:
    """The readings of ``values``, ``[channels, rows, series]``."""
    key = np.tile(np.arange(len(keys), dtype=np.int32), len(stamp))
    flat, width = values.reshape(len(channels), -1), len(keys)
    return Records(stamp.repeat(width), stamps, key, keys, flat, channels, [(rest, width)], layout)


def merge(parts: list[Records]) -> Records:
    """All readings, with each series listed once and in an order that ignores the files'."""
    first = parts[0]
    for part in parts:
        same_channels = list(map(names.key, part.channels)) == list(map(names.key, first.channels))
        if not same_channels or part.stamps.dated != first.stamps.dated:
            raise InputError(
                f"{part.where(0)}: its times or channels ({listing(part.channels)}) are unlike "
                f"those of {first.where(0)} ({listing(first.channels)}). Give the files the same "
                "columns."
            )
    keys = sorted({key for part in parts for key in part.keys}, key=Key.order)
    number = {key: i for i, key in enumerate(keys)}
    key = [np.array([number[k] for k in part.keys], np.int32)[part.key] for part in parts]
    if len(parts) == 1:
        return replace(first, key=key[0], keys=keys)
    stamp_starts = accumulate((len(part.stamps.wall) for part in parts), initial=0)
    starts = accumulate((len(part.key) for part in parts), initial=0)
    return replace(
        first,
        stamp=np.concatenate([p.stamp + n for p, n in zip(parts, stamp_starts, strict=False)]),
        stamps=replace(
            first.stamps,
            wall=np.concatenate([part.stamps.wall for part in parts]),
            offset=np.concatenate([part.stamps.offset for part in parts]),
            mark=next((part.stamps.mark for part in parts if part.stamps.mark), None),
        ),
        key=np.concatenate(key),
        keys=keys,
        values=np.concatenate([part.values for part in parts], axis=1),
        rest=[rest for part in parts for rest in part.rest],
        unfinished=[
            (i + n, c) for p, n in zip(parts, starts, strict=False) for i, c in p.unfinished
        ],
    )
