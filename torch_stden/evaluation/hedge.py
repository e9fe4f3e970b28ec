"""A safety net for a model that has seen too few days: a mix with forecasts that need none."""

from collections.abc import Iterable

import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data

from ..data import FlowDataset

_FEW_DAYS = pd.Timedelta(days=8)
_LEAST_GAIN = 0.02  # a few hours of validation are noisy, so a tie goes to the model
_MIXES = torch.tensor([[a, b] for a in range(5) for b in range(5 - a)]) / 4


def has_few_days(dataset: FlowDataset) -> bool:
    return dataset.step is not None and dataset.train_steps * dataset.step < _FEW_DAYS


def hedged(forecast: Tensor, batch: Data, mix: Tensor) -> Tensor:
    """``forecast`` with the shares ``mix``, ``[2, F]``, of the profile and the latest reading."""
    horizon, targets = forecast.shape[-2:]
    usual = batch.edge_profile[..., -horizon:, :targets].cpu()
    latest = batch.edge_flow[..., -1:, :targets].cpu()
    return forecast + mix[0] * (usual - forecast) + mix[1] * (latest - forecast).nan_to_num()


def best_mix(forecasts: Iterable[tuple[Tensor, Data]]) -> Tensor:
    """The mix with the least MAE on the batches, in quarters."""
    errors = sum(
        torch.stack(
            [
                (hedged(forecast, batch, mix) - batch.edge_target).abs().nansum((0, 1, 2))
                for mix in _MIXES
            ]
        )
        for forecast, batch in forecasts
    )
    assert isinstance(errors, Tensor)
    errors[0] *= 1 - _LEAST_GAIN
    return _MIXES[errors.argmin(0)].T
