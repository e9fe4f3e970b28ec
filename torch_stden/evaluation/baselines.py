"""Forecasts that need no training. Each returns ``[B, M, H, F]`` in real units."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..data import FlowDataset

LAST_VALUE_REACH = 288  # steps; an older reading says less than the seasonal profile


def baselines(dataset: FlowDataset, windows: np.ndarray) -> dict[str, Tensor]:
    """Every baseline that the data allows. Where one has no reading, the profile stands in."""
    last = windows + dataset.history - 1
    ahead = np.arange(1, dataset.horizon + 1)
    usual = dataset.seasonal(last[:, None] + ahead)
    found = {"last_value": _last_value(dataset, last)[:, None], "seasonal_profile": usual}
    if dataset.step is not None and not pd.Timedelta(days=1) % dataset.step:
        day = pd.Timedelta(days=1) // dataset.step
        # Beyond a day ahead, yesterday has not happened yet: take the latest day that has.
        found["same_time_yesterday"] = dataset.gather(last[:, None] + (ahead - 1) % day + 1 - day)
    return {
        name: torch.where(value.isnan(), usual, value).transpose(1, 2)[..., : len(dataset.targets)]
        for name, value in found.items()
    }


def _last_value(dataset: FlowDataset, last: np.ndarray) -> Tensor:
    values = dataset.gather(last)
    gaps = values.isnan().any(2).any(0).nonzero()[:, 0]
    if len(gaps):
        steps = np.arange(last.min() + 1 - LAST_VALUE_REACH, last.max() + 1)
        past = dataset.gather(steps, gaps).flatten(1).numpy()
        filled = pd.DataFrame(past).ffill(limit=LAST_VALUE_REACH - 1).to_numpy()
        values[:, gaps] = torch.from_numpy(filled[last - steps[0]]).unflatten(1, (len(gaps), -1))
    return values
