"""Settings that may differ by channel: missing values, and the rules that merge readings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..errors import InputError, option
from .messages import listing
from .options import ReadOptions
from .tables import names


class Rule(NamedTuple):
    """How to merge readings: ``sum``, ``first``, ``last``, or ``mean`` with an optional weight."""

    how: str
    weight: int | None = None

    def merge(self, values: np.ndarray, channel: int, group: np.ndarray, size: int) -> np.ndarray:
        """One value per ``group`` number below ``size``, from ``values``, ``[channels, rows]``."""
        own = values[channel]
        if self.how == "sum":  # a missing part leaves the total unknown
            total = np.zeros(size, own.dtype)
            np.add.at(total, group, own)
            return total
        known = ~np.isnan(own)
        if self.how == "mean":
            weight = known if self.weight is None else known * np.nan_to_num(values[self.weight])
            total = np.bincount(group, np.nan_to_num(own) * weight, size)
            with np.errstate(invalid="ignore", divide="ignore"):
                return total / np.bincount(group, weight, size)
        rows = np.flatnonzero(known)[:: 1 if self.how == "last" else -1]
        chosen = np.full(size, np.nan)
        chosen[group[rows]] = own[rows]  # the last assignment stands
        return chosen


def channel_index(name: str, channels: Sequence[str], keyword: str) -> int:
    for form in (str, names.key, names.bare_key):
        if form(name) in (known := [form(channel) for channel in channels]):
            return known.index(form(name))
    raise InputError(
        f"{option(keyword)} names {name!r}, but the channels are {listing(channels)}. "
        f"Correct the name, or add it to {option('value_col')}."
    )


def per_channel(options: ReadOptions, keyword: str, channels: Sequence[str]) -> list[list[str]]:
    """Each channel's own ``name=setting`` entries or, if it has none, the unnamed ones."""
    own: list[list[str]] = [[] for _ in channels]
    shared: list[str] = []
    for entry in getattr(options, keyword) or ():
        name, _, setting = (part.strip() for part in entry.rpartition("="))
        (own[channel_index(name, channels, keyword)] if name else shared).append(setting)
    return [entries or shared for entries in own]


def weight_names(options: ReadOptions) -> list[str]:
    """The columns that weighted means need, whether or not they are channels."""
    entries = [*(options.aggregate or ()), *(options.resample_by or ())]
    return [entry.partition("mean:")[2].strip() for entry in entries if "mean:" in entry]


def rules(options: ReadOptions, keyword: str, channels: Sequence[str]) -> list[Rule | None]:
    """The rule that the option ``keyword`` gives each channel. ``last`` yields to any other."""
    found: list[Rule | None] = []
    for channel, entries in zip(channels, per_channel(options, keyword, channels), strict=True):
        entry = max(entries, key=lambda entry: entry != "last", default="")
        how, _, weight = entry.partition(":")
        if entries and (how not in ("sum", "first", "last", "mean") or (weight and how != "mean")):
            raise InputError(
                f"{option(keyword)} takes sum, first, last, mean or mean:WEIGHT (got {entry!r})."
            )
        is_level = names.quantity(channel) == "level"
        if how == "sum" and is_level and "sum" in getattr(options, keyword):
            raise InputError(
                f"{option(keyword, 'sum')} would add up {channel!r}. Give each channel its own "
                f"rule, as in {option(keyword, f'flow=sum,{channel}=mean:flow')}."
            )
        index = channel_index(weight, channels, keyword) if weight else None
        found.append(Rule(how, index) if how else None)
    return found


def missing_markers(options: ReadOptions, channels: Sequence[str]) -> list[np.ndarray]:
    """The numbers that mean missing, per channel. Words are dealt with as cells are parsed."""
    entries = per_channel(options, "missing_value", channels)
    markers = [np.asarray(pd.to_numeric(words, errors="coerce"), np.float32) for words in entries]
    return [values[~np.isnan(values)] for values in markers]


def blank(values: np.ndarray, markers: np.ndarray) -> None:
    for marker in markers:
        values[values == marker] = np.nan
