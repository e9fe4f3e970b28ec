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
        steps: The batches in an epoch, if that is not one pass. Each epoch then goes on where the
            last has stopped.
    """

    def __init__(
        self,
        dataset: FlowDataset,
        windows: Sequence[int] | np.ndarray,
        batch_size: int = 32,
        shuffle: bool = False,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
        steps: int | None = None,
    ) -> None:
        if batch_size < 1:
            raise InputError(f"'batch_size' must be at least 1 (got {batch_size})")
        self.dataset, self.windows = dataset, np.asarray(windows, dtype=np.int64)
        self.batch_size, self.shuffle, self.seed = batch_size, shuffle, seed
        self.rank, self.world_size = rank, world_size
        self.steps, self.epoch = steps, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.steps or -(-len(self.windows) // (self.batch_size * self.world_size))

    def __iter__(self) -> Iterator[StaticBatch]:
        size, count = self.batch_size * self.world_size, len(self.windows)
        length = count if self.steps is None else self.steps * size
        turn, skip = divmod(self.epoch * length, max(count, 1))
        passes = [self._pass(turn + n) for n in range((skip + length) // max(count, 1) + 1)]
        order = np.concatenate(passes)[skip : skip + length]
        for start in range(0, len(order), size):
            windows = order[start : start + size][self.rank :: self.world_size]
            batch = self.cut(windows)
            batch.window = torch.from_numpy(windows)
            yield batch

    def _pass(self, turn: int) -> np.ndarray:
        rng = np.random.default_rng([self.seed, turn])
        return rng.permutation(self.windows) if self.shuffle else self.windows

    def cut(self, windows: np.ndarray) -> StaticBatch:
        """Makes the batch for ``windows``."""
        return self.dataset.batch(windows)
