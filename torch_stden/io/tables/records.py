"""Readings from any table, as one list: a time, a series and a value per channel."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from ...errors import InputError
from ..messages import listing
from ..series import Key
from ..time.stamps import Stamps
from . import names
from .codes import look_up


@dataclass
class Records:
    """Readings in the order of the files.

    Args:
        stamp: Each reading's index into ``stamps``.
        stamps: The times as written.
        key: Each reading's index into ``keys``.
        keys: The series.
        values: ``[channels, readings]``.
        channels: A name per channel. The last ``hidden`` only serve as weights.
        rest: Gives a hash of each reading's other cells.
        where: Gives a reading's file and line.
        kind: ``"edges"`` or ``"sensors"``, if a column name says which.
    """

    stamp: np.ndarray
    stamps: Stamps
    key: np.ndarray
    keys: list[Key]
    values: np.ndarray
    channels: list[str]
    rest: Callable[[], np.ndarray]
    where: Callable[[int], str]
    kind: str | None = None
    hidden: int = 0


def from_grid(
    values: np.ndarray,
    channels: list[str],
    stamp: np.ndarray,
    stamps: Stamps,
    keys: list[Key],
    where: Callable[[int], str],
    rest: Callable[[], np.ndarray] | None = None,
) -> Records:
    """The readings of ``values``, ``[channels, series, rows]``; the rest describes its rows."""
    rows, count = len(stamp), len(keys)
    return Records(
        stamp=np.tile(stamp, count),
        stamps=stamps,
        key=np.repeat(np.arange(count, dtype=np.int32), rows),
        keys=keys,
        values=values.reshape(len(channels), -1),
        channels=channels,
        rest=lambda: np.tile(rest() if rest else np.zeros(rows, np.uint64), count),
        where=lambda reading: where(reading % rows),
    )


def merge(parts: list[Records]) -> Records:
    """All readings, with each series listed once and in an order that ignores the files'.

    The parts are used up.
    """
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
    key = [look_up(np.array([number[k] for k in p.keys]), p.key, out=p.key) for p in parts]
    if len(parts) == 1:
        return replace(first, key=key[0], keys=keys)
    stamp_starts = accumulate((len(part.stamps.wall) for part in parts), initial=0)
    starts = list(accumulate((len(part.key) for part in parts), initial=0))
    rests, wheres = [part.rest for part in parts], [part.where for part in parts]

    def where(reading: int) -> str:
        i = bisect_right(starts, reading) - 1
        return wheres[i](reading - starts[i])

    return replace(
        first,
        stamp=np.concatenate([p.stamp + n for p, n in zip(parts, stamp_starts, strict=False)]),
        stamps=replace(
            first.stamps,
            wall=np.concatenate([part.stamps.wall for part in parts]),
            offset=np.concatenate([part.stamps.offset for part in parts]),
        ),
        key=np.concatenate(key),
        keys=keys,
        values=np.concatenate([part.values for part in parts], axis=1),
        rest=lambda: np.concatenate([rest() for rest in rests]),
        where=where,
    )
