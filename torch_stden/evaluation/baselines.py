"""Forecasts that need no training. Each returns ``[B, M, H, F]`` in real units."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..data import FlowDataset
from ..ops.missing import nanmean

LAST_VALUE_REACH = 288  # steps; an older reading says less than the seasonal profile
_WEEKS = 4


def baselines(dataset: FlowDataset, windows: np.ndarray) -> dict[str, Tensor]:
    """Every baseline that the data allows. Where one has no reading, the profile stands in."""
    last = windows + dataset.history - 1
    steps = last[:, None] + np.arange(1, dataset.horizon + 1)
    usual = dataset.seasonal(steps)
    found = {"last_value": _last_value(dataset, last)[:, None], "seasonal_profile": usual}
    for name, days, count in (("same_time_yesterday", 1, 1), ("same_weekday_mean", 7, _WEEKS)):
        if dataset.step is not None and not pd.Timedelta(days=days) % dataset.step:
            period = pd.Timedelta(days=days) // dataset.step
            # Beyond a period ahead, the last one has not happened yet: take the latest that has.
            back = np.arange(dataset.horizon) // period + np.arange(1, count + 1)[:, None, None]
            found[name] = nanmean(dataset.gather(steps - back * period), 0)
    return {
        name: torch.where(value.isnan(), usual, value).transpose(1, 2)[..., : len(dataset.targets)]
        for name, value in found.items()
    }


def baseline_reach(dataset: FlowDataset) -> int:
    """How many steps before a window the baselines read."""
    weeks = 0 if dataset.step is None else pd.Timedelta(weeks=_WEEKS) // dataset.step
    return max(LAST_VALUE_REACH, weeks)


def _last_value(dataset: FlowDataset, last: np.ndarray) -> Tensor:
    values = dataset.gather(last)
    gaps = values.isnan().any(2).any(0).nonzero()[:, 0]
    if len(gaps):
        steps = np.arange(last.min() + 1 - LAST_VALUE_REACH, last.max() + 1)
        past = dataset.gather(steps, gaps).flatten(1).numpy()
        filled = pd.DataFrame(past).ffill(limit=LAST_VALUE_REACH - 1).to_numpy()
        values[:, gaps] = torch.from_numpy(filled[last - steps[0]]).unflatten(1, (len(gaps), -1))
    return values
