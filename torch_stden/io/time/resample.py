"""A series at a longer step, without undercounting where readings are missing."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ...errors import InputError
from ...series.calendar import DAY
from ..channels import Rule, rules
from ..options import ReadOptions
from ..series import Series
from ..tables import names
from .grid import parse_step, regular_times, spell_step, step_of
from .stamps import seconds
from .zones import HOUR, to_index, wall_clock


def resample(series: Series, options: ReadOptions) -> Series:
    """Sums are scaled up to the whole bin. A last bin that has not ended yet is dropped."""
    if options.resample is None:
        return series
    if series.time is None:
        raise InputError(f"{series.name}: --resample needs times. Give --start and --step.")
    step, zone = step_of(series.time), series.time.tz
    size = parse_step(options.resample, "--resample")
    if size % step or DAY % size:
        raise InputError(
            f"{series.name}: --resample {options.resample} must be a multiple of the data's step, "
            f"{spell_step(step)}, and divide a day."
        )
    # The steps beyond both ends show how long the outer bins are.
    margin = (size + HOUR) // step + 1
    times = seconds(series.time[:1])[0] + step * np.arange(-margin, len(series.time) + margin)
    wall = wall_clock(times, zone)
    if size > HOUR:  # bins follow the local clock, so a day may have 23 or 25 hours
        labels, zone = np.maximum.accumulate(wall - wall % size), None
    else:
        labels = times - wall % size
    labels, starts, lengths = np.unique(labels, return_index=True, return_counts=True)
    ends = starts + lengths - margin
    kept = (ends > 0) & (ends <= len(series.time))
    if not kept.any():
        raise InputError(f"{series.name}: the data ends before its first {options.resample} does.")
    flow = series.flow[: ends[kept][-1]]
    starts, lengths = (starts[kept] - margin).clip(0), lengths[kept]
    channels = [
        _reduce(flow, i, rule, starts, lengths) for i, rule in enumerate(_rules(series, options))
    ]
    time = regular_times(to_index(labels[kept], zone)[0], size, len(starts))
    return replace(series, flow=np.stack(channels, -1, dtype=np.float32), time=time)


def _rules(series: Series, options: ReadOptions) -> list[Rule]:
    given = rules(options.resample_by, series.channels, "--resample-by")
    merges = rules(options.aggregate, series.channels, "--aggregate")
    found = []
    for name, rule, merge in zip(series.channels, given, merges, strict=True):
        is_mean = merge is not None and merge.how == "mean"
        is_flow = names.bare_key(name) in names.FLOW
        usual = Rule("mean" if names.is_rate(name) else "sum")
        found.append(rule or (merge if merge and is_mean and not is_flow else usual))
    return found


def _reduce(
    flow: np.ndarray, channel: int, rule: Rule, starts: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    values = flow[..., channel]
    if rule.how == "first":
        bins = np.searchsorted(starts, np.arange(len(values)), side="right")
        return pd.DataFrame(values).groupby(bins).first().to_numpy()
    weight = ~np.isnan(values)
    if rule.weight is not None:
        weight = weight * np.nan_to_num(flow[..., rule.weight])
    total = np.add.reduceat(np.nan_to_num(values) * weight, starts, dtype=np.float64)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = total / np.add.reduceat(weight, starts, dtype=np.float64)
    return mean * lengths[:, None] if rule.how == "sum" else mean
