"""Readings to a series. Several readings for one edge and step are never merged by guess."""

import numpy as np
import pandas as pd

from ...errors import InputError
from ..channels import Rule, blank, missing_markers, rules
from ..messages import notice
from ..options import ReadOptions
from ..series import Series
from ..time.grid import Grid, lay_out, spell_step, step_of
from ..time.zones import zone_name
from .consistency import check_slow_series, refuse_changing_step, refuse_respelt_ids
from .records import Records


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
    cell, size = grid.cell, grid.steps * count
    flow: np.ndarray = np.full((size + 1, len(channels)), np.nan, np.float32)
    for channel, values in enumerate(records.values):
        flow[cell, channel] = values
    seen = np.zeros(size + 1, bool)
    seen[cell] = True
    if np.count_nonzero(seen) < len(cell):
        parts = seen.astype(np.int32)
        cells, sizes = _merge_shared_cells(flow, cell, records, merges, grid)
        parts[cells] = sizes
        _blank_short_sums(flow, parts[:-1].reshape(grid.steps, count), records, merges)
    for channel, rule in enumerate(merges):
        if rule and rule.weight is not None:
            flow[flow[:, rule.weight] == 0, channel] = np.nan  # no vehicles, no speed
    for channel, marks in enumerate(markers):
        blank(flow[:, channel], marks[marks == 0])
    flow, present = flow[:-1].reshape(grid.steps, count, -1), seen[:-1].reshape(grid.steps, count)
    refuse_respelt_ids(records, present)
    settled = {"date_order": records.stamps.date_order}
    if grid.time is not None:
        refuse_changing_step(name, present, grid.time)
        check_slow_series(name, flow, records.keys, is_fatal=bool(options.resample))
        settled["step"] = spell_step(step_of(grid.time))
        settled["timezone"] = zone_name(grid.time.tz) if grid.time.tz else None
    return Series(
        name, flow, channels, records.keys, grid.time, records.kind, records.hidden, settled=settled
    )


def _merge_shared_cells(
    flow: np.ndarray, cell: np.ndarray, records: Records, merges: list[Rule | None], grid: Grid
) -> tuple[np.ndarray, np.ndarray]:
    """Fill the cells that have several rows. Returns them, and how many rows each has."""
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
    sizes, values = np.bincount(group), records.values[:, rows]
    for channel, rule in enumerate(merges):
        if rule is None and len(cells) < len(rows):
            a, b = rows[group == np.argmax(sizes > 1)][:2]
            step = cell[a] // len(records.keys)
            when = step if grid.time is None else grid.time[step]
            raise InputError(
                f"{records.where(b)}: a second, different row for '{records.keys[records.key[a]]}' "
                f"at {when} (the first: {records.where(a)}). Say how to merge "
                f"{records.channels[channel]!r} with --aggregate sum, first, mean or mean:WEIGHT."
            )
        flow[cells, channel] = _reduce(values, channel, rule or Rule("first"), group)
    return cells, sizes


def _blank_short_sums(
    flow: np.ndarray, parts: np.ndarray, records: Records, merges: list[Rule | None]
) -> None:
    """A sum that lacks one of its edge's usual rows would read low.

    ``parts`` is the number of rows behind each step and series.
    """
    most = parts.max(0)
    is_usual = (parts == most).sum(0) > 0.75 * (parts > 0).sum(0)
    short = np.flatnonzero((parts > 0) & (parts < most) & is_usual)
    for channel, values in enumerate(records.values):
        # A table with ones and no zeros leaves out the rows that would be zero.
        if len(short) and merges[channel] == Rule("sum") and np.fmin.reduce(values) != 1:
            flow[short, channel] = np.nan
            notice(
                f"{len(short)} sums of {records.channels[channel]!r} lack one of their usual rows, "
                "and are left missing. Add a row with 0 where nothing was counted."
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
