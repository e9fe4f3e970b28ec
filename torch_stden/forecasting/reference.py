"""What a run remembers of its data, and how other data is matched to it."""

import dataclasses
import warnings
from collections.abc import Callable
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from .. import io
from ..data import FlowDataset, Network, Profile, Scaler
from ..errors import InputError
from ..evaluation.baselines import LAST_VALUE_REACH
from .alignment import align

_HEAD_STEPS = 12

Clock = Callable[[np.ndarray], Any]


@dataclasses.dataclass(eq=False)
class Reference:
    """The data that a model was fitted on. Once saved, it starts shortly before validation.

    Args:
        dataset: The series, with its fitted scaler and profile.
        val: The validation windows of ``dataset``.
        head: The first steps of the whole series, by which it is recognised.
        dropped: The number of leading steps that saving has left out.
    """

    dataset: FlowDataset
    val: range
    head: Tensor
    dropped: int = 0

    @classmethod
    def of(cls, dataset: FlowDataset) -> "Reference":
        fitted = dataset.replace(scaler=dataset.scaler, profile=dataset.profile)
        return cls(fitted, dataset.windows("val"), dataset.gather(np.arange(_HEAD_STEPS)))

    def read(self, source: Any, **options: Any) -> FlowDataset:
        """Reads new flows with the run's graph and options; ``options`` take precedence."""
        ours, kept = self.dataset, dict(self.dataset.options)
        if "covariates" in kept and not Path(kept["covariates"]).is_file():
            del kept["covariates"]  # the run has its own copy
        sizes = {"history": ours.history, "horizon": ours.horizon}
        split = ours.split if ours.time is None else None
        settings = {**kept, "unknown": "keep", **options, **sizes, "split": split}
        dataset = io.read_flows(source, ours.network, **settings)
        # The kept start belongs to the training file, and would misdate any other.
        inherited = "start" in kept and "start" not in options and ours.time is not None
        if inherited and dataset.times([0])[0] == ours.times([-self.dropped])[0]:
            with warnings.catch_warnings(action="ignore"):
                head = self.align(dataset).gather(np.arange(_HEAD_STEPS))
            if ((head - self.head).abs() > 1e-4 * self.head.abs()).any():
                raise InputError(
                    "These flows have no timestamps and do not begin like the training data, which "
                    f"started at {kept['start']}. Give the time of their first step with --start."
                )
        return dataset

    def align(self, feed: FlowDataset | None) -> FlowDataset:
        if feed is None or feed is self.dataset:
            return self.dataset
        return align(self.dataset, feed)

    def select(self, feed: FlowDataset | None, part: str) -> tuple[FlowDataset, range]:
        """The aligned data and a part's windows. With times, "test" is all that follows "val"."""
        data = self.align(feed)
        return data, self._windows(data if feed is None or data.time is not None else feed, part)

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

    def _windows(self, feed: FlowDataset, part: str) -> range:
        ours = self.dataset
        count = max(len(feed.flow) - ours.history - ours.horizon + 1, 0)
        gap, val = ours.horizon - 1, self.val
        bounds = {
            "train": (-np.inf, val.start - gap),
            "val": (val.start, val.stop),
            "test": (val.stop + gap, np.inf),
            "all": (-np.inf, np.inf),
        }
        if part not in bounds:
            raise InputError(f"'part' must be one of {list(bounds)} (got {part!r})")
        if feed is not ours and ours.calendar is None and part != "all":
            windows = feed.replace(history=ours.history, horizon=ours.horizon).windows(part)
        else:
            shift = (
                0 if ours.calendar is None else ours.calendar.first_step_from(feed.times([0])[0])
            )
            first = val.start if feed is ours and self.dropped else 0
            windows = range(*(int(np.clip(end - shift, first, count)) for end in bounds[part]))
        if not windows:
            raise InputError(
                f"The data has no whole window of {ours.history} + {ours.horizon} steps in the "
                f"{part} part. Give later or longer flows, or choose another --part."
            )
        return windows

    def state(self) -> tuple[dict[str, Any], dict[str, Any], np.ndarray]:
        """Plain settings, tensors, and the part of the series that evaluation reads."""
        ours = self.dataset
        cut = max(self.val.start - max(ours.lookback, LAST_VALUE_REACH), 0)
        settings = {
            **{
                k: getattr(ours, k)
                for k in ("history", "horizon", "channels", "targets", "options")
            },
            "split": [float(v) if isinstance(v, Real) else str(v) for v in ours.split],
            "holidays": list(ours.holidays),
            "start": None if ours.time is None else ours.time[cut].isoformat(),
            "timezone": None if ours.time is None else _zone(ours.time),
            "step": None if ours.step is None else ours.step.isoformat(),
            "steps": len(ours.flow) - cut,
            "dropped": self.dropped + cut,
            "val": [self.val.start - cut, self.val.stop - cut],
        }
        tensors = {
            name: getattr(ours, name).state_dict() for name in ("network", "scaler", "profile")
        }
        tensors |= {"observed": ours.observed, "head": self.head, "covariates": None}
        if (table := ours.covariates) is not None:
            tensors["covariates"] = {
                "values": torch.tensor(table.to_numpy(np.float32, na_value=np.nan)),
                "columns": [str(name) for name in table.columns],
                "seconds": torch.tensor(table.index.as_unit("s").asi8),
                "timezone": _zone(table.index),
            }
        return settings, tensors, ours.flow[cut:]

    @classmethod
    def from_state(
        cls, settings: dict[str, Any], tensors: dict[str, Any], flow: np.ndarray | None
    ) -> "Reference":
        if flow is None:
            shape = settings["steps"], len(tensors["observed"]), len(settings["channels"])
            flow = np.broadcast_to(np.float32(np.nan), shape)
        time = table = None
        if settings["start"] is not None:
            step = pd.Timedelta(settings["step"])
            time = pd.date_range(settings["start"], periods=len(flow), freq=step)
            time = time.tz_convert(settings["timezone"]) if settings["timezone"] else time
        if (saved := tensors["covariates"]) is not None:
            index = pd.to_datetime(saved["seconds"].numpy(), unit="s", utc=True)
            index = index.tz_convert(saved["timezone"])
            table = pd.DataFrame(saved["values"].numpy(), index, saved["columns"])
        plain = "history", "horizon", "channels", "targets", "options", "split", "holidays"
        dataset = FlowDataset(
            flow,
            Network.from_state_dict(tensors["network"]),
            time=time,
            observed=tensors["observed"].numpy(),
            covariates=table,
            scaler=Scaler.from_state_dict(tensors["scaler"]),
            profile=Profile.from_state_dict(tensors["profile"]),
            **{name: settings[name] for name in plain},
        )
        return cls(dataset, range(*settings["val"]), tensors["head"], settings["dropped"])


def _zone(times: pd.DatetimeIndex) -> str | None:
    return pa.scalar(times[0]).type.tz  # a name that pandas reads back, for any tzinfo class
