"""As many of a run's past forecasts as a picture or a report can afford."""

import math
from itertools import count

import numpy as np
import pandas as pd

from ..data import FlowDataset
from ..errors import InputError, option
from ..evaluation.agreement import steps_per_hour
from ..forecasting import Forecaster
from .forecast import MOST_POINTS

_MOST_ROWS = 2_000_000  # kept in a table
_MOST_VALUES = 4_000_000  # forecast for the whole network, to keep those of one edge
_FEWEST_WINDOWS = 12


def chosen_channel(data: FlowDataset, channel: str | None) -> str:
    if channel is not None and channel not in data.targets:
        raise InputError(f"{option('channel')} must be one of {data.targets} (got {channel!r}).")
    return channel or data.targets[0]


def latest_forecasts(
    forecaster: Forecaster,
    dataset: FlowDataset | None,
    part: str | None,
    channel: str,
    edge: str | None = None,
) -> pd.DataFrame:
    """A backtest of one edge, by default the busiest, for its last days."""
    data = forecaster.dataset
    if edge is None:
        recent = data.guarded[-MOST_POINTS:, :, data.channels.index(channel)]
        edge = data.ids[np.nansum(np.abs(recent), 0).argmax()]
    last = min(_affordable(data, _MOST_VALUES), MOST_POINTS)
    table = forecaster.backtest(dataset, part, ids=[edge], last=last)
    return table[table["channel"] == channel]


def spread_forecasts(
    forecaster: Forecaster, dataset: FlowDataset | None, part: str, channel: str, windows: int
) -> pd.DataFrame:
    """A backtest of the counted edges, for a sample of the part's ``windows``."""
    data = forecaster.dataset
    most = _affordable(data, _MOST_ROWS)
    every = -(-windows // most)
    if data.step is not None and data.horizon < steps_per_hour(data.step):
        every = data.horizon  # they join up to whole hours
        most = max(most, 2 * steps_per_hour(data.step))
    elif data.step is not None:  # visit every time of day, and every day of the week
        week = max(pd.Timedelta(days=7) // data.step, 1)
        every = next(stride for stride in count(every) if math.gcd(stride, week) == 1)
    table = forecaster.backtest(dataset, part, every=every, last=most, ids=data.ids)
    return table[(table["channel"] == channel) & table["actual"].notna()]


def _affordable(data: FlowDataset, values: int) -> int:
    edges = max(len(data.ids), data.network.num_edges // 10)  # uncounted ones take some time too
    return max(values // (edges * data.horizon * len(data.targets)), _FEWEST_WINDOWS)
