"""Readings to a series. Several readings for one edge and step are never merged by guess."""

import numpy as np

from ...errors import option
from ..channels import Rule, blank, missing_markers, per_channel, rules
from ..messages import notice
from ..options import ReadOptions
from ..series import Series
from ..tables import names
from ..time.grid import Grid, lay_out
from ..time.steps import spell_step, step_of
from ..time.zones import zone_name
from . import advice, consistency, gaps
from .account import account
from .records import Records
from .repeats import repeats


def pivot(records: Records, options: ReadOptions, name: str) -> Series:
    """Lay the readings out as ``[steps, series, channels]``, hidden channels included."""
    consistency.refuse_survey_dates(records, options)
    grid = lay_out(records, options)
    gaps.blank_negative_markers(records, options)
    flow, present = _fill(records, grid, options)
    gaps.blank_cut_numbers(records, flow, grid.cell)
    consistency.refuse_respelt_ids(records, present)
    consistency.refuse_files_in_turn(records, present)
    settled = {**records.stamps.settled, "stamp": "end" if grid.closes else None}
    if options.absent == "zero":
        adds_up = [names.quantity(channel) != "level" for channel in records.channels]
        flow[~present[..., None] & np.array(adds_up)] = 0
        present[:] = True
    elif (flow[..., 0] == 0).any():
        settled["absent"] = "missing"
    elif options.absent is None and not options.missing_value:
        gaps.refuse_omitted_zeros(name, flow[..., 0], present)
    if grid.time is not None:
        consistency.refuse_changing_step(name, flow, present, grid.time, bool(options.step))
        consistency.check_slow_series(name, flow, records.keys, is_fatal=bool(options.resample))
        settled |= {"step": spell_step(step_of(grid.time)), "timezone": zone_name(grid.time)}
    return Series(
        name,
        flow,
        records.channels,
        records.keys,
        grid.time,
        records.layout.kind,
        records.hidden,
        settled=settled,
        quantities=records.layout.quantities,
        order=records.layout.order,
        account=account(records, grid, options),
    )


def _fill(records: Records, grid: Grid, options: ReadOptions) -> tuple[np.ndarray, np.ndarray]:
    """The flows, and whether each step and series has a row."""
    channels, shape = records.channels, (grid.steps, len(records.keys))
    merges = rules(options, "aggregate", channels)
    # A hidden channel is a weight, and weights add up.
    merges[len(channels) - records.hidden :] = [Rule("sum")] * records.hidden
    markers = missing_markers(options, channels)
    for values, marks, rule in zip(records.values, markers, merges, strict=True):
        blank(values, marks[marks != 0] if rule == Rule("sum") else marks)  # one lane may be empty
    flow = np.full((shape[0] * shape[1] + 1, len(channels)), np.nan, np.float32)
    flow[grid.cell] = records.values.T
    seen = np.zeros(len(flow), bool)
    seen[grid.cell] = True
    if np.count_nonzero(seen) < len(grid.cell):
        _merge_shared_cells(flow, records, grid, merges, options)
    for channel, (rule, marks) in enumerate(zip(merges, markers, strict=True)):
        if rule and rule.weight is not None:
            flow[flow[:, rule.weight] == 0, channel] = np.nan  # no vehicles, no speed
        blank(flow[:, channel], marks[marks == 0])
    return flow[:-1].reshape(*shape, -1), seen[:-1].reshape(shape)


def _merge_shared_cells(
    flow: np.ndarray, records: Records, grid: Grid, merges: list[Rule | None], options: ReadOptions
) -> None:
    cell, values, size = grid.cell, records.values, len(flow)
    written = parts = _rows_per_cell(cell, size)
    usual = _usual_rows(written[:-1].reshape(grid.steps, -1))
    adds_up = any(rule and rule.how in ("sum", "mean") for rule in merges)
    keep_last = any("last" in own for own in per_channel(options, "aggregate", records.channels))
    is_new = ~repeats(records, cell, usual, adds_up, keep_last)
    if not is_new.all():
        cell, values = cell[is_new], values[:, is_new]
        parts = _rows_per_cell(cell, size)
        usual = _usual_rows(parts[:-1].reshape(grid.steps, -1))
    if (shared := parts[:-1] > 1).any():
        step, series = divmod(int(shared.argmax()), len(records.keys))
        own = np.flatnonzero((records.key == series) & is_new & (grid.cell < size - 1))
        if None in merges:
            when = step if grid.time is None else grid.time[step]
            raise advice.unmerged(records, grid.cell, own, when, merges.index(None))
        if merges[0] == Rule("sum"):
            advice.refuse_summed_totals(records, grid.cell, own)
    # A sum that lacks one of its usual rows would read low.
    usual = np.pad(np.tile(usual, grid.steps), (0, 1))
    short = np.flatnonzero((parts > 0) & (parts < usual) & (written != usual))
    for channel, rule in enumerate(merges):
        merged = (rule or Rule("first")).merge(values, channel, cell, size)
        np.copyto(flow[:, channel], merged, where=parts > 1)
        if len(short) and rule == Rule("sum") and not _absent_is_zero(values[channel], options):
            flow[short, channel] = np.nan
            notice(
                f"{len(short)} sums of {records.channels[channel]!r} lack one of their usual rows, "
                f"and are left missing. If such a row means 0, give {option('absent', 'zero')}."
            )


def _rows_per_cell(cell: np.ndarray, size: int) -> np.ndarray:
    rows = np.zeros(size, np.int32)
    np.add.at(rows, cell, np.int32(1))
    return rows


def _usual_rows(rows: np.ndarray) -> np.ndarray:
    """For each series, the number of rows at three in four of its steps; 0 if there is none."""
    steps = np.count_nonzero(rows, axis=0)
    middle = np.sort(rows, axis=0)[-((steps + 1) // 2), np.arange(rows.shape[1])]
    return middle * (np.count_nonzero(rows == middle, axis=0) > 0.75 * steps)


def _absent_is_zero(values: np.ndarray, options: ReadOptions) -> bool:
    """A table with ones and no zeros leaves out the rows that would be zero."""
    return options.absent == "zero" or (options.absent is None and np.fmin.reduce(values) == 1)
