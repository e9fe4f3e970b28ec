from collections.abc import Iterator, Sequence

import numpy as np
import torch

from ..data import FlowDataset, StaticBatch
from ..errors import InputError


class WindowLoader:
    """Yields windows of a data set as static batches, with their numbers in ``window``.

    Args:
        dataset: The series.
        windows: The window numbers, such as ``dataset.windows("train")``.
        batch_size: Windows per batch and process.
        shuffle: Whether to draw a new order for each epoch; see :meth:`set_epoch`.
        seed: Fixes the order, together with the epoch.
        rank: This process's number.
        world_size: The number of processes. Each window goes to exactly one, and all take
            the same number of steps, so a process's last batch may be empty.
    """

    def __init__(
        self,
        dataset: FlowDataset,
        windows: Sequence[int],
        batch_size: int = 32,
        shuffle: bool = False,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        if batch_size < 1:
            raise InputError(f"'batch_size' must be at least 1 (got {batch_size})")
        self.dataset, self.windows = dataset, np.asarray(windows, dtype=np.int64)
        self.batch_size, self.shuffle, self.seed = batch_size, shuffle, seed
        self.rank, self.world_size = rank, world_size
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return -(-len(self.windows) // (self.batch_size * self.world_size))

    def __iter__(self) -> Iterator[StaticBatch]:
        order = self.windows
        if self.shuffle:
            order = np.random.default_rng([self.seed, self.epoch]).permutation(order)
        size = self.batch_size * self.world_size
        for start in range(0, len(order), size):
            windows = order[start : start + size][self.rank :: self.world_size]
            batch = self.cut(windows)
            batch.window = torch.from_numpy(windows)
            yield batch

    def cut(self, windows: np.ndarray) -> StaticBatch:
        """Makes the batch for ``windows``."""
        return self.dataset.batch(windows)
