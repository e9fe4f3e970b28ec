"""Carries the counters' forecasts over to the edges that have no counter."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data import FlowDataset, Network
from ..estimation import FlowEstimator
from ..estimation.channel import ChannelModel
from ..estimation.estimator import is_real, step_blocks


class AllEdges:
    """A :class:`FlowEstimator` applied to forecasts. It is linear, so it serves totals too.

    Args:
        estimator: Fitted on the forecaster's data.
        observed: The edge of each column of the forecasts, ``[M]``.
        read: Whether a column had readings, by target channel, ``[M, F]``.
    """

    def __init__(self, estimator: FlowEstimator, observed: Tensor, read: Tensor) -> None:
        self.estimator, self.observed, self.read = estimator, observed, read

    @classmethod
    def fit(cls, dataset: FlowDataset, seed: int = 0) -> AllEdges:
        """Learns from the steps before the test part."""
        test = dataset.windows("test")
        steps = test.start + dataset.history if test else len(dataset.flow)
        read = ~np.isnan(np.fmax.reduce(dataset.flow[:steps]))[:, dataset.target_channels]
        return cls(FlowEstimator.fit(dataset, steps, seed), dataset.observed, torch.tensor(read))

    @property
    def counted(self) -> Tensor:
        """Whether an edge has a counter, ``[E]``."""
        counted = torch.zeros(self.estimator.links.count, dtype=torch.bool)
        counted[self.observed] = self.read.any(1)
        return counted

    @property
    def edges(self) -> Tensor:
        """The edges to show: all, or the sensors of a sensor network."""
        return torch.from_numpy(np.flatnonzero(is_real(self.estimator.links.network)))

    def __call__(
        self, median: Tensor, mean: Tensor, lower: Tensor, upper: Tensor, level: float
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Turns forecasts ``[B, M, H, F]`` in real units into ``[B, E, H, F]``.

        Counted edges keep theirs. An edge that cannot be estimated gets NaN.
        """
        given = torch.stack([median, mean, lower, upper]).permute(4, 0, 2, 1, 3).numpy(force=True)
        batch, horizon = given.shape[3:]
        links, count = self.estimator.links, batch * horizon
        out = np.full((len(given), 4, links.count, count), np.nan, given.dtype)
        for channel, model in enumerate(self.estimator.models.values()):
            read, forecasts = self.read[:, channel].numpy(), out[channel]
            edges, kept = self.observed.numpy()[read], given[channel][:, read]
            forecasts[:, edges] = kept = kept.reshape(4, len(edges), count)
            if model is not None:
                for steps in step_blocks(links, count):
                    forecasts[..., steps] = _spread(model, forecasts[..., steps], level)
                forecasts[:, edges] = kept
        tables = torch.from_numpy(out).to(median).unflatten(3, (batch, horizon))
        median, mean, lower, upper = tables.permute(1, 3, 2, 4, 0)
        return median, mean, lower, upper

    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain values, without the network."""
        return {**vars(self), "estimator": self.estimator.state_dict()}

    @classmethod
    def from_state_dict(cls, state: dict[str, Any], network: Network) -> AllEdges:
        estimator = FlowEstimator.from_state_dict(state["estimator"], network)
        return cls(estimator, state["observed"], state["read"])


def _spread(model: ChannelModel, forecasts: np.ndarray, level: float) -> np.ndarray:
    """Completes ``[4, E, K]``. The errors of estimating and of forecasting count as independent."""
    if not model.signed:  # the forecast of a counter that has died must not empty its neighbours
        collapsed = forecasts[1] < model.floor[:, None] * model.expected(forecasts[1])
        forecasts = np.where(collapsed, np.nan, forecasts)
    median, mean, lower, upper = map(model.complete, forecasts)
    estimate = model.estimate(median)
    below, above = (
        np.hypot(margin, model.spread.size * model.spread.level(abs(end - median)))
        for margin, end in zip(model.margins(median, estimate, level), (lower, upper), strict=True)
    )
    tables = np.stack([estimate, model.estimate(mean), estimate - below, estimate + above])
    return tables if model.signed else tables.clip(0)
