"""Brings the contents of an older run to the current format."""

import re
from typing import Any

import torch

from ..evaluation.calibration import Calibration
from ..features.guard import Guard
from ..io.tables.names import key
from .run_folder import SavedRun

_AVERAGED_IN_1 = "speed|velocity|occ(upancy|$)|density|time|duration|temp|avg|mean|average|kmh|mph"


def migrated(run: SavedRun) -> SavedRun:
    return _from_version_1(run) if run.settings["format_version"] == 1 else run


def _from_version_1(run: SavedRun) -> SavedRun:
    """Such a model has one scale for all series, reads the training profile, and has no guard."""
    training, tensors = dict(run.settings["training"]), dict(run.tensors)
    data = run.settings["data"] | {"recent_weeks": 0, "contracted": False}
    data["options"] = _reading_defaults_of_1(data["options"], data["channels"]) | data["options"]
    if (model := training["model"]) is not None and model["preset"] == "default":
        training["model"] = model | {"adaptive": False}
    columns, channels = len(tensors["observed"]), data["channels"]
    inputs = data["targets"] + [name for name in channels if name not in data["targets"]]
    std = tensors["scaler"]["std"][torch.tensor([inputs.index(name) for name in channels])]
    tensors["profile"] = tensors["profile"] | {"scale": std.repeat(columns, 1)}
    tensors["guard"] = Guard.open(columns, len(channels)).state_dict()
    stretch = tensors.pop("stretch")[:, 0, 0]
    tensors["calibration"] = Calibration.normal(stretch, columns).state_dict()
    tensors["all_edges"] = tensors["mix"] = None
    return run._replace(
        settings=run.settings | {"training": training, "data": data}, tensors=tensors
    )


def _reading_defaults_of_1(options: dict[str, Any], channels: list[str]) -> dict[str, Any]:
    """A feed must be read as the training data was, even where the defaults have changed since."""
    defaults: dict[str, Any] = {"stamp": "start"}
    if "aggregate" not in options:
        defaults["absent"] = "missing"
    if "resample" in options and "mean" not in str(options.get("aggregate")):
        defaults["resample_by"] = [
            f"{name}={'mean' if re.search(_AVERAGED_IN_1, key(name)) else 'sum'}"
            for name in channels
        ]
    return defaults
