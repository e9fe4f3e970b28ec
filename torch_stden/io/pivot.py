"""Readings to a series. Several readings for one edge and step are never merged by guess."""

from collections import defaultdict

import numpy as np
import pandas as pd

from ..utils import InputError
from . import names
from .channels import Rule, blank, missing_markers, rules
from .grid import Grid, lay_out, spell_step
from .messages import listing
from .options import ReadOptions
from .records import Records
from .series import Key, Series
from .zones import zone_name


def pivot(records: Records, options: ReadOptions, name: str) -> Series:
    """Lay the readings out as ``[steps, series, channels]``, hidden channels included."""
    grid = lay_out(records, options)
    channels, count = records.channels, len(records.keys)
    merges = rules(options.aggregate, channels, "--aggregate")
    # A hidden channel is a weight, and weights add up.
    shown = len(channels) - records.hidden
    merges[shown:] = [Rule("sum")] * records.hidden
    markers = missing_markers(options, channels)
    for values, marks, rule in zip(records.values, markers, merges, strict=True):
        blank(values, marks[marks != 0] if rule == Rule("sum") else marks)  # one lane may be empty
    cell = grid.slot * np.int32(count) + records.key
    size = grid.steps * count
    cell[grid.slot < 0] = size  # a spare cell takes the readings that have no step
    flow = np.full((size + 1, len(channels)), np.nan, np.float32)
    for channel, values in enumerate(records.values):
        flow[cell, channel] = values
    seen = np.zeros(size + 1, bool)
    seen[cell] = True
    if np.count_nonzero(seen) < len(cell):
        _merge_shared_cells(flow, cell, records, merges, grid)
    for channel, rule in enumerate(merges):
        if rule and rule.weight is not None:
            flow[flow[:, rule.weight] == 0, channel] = np.nan  # no vehicles, no speed
    for channel, marks in enumerate(markers):
        blank(flow[:, channel], marks[marks == 0])
    present = seen[:-1].reshape(grid.steps, count)
    _refuse_respelt_ids(records, present)
    settled = {"date_order": records.stamps.date_order}
    if grid.time is not None:
        step = int(pd.Timedelta(grid.time.freq).total_seconds())
        _refuse_mixed_steps(records, present, grid.time, name)
        settled["step"] = spell_step(step)
        settled["timezone"] = zone_name(grid.time.tz) if grid.time.tz else None
    flow = flow[:-1].reshape(grid.steps, count, -1)
    return Series(
        name, flow, channels, records.keys, grid.time, records.kind, records.hidden, settled=settled
    )


def _merge_shared_cells(
    flow: np.ndarray, cell: np.ndarray, records: Records, merges: list[Rule | None], grid: Grid
) -> None:
    last = np.empty(len(flow), np.uint32)
    number = np.arange(len(cell), dtype=np.uint32)
    last[cell] = number
    shared = np.zeros(len(flow), bool)
    shared[cell[last[cell] != number]] = True
    shared[-1] = False
    rows = np.flatnonzero(shared[cell])
    whole_row = records.rest()[rows]
    instant = records.stamps.wall - np.nan_to_num(records.stamps.offset).astype(np.int64)
    for part in (cell[rows], instant[records.stamp[rows]], *records.values[:, rows]):
        whole_row = pd.util.hash_array(whole_row) + pd.util.hash_array(part.astype(float))
    rows = rows[~pd.Series(whole_row).duplicated().to_numpy()]
    group, cells = pd.factorize(cell[rows])
    sizes = np.bincount(group)
    for channel, rule in enumerate(merges):
        if rule is None and len(cells) < len(rows):
            a, b = rows[group == np.argmax(sizes > 1)][:2]
            when = grid.slot[a] if grid.time is None else grid.time[grid.slot[a]]
            raise InputError(
                f"{records.where(b)}: a second, different row for {str(records.keys[records.key[a]])!r} "
                f"at {when} (the first: {records.where(a)}). Say how to merge "
                f"{records.channels[channel]!r} with --aggregate sum, first, mean or mean:WEIGHT."
            )
        flow[cells, channel] = _reduce(
            records.values[:, rows], channel, rule or Rule("first"), group
        )


def _reduce(values: np.ndarray, channel: int, rule: Rule, group: np.ndarray) -> np.ndarray:
    own = values[channel]
    if rule.how == "first":
        return pd.Series(own).groupby(group).first().to_numpy()
    if rule.how == "sum":  # a missing lane leaves the total unknown
        return np.bincount(group, own)
    weight = np.ones_like(own) if rule.weight is None else values[rule.weight]
    weight = np.where(np.isnan(own), 0, np.nan_to_num(weight))
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.bincount(group, np.nan_to_num(own) * weight) / np.bincount(group, weight)


def _refuse_respelt_ids(records: Records, present: np.ndarray) -> None:
    """Ids that look alike and never report together are one series, spelt in two ways."""
    alike = defaultdict(list)
    for column, key in enumerate(records.keys):
        alike[
            Key(key.id and names.fold(key.id), key.ends and tuple(map(names.fold, key.ends)))
        ].append(column)
    for columns in alike.values():
        if len(columns) > 1 and present[:, columns].sum(1).max() == 1:
            rare = min(columns, key=lambda column: present[:, column].sum())
            raise InputError(
                f"{records.where(int(np.argmax(records.key == rare)))}: the ids "
                f"{listing(records.keys[column] for column in columns)} look like one id in "
                "different spellings. Use one spelling, or make them clearly different."
            )


def _refuse_mixed_steps(
    records: Records, present: np.ndarray, time: pd.DatetimeIndex, name: str
) -> None:
    """Counts over 15 minutes must not pass for counts over 5, with two steps missing."""
    reported = np.flatnonzero(present.any(1))
    gaps = np.diff(reported)
    starts = np.flatnonzero(np.r_[True, gaps[1:] != gaps[:-1]])[: len(gaps)]
    for start in starts[(np.diff(np.r_[starts, len(gaps)]) >= 24) & (gaps[starts] > 1)]:
        raise InputError(
            f"{name}: from {time[reported[start]]} the rows are {gaps[start]} steps apart, so the "
            "data mixes two steps. Read the parts separately, with --resample for the finer."
        )
    sparse = np.flatnonzero((present.sum(0) >= 24) & ~(present[1:] & present[:-1]).any(0))
    slow = [c for c in sparse if np.gcd.reduce(np.diff(np.flatnonzero(present[:, c]))) > 1]
    if slow:
        raise InputError(
            f"{name}: {listing(records.keys[column] for column in slow)} report at a longer step "
            "than the other series. Convert them to one step, or leave them out."
        )
