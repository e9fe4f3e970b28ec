import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from ..errors import InputError
from ..series.storage import column_blocks
from .declared import EDGE_SERIES


def moments(series: np.ndarray) -> tuple[Tensor, Tensor]:
    """Mean and standard deviation per channel of ``[steps, columns, channels]``, without NaN."""
    count, total, squares = np.zeros((3, series.shape[2]))
    for block in column_blocks(series):
        values = series[:, block].astype(np.float64)
        count += (~np.isnan(values)).sum((0, 1))
        total += np.nansum(values, (0, 1))
        squares += np.nansum(values**2, (0, 1))
    if not np.isfinite(squares).all():
        raise InputError("the data holds an infinite value; write NaN for a missing one")
    mean = total / count.clip(1)
    std = np.sqrt((squares / count.clip(1) - mean**2).clip(0))
    std[std <= 1e-6 * abs(mean)] = 1  # a constant needs no scale
    return torch.tensor(mean).float(), torch.tensor(std).float()


@dataclass(frozen=True, eq=False)
class Scaler:
    """One z-score per channel and per covariate. Call it on a window or a batch."""

    mean: Tensor
    std: Tensor
    covariate_mean: Tensor
    covariate_std: Tensor

    def __call__(self, data: Data) -> Data:
        data, keys = copy.copy(data), data.keys()
        mean, std = self._like(data.edge_flow)
        for key in filter(keys.__contains__, EDGE_SERIES):
            unit = EDGE_SERIES[key].unit
            if unit == "flow":
                data[key] = self.forward(data[key])
            elif unit == "difference":
                data[key] = data[key] / std
        if "covariate" in keys:
            centred = data.covariate - self.covariate_mean.to(mean, non_blocking=True)
            data.covariate = centred / self.covariate_std.to(mean, non_blocking=True)
        return data

    def forward(self, values: Tensor) -> Tensor:
        """Scales values ``[..., target channels]``."""
        mean, std = (moment[: values.size(-1)] for moment in self._like(values))
        return (values - mean).div_(std)

    def inverse(self, forecast: Tensor) -> Tensor:
        """Returns values ``[..., target channels]`` to real units."""
        mean, std = self._like(forecast)
        channels = forecast.size(-1)
        return forecast * std[:channels] + mean[:channels]

    def uncentred(self) -> Scaler:
        """Leaves zero where it is; a shift would round away the smallest of very unequal flows."""
        return replace(self, mean=torch.zeros_like(self.mean))

    def _like(self, values: Tensor) -> tuple[Tensor, Tensor]:
        device = values.device
        return self.mean.to(device, non_blocking=True), self.std.to(device, non_blocking=True)

    def state_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> Scaler:
        return cls(**state)
