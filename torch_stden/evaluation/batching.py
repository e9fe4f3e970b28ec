"""How much goes into a batch, and how it reaches the device."""

import copy

import torch
from torch import Tensor
from torch_geometric.data import Data

from ..data import FlowDataset
from ..nn import STDEN

_STEP_BYTES = 1e9
_BYTES_PER_EDGE = {False: 8e3, True: 20e3}  # in one training window, by `model.is_published`
_PATCH_WINDOWS = 8
_INFERENCE_ROWS = 2**13  # larger batches fall out of the cache and get slower


def training_batch(
    model: STDEN, dataset: FlowDataset, most: int, patch_edges: int | None
) -> tuple[int, int | None]:
    """The batch size, at most ``most``, and the patch size with which a step fits in memory."""
    room = int(_STEP_BYTES / _BYTES_PER_EDGE[model.is_published])
    edges = dataset.network.num_edges
    if patch_edges is None and edges > room:
        patch_edges = room // (2 * _PATCH_WINDOWS)
    if patch_edges is not None:
        edges = min(edges, 2 * patch_edges)  # a halo is about as large as its patch
    return max(min(most, room // max(edges, 1)), 1), patch_edges


def inference_batch(dataset: FlowDataset) -> int:
    return max(_INFERENCE_ROWS // len(dataset.observed), 1)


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
