"""A run's data as plain settings, tensors and a series, and back."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from ..data import FlowDataset, Network, Profile, Scaler
from ..evaluation.baselines import baseline_reach
from ..features.guard import Guard
from .training_data import TrainingData

_PLAIN = "history", "horizon", "channels", "targets", "options", "recent_weeks", "contracted"


def data_state(run: TrainingData) -> tuple[dict[str, Any], dict[str, Any], np.ndarray]:
    """Plain settings, tensors, and the part of the series that evaluation reads."""
    ours = run.dataset
    cut = max(run.val.start - max(ours.lookback, baseline_reach(ours)), 0)
    settings = {
        **{name: getattr(ours, name) for name in _PLAIN},
        "split": ours.split and [float(v) if isinstance(v, Real) else str(v) for v in ours.split],
        "holidays": list(ours.holidays),
        "start": None if ours.time is None else ours.time[cut].isoformat(),
        "timezone": None if ours.time is None else _zone(ours.time),
        "step": None if ours.step is None else ours.step.isoformat(),
        "steps": len(ours.flow) - cut,
        "dropped": run.dropped + cut,
        "val": [run.val.start - cut, run.val.stop - cut],
    }
    tensors = {
        name: getattr(ours, name).state_dict() for name in ("network", "scaler", "profile", "guard")
    }
    tensors |= {"observed": ours.observed, "head": run.head, "covariates": None}
    if (table := ours.covariates) is not None:
        tensors["covariates"] = {
            "values": torch.tensor(table.to_numpy(np.float32, na_value=np.nan)),
            "columns": [str(name) for name in table.columns],
            "seconds": torch.tensor(table.index.as_unit("s").asi8),
            "timezone": _zone(table.index),
        }
    return settings, tensors, ours.flow[cut:]


def restore_data(
    settings: dict[str, Any], tensors: dict[str, Any], flow: np.ndarray | None
) -> TrainingData:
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
    dataset = FlowDataset(
        flow,
        Network.from_state_dict(tensors["network"]),
        time=time,
        observed=tensors["observed"].numpy(),
        covariates=table,
        scaler=Scaler.from_state_dict(tensors["scaler"]),
        profile=Profile.from_state_dict(tensors["profile"]),
        guard=Guard(**tensors["guard"]),
        **{name: settings[name] for name in (*_PLAIN, "split", "holidays")},
    )
    return TrainingData(dataset, range(*settings["val"]), tensors["head"], settings["dropped"])


def _zone(times: pd.DatetimeIndex) -> str | None:
    return pa.scalar(times[0]).type.tz  # a name that pandas reads back, for any tzinfo class
