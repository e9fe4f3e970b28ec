"""What a run remembers of its data: the series, and which periods it was trained on."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from ..data import FlowDataset
from ..errors import InputError, option
from ..series.split import Split
from .alignment import align

HEAD_STEPS = 12

Clock = Callable[[np.ndarray], Any]


@dataclasses.dataclass(eq=False)
class TrainingData:
    """The data that a model was fitted on. Once saved, it starts some weeks before validation.

    Args:
        dataset: The series, with its fitted scaler, profile and guard.
        val: The validation windows of ``dataset``.
        head: The first steps of the whole series, by which it is recognised.
        dropped: The number of leading steps that saving has left out.
    """

    dataset: FlowDataset
    val: range
    head: Tensor
    dropped: int = 0

    @classmethod
    def of(cls, dataset: FlowDataset) -> TrainingData:
        return cls(dataset.fitted(), dataset.windows("val"), dataset.gather(np.arange(HEAD_STEPS)))

    def align(self, feed: FlowDataset | None, new_counters: bool = False) -> FlowDataset:
        """Matches ``feed`` to the training data; ``new_counters`` on its network become columns."""
        if feed is None or feed is self.dataset:
            return self.dataset
        return align(self.dataset, feed, new_counters)

    def default_part(self, feed: FlowDataset | None = None) -> str:
        """The test part, unless ``feed`` is the training data and has none."""
        ours = self.dataset
        is_ours = feed is None or feed.flow is ours.flow
        return "val" if is_ours and self.val.stop + ours.horizon > len(ours) else "test"

    def clock(self, feed: FlowDataset | None) -> Clock:
        """What tables show for the steps of ``feed``: times, or else step numbers."""
        shown = self.dataset if feed is None else feed
        if shown.time is not None:
            return shown.times
        return lambda steps: steps + (self.dropped if shown is self.dataset else 0)

    def windows(self, feed: FlowDataset | None, aligned: FlowDataset, part: str) -> range:
        """A part's windows. With times, "test" is all that follows "val"."""
        ours, split = self.dataset, Split(self.val, self.dataset.horizon)
        if aligned is ours:
            windows = split.windows(part, len(ours))
            if self.dropped:  # what was kept of the training part serves as history only
                windows = range(max(windows.start, self.val.start), windows.stop)
        elif ours.calendar is None:
            assert feed is not None
            windows = feed.replace(history=ours.history, horizon=ours.horizon).windows(part)
        else:
            shift = ours.calendar.first_step_from(aligned.times([0])[0])
            windows = split.windows(part, len(aligned), shift)
        if not windows:
            raise InputError(
                f"The data has no whole window of {ours.history} + {ours.horizon} steps in the "
                f"{part} part. Give later or longer flows, or choose another {option('part')}."
            )
        return windows
