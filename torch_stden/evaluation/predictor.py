from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from ..data import FlowDataset, Scaler, StaticBatch
from ..loader import WindowLoader
from ..nn import STDEN
from ..nn.models.results import QUANTILES
from ..series.storage import column_blocks
from .batching import DeviceMover, inference_batch

TAIL = QUANTILES[0]  # the share of targets on each side of the interval
_CALIBRATION_WINDOWS = 2**13
_CALIBRATION_VALUES = 2**23

Transform = Callable[[Data], Data]


class Prediction(NamedTuple):
    """A batch of forecasts in real units: ``[B, M, H, F]``, and ``[B, N, H, Z]`` potentials."""

    mean: Tensor
    lower: Tensor
    upper: Tensor
    potential: Tensor


def lowest_values(dataset: FlowDataset) -> Tensor:
    """Per target: 0 if no value before the test part is negative, and -inf for a signed flow."""
    seen = dataset.flow[: dataset.windows("val").stop + dataset.history + dataset.horizon - 1]
    signed = np.any([(seen[:, block] < 0).any((0, 1)) for block in column_blocks(seen)], 0)
    targets = [dataset.channels.index(name) for name in dataset.targets]
    return torch.where(torch.from_numpy(signed[targets]), -torch.inf, 0.0)


@dataclass(eq=False)
class Predictor:
    """Runs a model on batches in real units: scaling, clipping and calibrated intervals.

    Args:
        model: Works in scaled units.
        scaler: Converts to and from them.
        floor: The least possible value of each target, ``[F]``.
        stretch: Factors on the widths below and above the forecast, ``[2, 1, 1, H, F]``.
    """

    model: STDEN
    scaler: Scaler
    floor: Tensor
    stretch: Tensor = field(default_factory=lambda: torch.ones(()))
    move: DeviceMover = field(default_factory=DeviceMover)

    @torch.no_grad()
    def __call__(self, batch: Data) -> Prediction:
        """Forecasts a batch, on the model's device."""
        device = next(self.model.parameters()).device
        result = self.model.forecast(self.scaler(self.move(batch, device)))
        mean = self.scaler.inverse(result.mean.float())
        floor, stretch, scale = (
            value.to(mean, non_blocking=True)
            for value in (self.floor, self.stretch, self.scaler.std[: len(self.floor)])
        )
        if result.quantiles is None:
            width = scale.expand(2, *mean.shape)
        else:
            width = (result.quantiles.float() - result.mean).abs_().clamp_(min=1e-3).mul_(scale)
        below, above = width * stretch
        mean = mean.maximum(floor)
        return Prediction(mean, (mean - below).maximum(floor), mean + above, result.potential)

    def run(
        self,
        dataset: FlowDataset,
        windows: Sequence[int],
        batch_size: int | None = None,
        transform: Transform | None = None,
    ) -> Iterator[tuple[StaticBatch, Prediction]]:
        """Yields each batch and its forecasts, on the CPU. ``transform`` edits a copy of it."""
        self.model.eval()
        for batch in WindowLoader(dataset, windows, batch_size or inference_batch(dataset)):
            given = batch
            if transform is not None:  # the graph is not copied, so its operators are built once
                given = transform(batch.clone(*(set(batch.keys()) - set(dataset.graph.keys()))))
            yield batch, Prediction(*(value.cpu() for value in self(given)))

    def calibrate(self, dataset: FlowDataset) -> None:
        """Stretches the intervals until ``TAIL`` of the validation targets lie on each side."""
        windows = dataset.windows("val")
        windows = windows[:: -(-len(windows) // _CALIBRATION_WINDOWS)]
        size = len(windows) * len(dataset.observed) * dataset.horizon * len(dataset.targets)
        rng = np.random.default_rng(0)
        unclipped = Predictor(self.model, self.scaler, self.floor - torch.inf, move=self.move)
        scores = []
        for batch, (mean, lower, upper, _) in unclipped.run(dataset, windows):
            error = batch.edge_target - mean.maximum(self.floor)
            score = torch.stack([error / (lower - mean), error / (upper - mean)]).flatten(1, 2)
            # A random share of the rows keeps the memory bounded on any network.
            scores.append(score.numpy()[:, rng.random(score.size(1)) < _CALIBRATION_VALUES / size])
        stretch = torch.from_numpy(np.concatenate(scores, 1)).nanquantile(
            1 - TAIL, dim=1, interpolation="higher"
        )
        self.stretch = stretch.nan_to_num(1, 1, 1).clamp(min=0)[:, None, None]
