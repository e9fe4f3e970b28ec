"""Runs a model on windows in real units: scaling, clipping and calibrated intervals."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.data import Data
from tqdm import tqdm

from ..data import FlowDataset, Scaler, StaticBatch
from ..errors import InputError
from ..features.declared import EDGE_SERIES
from ..loader import WindowLoader
from ..nn import STDEN, Decoding
from ..series.calendar import DAY
from ..series.storage import column_blocks
from .batching import DeviceMover, inference_batch, spread_out
from .calibration import DEFAULT_LEVEL, Calibration, Outlook, Sample
from .drift import flow_if_restored, unfinished_change
from .hedge import best_share, confidence, has_few_days, hedged

_CALIBRATION_VALUES = 2**20
_FEW_SERIES = 10

Transform = Callable[[Data], Data]


class Prediction(NamedTuple):
    """A batch of forecasts in real units, each ``[B, M, H, F]``."""

    median: Tensor
    mean: Tensor
    lower: Tensor
    upper: Tensor


def decode(model: Module, batch: Data) -> Decoding:
    """The flows of any model, which never sees the targets, and their widths if it has any."""
    inputs = batch.__class__(**{k: v for k, v in batch.items() if _is_input(k)})
    result = model.decode(inputs) if isinstance(model, STDEN) else model(inputs)
    result = result if isinstance(result, Decoding) else Decoding(result)
    expected = batch.edge_target.shape if "edge_target" in batch else result.flow.shape
    if getattr(result.flow, "shape", None) != expected:
        raise InputError(
            f"The model must return the shape {list(expected)}: windows, observed edges, horizon "
            f"and targets (got {getattr(result.flow, 'shape', type(result.flow))})."
        )
    return result


def is_adaptive(model: Module) -> bool:
    """Whether ``model`` measures each series in its own scale, as the default model does."""
    return getattr(model, "adaptive", False)


def lowest_values(dataset: FlowDataset) -> Tensor:
    """Per target: 0 if no value before the test part is negative, and -inf for a signed flow."""
    seen = dataset.guarded[: dataset.windows("val").stop + dataset.history + dataset.horizon - 1]
    signed = np.any([(seen[:, block] < 0).any((0, 1)) for block in column_blocks(seen)], 0)
    return torch.where(torch.from_numpy(signed[dataset.target_channels]), -torch.inf, 0.0)


@dataclass(eq=False)
class Predictor:
    """Forecasts the batches of a data set.

    Args:
        model: Works in scaled units.
        scaler: Converts to and from them.
        floor: The least possible value of each target, ``[F]``.
        step_seconds: The length of a step, if the data has timestamps.
        calibration: Set by :meth:`calibrate`; until then, there is only :meth:`outlook`.
        mix: The share of an adaptive model that has seen few days; see :func:`hedged`.
    """

    model: Module
    scaler: Scaler
    floor: Tensor
    step_seconds: int = 0
    calibration: Any = None
    mix: Tensor | None = None
    move: DeviceMover = field(default_factory=DeviceMover)

    @classmethod
    def of(cls, model: Module, dataset: FlowDataset, floor: Tensor, **fitted: Any) -> Predictor:
        step = 0 if dataset.calendar is None else dataset.calendar.step_seconds
        # An adaptive model's forecast is the same in any units.
        scaler = dataset.scaler.uncentred() if is_adaptive(model) else dataset.scaler
        return cls(model, scaler, floor, step, **fitted)

    def __call__(
        self, batch: Data, level: float = DEFAULT_LEVEL, periods: Tensor | None = None
    ) -> Prediction:
        """Forecasts each step or, given ``periods`` ``[B, P, H]``, the sums of the marked steps."""
        outlook, unknown = self.outlook(batch), without_history(batch)
        if periods is None:
            median, mean = outlook.median, self.calibration.mean(outlook, self.floor)
            below, above = self.calibration.widths(outlook, level)
        else:
            median, mean, below, above = self.calibration.totals(
                outlook, self.floor, periods, level
            )
            unknown = periods.unsqueeze(1) @ unknown.float() > 0
        lower, upper = (median - below).maximum(self.floor), median + above
        if is_adaptive(self.model):
            restored = flow_if_restored(batch)
            upper = upper.fmax(restored if periods is None else periods.unsqueeze(1) @ restored)
        if unknown.any():
            # Such a series may be like any of the others, or beyond them if they are few.
            least, most = lower.amin(1, keepdim=True), upper.amax(1, keepdim=True)
            margin = (most - least) * _FEW_SERIES / lower.size(1)
            lower = lower.where(~unknown, (least - margin).maximum(self.floor))
            upper = upper.where(~unknown, most + margin)
        return Prediction(median, mean, lower, upper)

    def scaled(self, batch: Data) -> Data:
        """The batch as the model takes it, on its device."""
        return self.scaler(self.move(batch, next(self.model.parameters()).device))

    @torch.no_grad()
    def outlook(self, batch: Data) -> Outlook:
        """The model's forecast before calibration, on the CPU."""
        flow, widths = decode(self.model, self.scaled(batch))
        median = self.scaler.inverse(flow.float()).cpu().maximum(self.floor)
        if self.mix is not None:
            median = hedged(median, batch, self.mix).maximum(self.floor)
        horizon, targets = median.shape[-2:]
        usual, spread = (
            batch[key][..., -horizon:, :targets].cpu() for key in ("edge_profile", "edge_spread")
        )
        std = self.scaler.std[:targets]
        scale = batch.edge_scale[..., :1, :targets].cpu()
        scale = scale.where(scale == scale, std)
        if widths is None:  # past days tell how much a series varies at that time
            below = above = spread.fmax(scale / 2)
        elif is_adaptive(self.model):
            # A series that repeats last week exactly, as imputed ones do, still needs some room.
            below, above = (widths.float().cpu() * std).maximum(scale / 30)
            change = unfinished_change(batch, usual)
            below, above = below + (-change).relu(), above + change.relu()
        else:
            below, above = (widths.float().cpu() * std).maximum(std / 1000)
        hour = torch.zeros(len(median), horizon, dtype=torch.long)
        if "timestamp" in batch:
            seconds = batch.timestamp.cpu()[:, None] + self.step_seconds * torch.arange(
                1, horizon + 1
            )
            hour = seconds // 3600 % 24
        return Outlook(median, below, above, (usual - median).clamp(-below, above), hour)

    def batches(
        self,
        dataset: FlowDataset,
        windows: Sequence[int] | np.ndarray,
        batch_size: int | None = None,
    ) -> Iterator[StaticBatch]:
        """Yields the windows with their targets as given, faulty or not."""
        self.model.eval()
        loader = _RawTargetLoader(dataset, windows, batch_size or inference_batch(dataset))
        yield from tqdm(loader, "Forecasting", leave=False, disable=None, delay=2)

    def run(
        self,
        dataset: FlowDataset,
        windows: Sequence[int],
        batch_size: int | None = None,
        transform: Transform | None = None,
    ) -> Iterator[tuple[StaticBatch, Prediction]]:
        """Yields each batch and its forecasts. ``transform`` edits a copy of it."""
        for batch in self.batches(dataset, windows, batch_size):
            given = batch
            if transform is not None:  # the graph is not copied, so its operators are built once
                given = transform(batch.clone(*(set(batch.keys()) - set(dataset.graph.keys()))))
            yield batch, self(given)

    def calibrate(self, val: FlowDataset, train: FlowDataset) -> None:
        """Fits the calibration on those parts of two views of one series."""
        self.model.eval()
        if is_adaptive(self.model) and has_few_days(train):
            forecasts = ((self.outlook(batch).median, batch) for batch in _sampled(val, "val"))
            self.mix = best_share(forecasts) * confidence(train)
        samples = self._sample(val, "val"), self._sample(train, "train")
        span = val.windows("val").stop
        days = span * self.step_seconds / DAY
        self.calibration = Calibration.fit(*samples, self.floor, span, days)

    def _sample(self, dataset: FlowDataset, part: str) -> Sample:
        # A counter that comes to life after training would widen the intervals of all others.
        was_idle, found = dataset.guard.high[:, None, dataset.target_channels].isnan(), []
        for batch in _sampled(dataset, part):
            unknown = without_history(batch) | (was_idle & ~was_idle.all(0))
            found.append((*self.outlook(batch), batch.edge_target.masked_fill(unknown, torch.nan)))
        *outlook, target = map(torch.cat, zip(*found, strict=True))
        return Outlook(*outlook), target


def without_history(batch: Data) -> Tensor:
    """Marks the targets of which nothing is known from earlier days, ``[B, M, H, F]``."""
    horizon, targets = batch.edge_target.shape[-2:]
    return batch.edge_spread[..., -horizon:, :targets].isnan().cpu()


class _RawTargetLoader(WindowLoader):
    def cut(self, windows: np.ndarray) -> StaticBatch:
        return self.dataset.batch(windows, raw_targets=True)


def _sampled(dataset: FlowDataset, part: str) -> WindowLoader:
    size = len(dataset.observed) * dataset.horizon * len(dataset.targets)
    windows = spread_out(dataset.windows(part), max(_CALIBRATION_VALUES // size, 4))
    return WindowLoader(dataset, windows, inference_batch(dataset))


def _is_input(key: str) -> bool:
    return key not in EDGE_SERIES or EDGE_SERIES[key].is_input
