"""The health of the counters: a row per episode of a fault or of unusual traffic."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from ..data import FlowDataset
from ..features.episodes import Readings, Runs, shortest_fault, step_seconds
from ..features.profile import Profile, table_rows
from ..io.messages import listing

FAULTS = "silent", "stuck", "zero", "wild"
KINDS = *FAULTS, "high", "low"
_BLOCK_VALUES = 2**19  # fits the processor's cache

Clock = Callable[[np.ndarray], Any]


def find_episodes(
    feed: FlowDataset, known: FlowDataset | None = None, clock: Clock | None = None
) -> pd.DataFrame:
    """A row per episode, oldest first: ``edge`` or ``sensor``, ``channel``, ``kind``, and its first
    and last step as ``start`` and ``end``.

    Args:
        feed: The flows to check.
        known: A run's data, to which ``feed`` is aligned. It tells the counters' usual flows and
            habits, which otherwise come from ``feed``.
        clock: Labels the steps; by default with their times, or else their numbers.
    """
    rows = [np.empty((5, 0), np.int64)]
    for columns, now, past in _blocks(feed, known, np.arange(len(feed.ids)), len(feed.flow)):
        faults = now.faults(past)
        rows += _rows(feed, columns, faults | now.unusual(past, faults))
    column, channel, kind, start, end = found = np.concatenate(rows, 1)
    column, channel, kind, start, end = found[:, np.lexsort((kind, channel, column, start))]
    clock = clock or (np.asarray if feed.time is None else feed.times)
    names = {
        "sensor" if feed.network.sensors else "edge": pd.Index(feed.ids)[column],
        "channel": pd.Index(feed.channels)[channel],
        "kind": pd.Index(KINDS)[kind],
    }
    return pd.DataFrame(names | {"start": clock(start), "end": clock(end)})


def current_faults(feed: FlowDataset, step: int, known: FlowDataset | None = None) -> str | None:
    """One line on the counters that are at fault at ``step``, if any. It reads no later step."""
    hour = shortest_fault(step_seconds(feed.calendar))
    recent = np.asarray(feed.flow[max(step + 1 - max(hour, 2), 0) : step + 1])
    newest = recent[-hour:]
    suspect = np.fmin.reduce(recent) == np.fmax.reduce(recent)
    suspect |= ~np.nan_to_num(newest).any(0)
    columns = np.union1d(np.flatnonzero(suspect.any(1)), feed.wild.column[feed.wild.step == step])
    rows = [np.empty((5, 0), np.int64)]
    for block, now, past in _blocks(feed, known, columns, step + 1):
        rows += _rows(feed, block, now.faults(past))
    column, _, kind, _, end = np.concatenate(rows, 1)
    ids = {name: np.unique(column[(end == step) & (kind == i)]) for i, name in enumerate(FAULTS)}
    parts = [f"{k} {listing([feed.ids[i] for i in v], 3)}" for k, v in ids.items() if len(v)]
    return f"Counters at fault: {'; '.join(parts)}." if parts else None


def describe(episodes: pd.DataFrame, kinds: tuple[str, ...] = KINDS) -> dict[str, str]:
    """For each kind that occurs, how often it does, and its longest episode."""
    lines, key = {}, episodes.columns[0]
    for kind in kinds:
        if len(rows := episodes[episodes["kind"] == kind]):
            longest = rows.loc[(rows["end"] - rows["start"]).idxmax()]
            lines[kind] = (
                f"{_count(len(rows), 'episode')} on {_count(rows[key].nunique(), key)}; longest: "
                f"{listing([longest[key]])}, {longest['start']} to {longest['end']}"
            )
    return lines


def _blocks(
    feed: FlowDataset, known: FlowDataset | None, columns: np.ndarray, steps: int
) -> Iterator[tuple[np.ndarray, Readings, Readings]]:
    """A few columns at a time, with their readings in the feed and in the past."""
    longest = max(steps, 0 if known is None else len(known.flow))
    width = max(_BLOCK_VALUES // (longest * len(feed.channels)), 1)
    for first in range(0, len(columns), width):
        block = columns[first : first + width]
        values = feed.guarded[:steps, block]
        usual = _usual(values, feed, known, block)
        past = now = _readings(feed, values, usual, block)
        if known is not None and known is not feed:  # habits need no guard
            past = _readings(known, known.flow[:, block], usual, block)
        yield block, now, past if past.present.any() else now  # a run's holdout may be deleted


def _usual(
    values: np.ndarray, feed: FlowDataset, known: FlowDataset | None, columns: np.ndarray
) -> np.ndarray:
    """The run's profile; that of ``values`` for the series that training has hardly seen."""
    if known is None:
        return Profile.fit(values, feed.calendar).median.numpy()
    table, unseen = known.profile.median.numpy()[:, columns], known.guard.high[columns].isnan()
    return np.where(unseen, _usual(values, feed, None, columns), table) if unseen.any() else table


def _readings(
    data: FlowDataset, values: np.ndarray, table: np.ndarray, columns: np.ndarray
) -> Readings:
    steps = len(values)
    usual = table[table_rows(np.arange(steps), data.calendar)]
    wild = np.isnan(values) & ~np.isnan(data.flow[:steps, columns])
    by_series = (np.ascontiguousarray(part.reshape(steps, -1).T) for part in (values, usual, wild))
    values, usual, wild = by_series
    return Readings(values, usual, wild, step_seconds(data.calendar))


def _rows(feed: FlowDataset, columns: np.ndarray, found: dict[str, Runs]) -> Iterator[np.ndarray]:
    for kind, runs in found.items():
        column, channel = np.divmod(runs.series, len(feed.channels))
        code = np.full_like(column, KINDS.index(kind))
        yield np.stack([columns[column], channel, code, runs.start, runs.stop - 1])


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
