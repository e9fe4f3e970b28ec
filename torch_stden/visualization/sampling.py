"""As many of a run's past forecasts as a picture or a report can afford."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from ..data import FlowDataset
from ..errors import InputError, option
from ..evaluation.agreement import steps_per_hour
from ..forecasting import Forecaster
from .forecast import MOST_POINTS

_MOST_VALUES = 1_500_000  # windows times edges times steps, which bounds the time
_FEWEST_WINDOWS = 12


def chosen_channel(data: FlowDataset, channel: str | None) -> str:
    if channel is not None and channel not in data.targets:
        raise InputError(f"{option('channel')} must be one of {data.targets} (got {channel!r}).")
    return channel or data.targets[0]


@dataclass
class Sampler:
    """Samples a part's forecasts; ``dataset`` and ``part`` are as for `Forecaster.evaluate`."""

    forecaster: Forecaster
    channel: str
    dataset: FlowDataset | None = None
    part: str | None = None

    def __post_init__(self) -> None:
        data = self.forecaster.dataset
        edges = max(len(data.ids), data.network.num_edges // 10)  # uncounted ones take time too
        self._most = max(
            _MOST_VALUES // (edges * data.horizon * len(data.targets)), _FEWEST_WINDOWS
        )
        if self.part is None and self.dataset is not None and _ends_like(self.dataset, data):
            self.dataset = None  # the run has scored every window of these flows

    @cached_property
    def windows(self) -> int:
        """How many forecasts the part has."""
        data = self.forecaster.dataset if self.dataset is None else self.dataset
        one = self.forecaster.dataset.ids[:1]
        first, last = (
            self._backtest(ids=one, **only)["issued_at"].iloc[0]
            for only in ({"every": len(data.flow)}, {"last": 1})
        )
        return int((last - first) / (data.step or 1)) + 1

    def metrics(self) -> dict[str, Any]:
        if self.dataset is None and self.part is None:
            return self.forecaster.metrics
        return self.forecaster.evaluate(self.dataset, self.part, every=self._stride())

    def latest(self, edge: str | None = None) -> pd.DataFrame:
        """The last forecasts for one edge, by default the busiest."""
        if edge is None:
            data = self.forecaster.dataset
            recent = data.guarded[-MOST_POINTS:, :, data.channels.index(self.channel)]
            edge = data.ids[np.nansum(np.abs(recent), 0).argmax()]
        return self._backtest(ids=[edge], last=min(self._most, MOST_POINTS))

    def spread(self) -> pd.DataFrame:
        """Forecasts from all over the part, for every counter, where it has a reading."""
        data = self.forecaster.dataset
        if data.step is not None and data.horizon < (hour := steps_per_hour(data.step)):
            # Only forecasts that follow one another join up to whole hours.
            table = self._backtest(ids=data.ids, every=data.horizon, last=max(self._most, 2 * hour))
        else:
            table = self._backtest(ids=data.ids, every=self._stride())
        return table[table["actual"].notna()]

    def _stride(self) -> int:
        """One that visits every time of day, and every day of the week."""
        step = self.forecaster.dataset.step
        week = 1 if step is None else max(pd.Timedelta(days=7) // step, 1)
        return next(n for n in count(-(-self.windows // self._most)) if math.gcd(n, week) == 1)

    def _backtest(self, **options: Any) -> pd.DataFrame:
        table = self.forecaster.backtest(self.dataset, self.part, **options)
        return table[table["channel"] == self.channel]


def _ends_like(given: FlowDataset, ours: FlowDataset) -> bool:
    if given.time is None or ours.time is None or given.ids != ours.ids:
        return False
    tail = given.flow[-len(ours.flow) :]
    return given.time[-1] == ours.time[-1] and np.array_equal(tail, ours.flow, equal_nan=True)
