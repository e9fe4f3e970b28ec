import copy
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.utils.data import Dataset, Subset

from ..errors import InputError
from ..features.context import TREND_HISTORIES, seasonal_lags
from ..features.guard import Cells, Guard, without
from ..features.profile import Profile, folds, table_rows
from ..features.scaler import Scaler, moments
from ..ops.missing import nanmean
from ..series.calendar import Calendar
from ..series.covariates import Covariates
from ..series.holidays import as_entries
from ..series.split import split_windows
from ..series.storage import as_series, take_rows
from .flow_data import FlowData, StaticBatch
from .network import Network


class FlowDataset(Dataset):
    """Sliding windows over one series of flows, in real units.

    Window ``w`` reads the steps ``w`` to ``w + history - 1`` and predicts the next ``horizon``.
    The series is stored once; a window is cut when it is asked for. In a window, the target
    channels come first. Unless a profile is given, training windows get one that has not seen
    their own day.

    Args:
        flow: ``[steps, columns]`` or ``[steps, columns, channels]``; NaN is missing. A float32
            array or memory map is not copied.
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
            and test start. The rest is the test part, which may be empty.
        options: The ``read_flows`` options that produced the data; a saved run keeps them.
        scaler: A scaler to use in place of one fitted on the training steps.
        profile: A profile to use in place of one fitted on the training steps.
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
        split: Sequence[Any] = (0.7, 0.1),
        options: dict[str, Any] | None = None,
        scaler: Scaler | None = None,
        profile: Profile | None = None,
        guard: Guard | None = None,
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
        self.history, self.horizon, self.split = int(history), int(horizon), tuple(split)
        self.options = dict(options or {})
        self._given: dict[str, Any] = {"scaler": scaler, "profile": profile, "guard": guard}
        self._check()
        if (self.observed.diff() < 0).any():  # columns follow the order of the edges
            self.observed, order = self.observed.sort()
            self.flow = self.flow[:, order.numpy()]
        self.calendar = None if self.time is None else Calendar(self.time, self.holidays)
        self._known = None if self.calendar is None else Covariates(covariates, self.calendar)
        self._parts = split_windows(len(self.flow), history, horizon, self.split, self.calendar)
        self._lags = seasonal_lags(self.calendar, self.horizon)
        inputs = self.targets + [name for name in self.channels if name not in self.targets]
        self._order: Any = [self.channels.index(name) for name in inputs]
        if inputs == self.channels:
            self._order = slice(None)

    def replace(self, **changes: Any) -> "FlowDataset":
        """A data set like this one but for the given constructor arguments."""
        names = "flow network time observed channels targets covariates holidays history horizon"
        kept = {name: getattr(self, name) for name in (*names.split(), "split", "options")}
        return FlowDataset(**{**kept, **self._given, **changes})

    @cached_property
    def ids(self) -> list[str]:
        """The edge or sensor id of each column."""
        return [self.network.edge_id[edge] for edge in self.observed.tolist()]

    @property
    def step(self) -> pd.Timedelta | None:
        return None if self.calendar is None else self.calendar.step

    @property
    def lookback(self) -> int:
        """How many steps before its history a window reads, where the series has them."""
        return max([(TREND_HISTORIES - 1) * self.history, *self._lags])

    @property
    def train_steps(self) -> int:
        """The number of leading steps that training windows cover."""
        if not self._parts["train"]:
            raise InputError(
                f"{len(self.flow)} steps leave no training window of {self.history} + "
                f"{self.horizon} steps; give more data, or change the history, horizon or split"
            )
        return len(self._parts["train"]) + self.history + self.horizon - 1

    @cached_property
    def guard(self) -> Guard:
        """What each series can plausibly read, from the training steps; from all without any."""
        steps = self.train_steps if self._parts["train"] else None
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
        mean, std = moments(self.flow[: self.train_steps])
        known = np.zeros((1, 0))
        if self._known is not None and self._known.size:
            known = self._known.at(np.arange(self.train_steps))
        return Scaler(mean[self._order], std[self._order], *moments(known[:, None]))

    @cached_property
    def profile(self) -> Profile:
        return self._given["profile"] or Profile.fit(self.flow[: self.train_steps], self.calendar)

    @cached_property
    def graph(self) -> FlowData:
        """What all windows share."""
        network = self.network
        graph = FlowData(edge_index=network.edge_index, num_nodes=network.num_nodes)
        graph.edge_weight = network.edge_weight
        graph.edge_embedding_id = torch.zeros(network.num_edges, dtype=torch.long)
        graph.edge_embedding_id[self.observed] = torch.arange(len(self.observed))
        if len(self.observed) < network.num_edges:
            graph.edge_observed = torch.zeros(network.num_edges, dtype=torch.bool)
            graph.edge_observed[self.observed] = True
        if network.edge_attr is not None:
            mean, std = moments(network.edge_attr[None, self.observed].numpy())
            graph.edge_attr = ((network.edge_attr - mean) / std).nan_to_num()
        return graph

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
            "covariate_dim": 0 if self._known is None else self._known.size,
            "context_dim": len(self._lags[:2]),
        }

    def windows(self, part: str) -> range:
        """The windows of ``"train"``, ``"val"`` or ``"test"``."""
        if part not in self._parts:
            raise InputError(f"'part' must be one of {list(self._parts)} (got {part!r})")
        return self._parts[part]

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

    def batch(self, windows: Any, columns: Any = None) -> StaticBatch:
        """Cuts ``windows``, which may run off either end of the data.

        The series have a row per column. Given ``columns``, the batch holds only those rows and
        no graph.
        """
        history, first = self.history, np.asarray(windows, dtype=np.int64)[:, None]
        steps = first + np.arange(-(TREND_HISTORIES - 1) * history, history + self.horizon)
        flow, usual = self.gather(steps, columns), self._usual(steps, 0, first, columns)
        trend = nanmean(flow[:, : -self.horizon] - usual[:, : -self.horizon], 1)
        own = slice(-history - self.horizon, None)
        steps, flow = steps[:, own], flow[:, own].transpose(1, 2)
        series = {
            "edge_flow": flow[:, :, :history],
            "edge_target": flow[:, :, history:, : len(self.targets)],
            "edge_profile": usual[:, own].transpose(1, 2),
            "edge_trend": trend.unsqueeze(2),
        }
        if self.calendar is not None:
            series["edge_context"] = self._context(steps, first, columns).movedim(3, 1)
            series["timestamp"] = torch.from_numpy(self.calendar.seconds(steps[:, history - 1]))
        if self._known is not None and self._known.size:
            series["covariate"] = torch.from_numpy(self._known.at(steps))
        return StaticBatch(**(self.graph.to_dict() if columns is None else {}), **series)

    def _context(self, steps: np.ndarray, first: np.ndarray, columns: Any) -> Tensor:
        """The deviations a day and a week before, ``[windows, 2, steps, columns, channels]``."""

        def deviation(steps: np.ndarray, lag: Any, first: np.ndarray) -> Tensor:
            return self.gather(steps - lag, columns).sub_(self._usual(steps, lag, first, columns))

        context = deviation(steps[:, None], np.array(self._lags[:2])[:, None], first[:, None])
        week = context[:, 1].numpy()
        gaps = np.isnan(week.sum((2, 3))) & (steps >= self._lags[2])
        if gaps.any():
            rows = week[gaps]
            older = deviation(steps[gaps], self._lags[2], first[gaps.nonzero()[0], 0])
            missing = np.flatnonzero(np.isnan(rows))
            rows.put(missing, older.numpy().take(missing))
            week[gaps] = rows
        return context

    def _usual(self, steps: np.ndarray, lag: Any, first: np.ndarray, columns: Any) -> Tensor:
        """The profile ``lag`` before ``steps``, for the windows that start at ``first``."""
        rows, table = table_rows(steps - lag, self.calendar), self.profile.smooth.numpy()
        training = (first >= 0) & (first < len(self._parts["train"]))
        if self.calendar is None or self._given["profile"] is not None or not training.any():
            return self._take(table, rows, columns)
        # The history takes the first target's table, and a lag its step's: others have seen those.
        fold = folds(np.maximum(steps, first + self.history), self.calendar)
        usual = self._take(self._cross_fitted, fold * len(table) + rows, columns)
        later = ~training.reshape(-1)
        if later.any():
            usual[torch.from_numpy(later)] = self._take(table, rows[later], columns)
        return usual

    @cached_property
    def _cross_fitted(self) -> np.ndarray:
        return self.profile.cross_fit(self.flow[: self.train_steps], cast(Calendar, self.calendar))

    def _take(self, table: np.ndarray, rows: np.ndarray, columns: Any) -> Tensor:
        values = take_rows(table, rows, None if columns is None else np.asarray(columns))
        return torch.from_numpy(values[..., self._order])

    def __len__(self) -> int:
        return self._parts["test"].stop

    def __getitem__(self, window: int) -> FlowData:
        data = copy.copy(self.graph)
        for key, value in self.batch([range(len(self))[window]]).items():
            if key in data:
                continue
            if key.startswith("edge_"):  # PyG expects a row per edge, observed or not
                rows = value.new_full((self.network.num_edges, *value.shape[2:]), torch.nan)
                value = rows.index_copy_(0, self.observed, value[0])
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

    def __repr__(self) -> str:
        steps, columns, _ = self.flow.shape
        label = ", simulated" if self.options.get("simulated") else ""
        return f"FlowDataset({steps} steps, {columns} columns, channels={self.channels}{label})"
