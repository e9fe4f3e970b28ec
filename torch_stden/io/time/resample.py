"""A series at a longer step, without undercounting where readings are missing."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ...errors import InputError, option
from ...series.calendar import DAY
from ..channels import Rule, rules
from ..options import ReadOptions
from ..series import Series
from ..tables import names
from .stamps import seconds
from .steps import HOUR, WEEK, parse_step, regular_times, spell_step, step_of
from .zones import to_index, wall_clock

_MONDAY = 4 * DAY  # the first after 1970-01-01


def resample(series: Series, options: ReadOptions) -> Series:
    """Sums are scaled up to the whole bin. A last bin that has not ended yet is dropped."""
    if options.resample is None:
        return series
    if series.time is None:
        raise InputError(
            f"{series.name}: {option('resample')} needs times. Give {option('start')} and "
            f"{option('step')}."
        )
    step, zone = step_of(series.time), series.time.tz
    size = parse_step(options.resample, "resample")
    if size % step or (DAY % size and size != WEEK):
        raise InputError(
            f"{series.name}: {option('resample', options.resample)} must be a multiple of the "
            f"data's step, {spell_step(step)}, and divide a day or be 7D."
        )
    # The steps beyond both ends show how long the outer bins are.
    margin = (size + HOUR) // step + 1
    times = seconds(series.time[:1])[0] + step * np.arange(-margin, len(series.time) + margin)
    wall = wall_clock(times, zone)
    if size > HOUR:  # bins follow the local clock, so a day may have 23 or 25 hours
        labels, zone = np.maximum.accumulate(wall - (wall - _MONDAY) % size), None
    else:
        labels = times - wall % size
    labels, starts, lengths = np.unique(labels, return_index=True, return_counts=True)
    ends = starts + lengths - margin
    kept = (ends > 0) & (ends <= len(series.time))
    if size == WEEK:  # a weekend says little about its week
        kept &= starts >= margin
    if not kept.any():
        raise InputError(f"{series.name}: the data ends before its first {options.resample} does.")
    starts, ends, lengths = (starts[kept] - margin).clip(0), ends[kept], lengths[kept]
    flow, bins = series.flow[starts[0] : ends[-1]], np.repeat(np.arange(len(ends)), ends - starts)
    chosen = _rules(series, options)
    channels = [_merge(flow, i, rule, bins, lengths) for i, rule in enumerate(chosen)]
    spelt = [
        f"{name}={how}" + ("" if weight is None else f":{series.channels[weight]}")
        for name, (how, weight) in zip(series.channels, chosen, strict=True)
    ]
    if len(chosen) == 1 and names.quantity(series.channels[0]) != "level":
        spelt = [chosen[0].how]  # a feed may call its only channel something else
    return replace(
        series,
        flow=np.stack(channels, -1, dtype=np.float32),
        time=regular_times(to_index(labels[kept], zone)[0], size, len(ends)),
        settled={**series.settled, "resample_by": spelt},
        account={**series.account, "Resampled": f"from {spell_step(step)}, by {', '.join(spelt)}"},
    )


def _rules(series: Series, options: ReadOptions) -> list[Rule]:
    """The user's rules; else a sum for an evident count and a mean for an evident rate or level."""
    given = rules(options, "resample_by", series.channels)
    merges = rules(options, "aggregate", series.channels)
    found = []
    for i, (name, rule, merge) in enumerate(zip(series.channels, given, merges, strict=True)):
        kind = "count" if i >= len(series.channels) - series.hidden else _quantity(series, i)
        if merge and merge.how == "mean" and kind not in ("count", "rate"):
            rule = rule or merge
        if rule is None and kind is None:
            named = f"{name}=" * (len(series.channels) > 1)
            raise InputError(
                f"{series.name}: cannot tell whether {name!r} adds up over time. Give "
                f"{option('resample_by', named + 'sum')} for counts per step, or "
                f"{option('resample_by', named + 'mean')} for speeds and for rates such as veh/h."
            )
        found.append(rule or Rule("sum" if kind == "count" else "mean"))
    return found


def _quantity(series: Series, channel: int) -> names.Quantity | None:
    name = series.channels[channel]
    if kind := series.quantities.get(name, names.quantity(name)):
        return kind
    sample = series.flow[:, :: max(series.flow.shape[1] // 50, 1), channel]
    known = sample[~np.isnan(sample)]
    if not len(known) or (known % 1).any():
        return None
    # Five-minute counts that were scaled to an hour are all multiples of 12.
    factor = int(np.gcd.reduce(known.astype(np.int64)))
    if factor > 1 and factor * step_of(series.time) == HOUR and len(np.unique(known)) > 5:
        return "rate"
    if "flow" in names.key(name) and name not in series.quantities:
        return "count"
    # Traffic all but stops at night, which speeds and travel times do not. Shares end at 100.
    low, high = pd.DataFrame(sample).quantile([0.1, 0.9]).to_numpy()
    swings = np.mean(low <= 0.2 * high) > 0.5
    return "count" if swings and known.min() >= 0 and known.max() > 100 else None


def _merge(
    flow: np.ndarray, channel: int, rule: Rule, bins: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    count = flow.shape[1]
    group = (bins[:, None] * count + np.arange(count)).ravel()
    values = flow.reshape(len(group), -1).T
    merged = (Rule("mean") if rule.how == "sum" else rule).merge(
        values, channel, group, len(lengths) * count
    )
    return merged.reshape(-1, count) * (lengths[:, None] if rule.how == "sum" else 1)
