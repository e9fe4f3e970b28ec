"""Settings that may differ by channel: missing values, aggregation and resampling."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..errors import InputError
from .messages import listing
from .options import ReadOptions
from .tables import names


class Rule(NamedTuple):
    """How to merge readings: ``sum``, ``first`` or ``mean``, which may have a weight channel."""

    how: str
    weight: int | None = None


def channel_index(name: str, channels: Sequence[str], option: str) -> int:
    for form in (str, names.key, names.bare_key):
        if form(name) in (known := [form(channel) for channel in channels]):
            return known.index(form(name))
    raise InputError(
        f"{option} names {name!r}, but the channels are {listing(channels)}. "
        "Correct the name, or add it to --value-col."
    )


def per_channel(
    settings: list[str] | None, channels: Sequence[str], option: str
) -> list[list[str]]:
    """Each channel's own ``name=setting`` entries or, if it has none, the unnamed ones."""
    own: list[list[str]] = [[] for _ in channels]
    shared: list[str] = []
    for entry in settings or ():
        name, _, setting = (part.strip() for part in entry.rpartition("="))
        (own[channel_index(name, channels, option)] if name else shared).append(setting)
    return [entries or shared for entries in own]


def weight_names(options: ReadOptions) -> list[str]:
    """The columns that weighted means need, whether or not they are channels."""
    entries = [*(options.aggregate or ()), *(options.resample_by or ())]
    return [entry.partition("mean:")[2].strip() for entry in entries if "mean:" in entry]


def rules(settings: list[str] | None, channels: Sequence[str], option: str) -> list[Rule | None]:
    found: list[Rule | None] = []
    for channel, entries in zip(channels, per_channel(settings, channels, option), strict=True):
        how, _, weight = entries[-1].partition(":") if entries else ("", "", "")
        if entries and (how not in ("sum", "first", "mean") or (weight and how != "mean")):
            raise InputError(
                f"{option} takes sum, first, mean or mean:WEIGHT (got {entries[-1]!r})."
            )
        if how == "sum" and names.is_rate(channel) and "sum" in (settings or ()):
            raise InputError(
                f"{option} sum would add up {channel!r}. Give each channel its own rule, as in "
                f"{option} flow=sum,{channel}=mean:flow."
            )
        index = channel_index(weight, channels, option) if weight else None
        found.append(Rule(how, index) if how else None)
    return found


def missing_markers(options: ReadOptions, channels: Sequence[str]) -> list[np.ndarray]:
    """The numbers that mean missing, per channel. Words are dealt with as cells are parsed."""
    entries = per_channel(options.missing_value, channels, "--missing-value")
    markers = [np.asarray(pd.to_numeric(words, errors="coerce"), np.float32) for words in entries]
    return [values[~np.isnan(values)] for values in markers]


def blank(values: np.ndarray, markers: np.ndarray) -> None:
    for marker in markers:
        values[values == marker] = np.nan
