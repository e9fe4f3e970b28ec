import copy
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.utils.data import Dataset, Subset

from ..errors import InputError
from ..features.baselines import Baseline, FixedBaseline, RecentBaseline
from ..features.declared import EDGE_SERIES
from ..features.guard import Cells, Guard, without
from ..features.profile import Profile, table_rows
from ..features.scaler import Scaler, moments
from ..features.window import WindowCutter, trend_steps
from ..series.calendar import Calendar
from ..series.covariates import Covariates
from ..series.holidays import as_entries
from ..series.split import split_windows
from ..series.storage import as_series, take_rows
from .flow_data import FlowData, StaticBatch
from .network import Network
from .shared_graph import shared_graph


class FlowDataset(Dataset):
    """Sliding windows over one series of flows, in real units.

    Window ``w`` reads the steps ``w`` to ``w + history - 1`` and predicts the next ``horizon``.
    The series is stored once; a window is cut when it is asked for. In a window, the target
    channels come first. Wild readings are missing from the inputs, and from the targets of
    training and validation windows.

    Args:
        flow: ``[steps, columns]`` or ``[steps, columns, channels]``; NaN is missing. A float32
            array or memory map is not copied, and must not change once windows have been cut.
        network: A :class:`Network` or an ``edge_index``.
        time: The evenly spaced time of each step.
        observed: The edge number of each column. Other edges stay in the graph, unobserved.
        channels: A name per channel.
        targets: The names of the channels to forecast. Defaults to all.
        covariates: Numbers known in advance, indexed by time; they may reach past the data.
        holidays: Dates that count as days off, or a country or region such as ``"AU-VIC"``.
        history: Steps that a window reads.
        horizon: Steps that it predicts.
        split: The shares of training and validation windows, or the times at which validation
            and test start. The rest is the test part, which may be empty. Defaults to 0.7 and
            0.1, with more validation where a long horizon needs it.
        options: The ``read_flows`` options that produced the data; a saved run keeps them.
        recent_weeks: The weeks that a window's profile follows. With 0, or without timestamps,
            it is the training profile.
        contracted: Whether windows lie on a graph of just the counters and their connections.
        scaler, profile, guard: To use in place of those fitted on the training steps.
        embedding_id: Each column's row in a model's edge embedding, or -1 for none. Defaults to
            the column's number.
    """

    def __init__(
        self,
        flow: Any,
        network: Network | Tensor,
        *,
        time: Any = None,
        observed: Any = None,
        channels: Sequence[str] | None = None,
        targets: Sequence[str] | None = None,
        covariates: pd.DataFrame | None = None,
        holidays: Iterable[Any] = (),
        history: int = 12,
        horizon: int = 12,
        split: Sequence[Any] | None = None,
        options: dict[str, Any] | None = None,
        recent_weeks: int = 4,
        contracted: bool = False,
        scaler: Scaler | None = None,
        profile: Profile | None = None,
        guard: Guard | None = None,
        embedding_id: Tensor | None = None,
    ) -> None:
        self.flow = as_series(flow)
        self.network = network if isinstance(network, Network) else Network(network)
        edges = np.arange(self.network.num_edges) if observed is None else np.asarray(observed)
        self.observed = torch.tensor(edges).long()
        self.time = None if time is None else pd.DatetimeIndex(time)
        count = self.flow.shape[2]
        self.channels = list(channels or ["flow", *(f"channel_{i}" for i in range(1, count))])
        self.targets = list(targets or self.channels)
        self.covariates, self.holidays = covariates, as_entries(holidays)
        self.history, self.horizon = int(history), int(horizon)
        self.split, self.options = None if split is None else tuple(split), dict(options or {})
        self.recent_weeks, self.contracted = int(recent_weeks), contracted
        self.embedding_id = embedding_id
        self._given: dict[str, Any] = {"scaler": scaler, "profile": profile, "guard": guard}
        self._check()
        if (self.observed.diff() < 0).any():  # columns follow the order of the edges
            self.observed, order = self.observed.sort()
            self.flow = self.flow[:, order.numpy()]
        self.calendar = None if self.time is None else Calendar(self.time, self.holidays)
        self.parts = split_windows(len(self), history, horizon, self.split, self.calendar)
        self.known = None
        if self.calendar is not None:
            # A given scaler has settled whether holidays are a covariate too.
            columns = 0 if covariates is None else covariates.shape[1]
            flag = len(scaler.covariate_mean) > columns if scaler else bool(self.holidays)
            self.known = Covariates(covariates, self.calendar, flag)
        inputs = self.targets + [name for name in self.channels if name not in self.targets]
        self._order: Any = [self.channels.index(name) for name in inputs]
        if inputs == self.channels:
            self._order = slice(None)

    def replace(self, **changes: Any) -> FlowDataset:
        """A data set like this one but for the given constructor arguments."""
        names = (
            "flow network time observed channels targets covariates holidays history horizon "
            "split options recent_weeks contracted embedding_id"
        )
        kept = {name: getattr(self, name) for name in names.split()}
        return FlowDataset(**{**kept, **self._given, **changes})

    def fitted(self) -> FlowDataset:
        """This data set with its scaler, profile and guard fixed, for use on other flows."""
        return self.replace(**{name: getattr(self, name) for name in self._given})

    @cached_property
    def ids(self) -> list[str]:
        """The edge or sensor id of each column."""
        return [self.network.edge_id[edge] for edge in self.observed.tolist()]

    @property
    def target_channels(self) -> list[int]:
        """The place of each target among the channels of ``flow``."""
        return [self.channels.index(name) for name in self.targets]

    @property
    def step(self) -> pd.Timedelta | None:
        return None if self.calendar is None else self.calendar.step

    @property
    def lookback(self) -> int:
        """How many steps before its history a window reads, where the series has them."""
        return self._cutter.trend - self.history + self.baseline.lookback

    @property
    def train_steps(self) -> int:
        """The number of leading steps that training windows cover."""
        if not self.windows("train"):
            raise InputError(
                f"{len(self.flow)} steps leave no training window of {self.history} + "
                f"{self.horizon} steps; give more data, or change the history, horizon or split"
            )
        return len(self.windows("train")) + self.history + self.horizon - 1

    @cached_property
    def guard(self) -> Guard:
        """What each series can plausibly read, from the training steps; from all without any."""
        steps = self.train_steps if self.windows("train") else None
        return self._given["guard"] or Guard.fit(self.flow[:steps])

    @cached_property
    def wild(self) -> Cells:
        """The places in ``flow`` of the readings that the guard rejects."""
        return self.guard.wild(self.flow, self.calendar)

    @cached_property
    def guarded(self) -> np.ndarray:
        """``flow`` with NaN for its wild readings."""
        return without(self.flow, self.wild)

    @cached_property
    def scaler(self) -> Scaler:
        if self._given["scaler"] is not None:
            return self._given["scaler"]
        mean, std = moments(self.guarded[: self.train_steps])
        known = np.zeros((1, 0))
        if self.known is not None and self.known.size:
            known = self.known.at(np.arange(self.train_steps))
        return Scaler(mean[self._order], std[self._order], *moments(known[:, None]))

    @cached_property
    def profile(self) -> Profile:
        if self._given["profile"] is not None:
            return self._given["profile"]
        training = self.guarded[: self.train_steps], self.calendar
        return Profile.fit(*training).with_habits(*training)

    @cached_property
    def baseline(self) -> Baseline:
        """The source of each window's profile, spread and context."""
        if self.calendar is None or not self.recent_weeks:
            return FixedBaseline(self.guarded, self.calendar, self.profile, self.horizon)
        return RecentBaseline(
            self.guarded,
            self.calendar,
            self.profile,
            weeks=self.recent_weeks,
            horizon=self.horizon,
            reach=3 * self.history,
            train_steps=0 if self._given["profile"] else self.train_steps,
        )

    @cached_property
    def graph(self) -> FlowData:
        """What all windows share."""
        return shared_graph(self.network, self.observed, self.embedding_id, self.contracted)

    @property
    def model_sizes(self) -> dict[str, int]:
        """The arguments that size an ``STDEN`` for this data."""
        attr = self.network.edge_attr
        return {
            "history": self.history,
            "horizon": self.horizon,
            "input_dim": len(self.channels),
            "output_dim": len(self.targets),
            "num_edges": len(self.observed),
            "edge_dim": 0 if attr is None else attr.size(1),
            "covariate_dim": 0 if self.known is None else self.known.size,
            "context_dim": self.baseline.contexts,
        }

    def windows(self, part: str) -> range:
        """The windows of ``"train"``, ``"val"``, ``"test"`` or ``"all"``."""
        return self.parts.windows(part, len(self))

    def subset(self, part: str) -> Subset:
        """One part's windows, for PyG's ``DataLoader``."""
        return Subset(self, self.windows(part))

    def times(self, steps: Any) -> pd.DatetimeIndex:
        """The times of ``steps``, which may lie outside the data."""
        if self.calendar is None:
            raise InputError("the data has no timestamps; give its start and step")
        return self.calendar.times(np.asarray(steps))

    def gather(self, steps: Any, columns: Any = None) -> Tensor:
        """The flows at ``steps``, ``[..., columns, channels]``, with NaN outside the data."""
        return self._take(self.flow, np.asarray(steps), columns)

    def seasonal(self, steps: Any, columns: Any = None) -> Tensor:
        """The seasonal median at ``steps``, laid out as :meth:`gather` does."""
        rows = table_rows(np.asarray(steps), self.calendar)
        return self._take(self.profile.median.numpy(), rows, columns)

    def batch(self, windows: Any, columns: Any = None, *, raw_targets: bool = False) -> StaticBatch:
        """Cuts ``windows``, which may run off either end of the data.

        The series have a row per column. Given ``columns``, the batch holds only those rows and
        no graph. With ``raw_targets``, no part's targets lose their faulty readings.
        """
        windows = np.asarray(windows, dtype=np.int64)
        rows = None if columns is None else np.asarray(columns)
        guarded = (windows < self.parts.val.stop) & (not raw_targets)
        series = self._cutter(windows, rows, guard_targets=guarded)
        return StaticBatch(**(self.graph.to_dict() if columns is None else {}), **series)

    @cached_property
    def _cutter(self) -> WindowCutter:
        return WindowCutter(
            self.flow,
            self.baseline,
            self.known,
            history=self.history,
            horizon=self.horizon,
            trend=trend_steps(self.history, self.calendar, self.recent_weeks),
            channels=self._order,
            targets=len(self.targets),
        )

    def _take(self, table: np.ndarray, rows: np.ndarray, columns: Any) -> Tensor:
        values = take_rows(table, rows, None if columns is None else np.asarray(columns))
        return torch.from_numpy(values[..., self._order])

    def __len__(self) -> int:
        return max(len(self.flow) - self.history - self.horizon + 1, 0)

    def __getitem__(self, window: int) -> FlowData:
        data, batch = copy.copy(self.graph), self.batch([range(len(self))[window]])
        for key, value in batch.items():
            if key in EDGE_SERIES:  # PyG expects a row per edge, observed or not
                value = value.new_full((batch.num_edges, *value.shape[2:]), torch.nan)
                value[batch.edge_observed] = batch[key][0]
            data[key] = value
        return data

    def _check(self) -> None:
        steps, columns, channels = self.flow.shape
        edges = self.observed.unique()
        if len(self.observed) != columns:
            raise InputError(
                f"'flow' must have shape [steps, {len(self.observed)}, channels], a column per "
                f"observed edge (got {list(self.flow.shape)})"
            )
        if len(edges) != columns or edges[0] < 0 or edges[-1] >= self.network.num_edges:
            raise InputError(
                f"'observed' must hold distinct numbers below {self.network.num_edges}"
            )
        if self.time is not None and len(self.time) != steps:
            raise InputError(f"'time' has {len(self.time)} stamps for {steps} steps")
        if self.time is None and (self.covariates is not None or self.holidays):
            raise InputError("covariates and holidays need timestamps; give a start and step")
        if not len(self.channels) == len(set(self.channels)) == channels:
            raise InputError(f"'channels' needs {channels} distinct names (got {self.channels})")
        if len(set(self.targets) & set(self.channels)) != len(self.targets):
            raise InputError(f"'targets' must be among {self.channels} (got {self.targets})")
        if min(self.history, self.horizon) < 1:
            raise InputError("'history' and 'horizon' must be at least 1")
        if self.recent_weeks < 0:
            raise InputError(f"'recent_weeks' must be 0 or more (got {self.recent_weeks})")

    def __repr__(self) -> str:
        steps, columns, _ = self.flow.shape
        label = ", simulated" if self.options.get("simulated") else ""
        return f"FlowDataset({steps} steps, {columns} columns, channels={self.channels}{label})"
