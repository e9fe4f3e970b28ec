"""How much goes into a batch, and how it reaches the device."""

import copy

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from ..data import FlowDataset

_INFERENCE_VALUES = 2**17  # larger batches fall out of the cache and get slower


def spread_out(windows: range, most: int) -> np.ndarray:
    """At most ``most`` windows, in order. An even stride could miss whole times of day."""
    if len(windows) <= most:
        return np.asarray(windows)
    golden = np.arange(most) * (5**0.5 - 1) / 2 % 1
    return windows.start + ((np.arange(most) + golden) * len(windows) / most).astype(np.int64)


def inference_batch(dataset: FlowDataset) -> int:
    values = len(dataset.observed) * (dataset.history + dataset.horizon)
    return max(_INFERENCE_VALUES // values, 1)


class DeviceMover:
    """Moves batches to a device, and the graph that they share only once.

    The model keeps its sparse operators for as long as it is given the same graph tensors.
    """

    def __init__(self) -> None:
        self._moved: dict[str, tuple[Tensor, torch.device, Tensor]] = {}

    def __call__(self, batch: Data, device: torch.device) -> Data:
        if device.type == "cpu":
            return batch
        batch = copy.copy(batch)
        for key, value in batch.items():
            if isinstance(value, Tensor) and value.device != device:
                last = self._moved.get(key)
                if last is None or last[0] is not value or last[1] != device:
                    last = self._moved[key] = value, device, value.to(device, non_blocking=True)
                batch[key] = last[2]
        return batch
