"""Settings and flows as the command line gives them."""

import dataclasses
from pathlib import Path
from typing import Any

import yaml

from .. import io
from ..data import FlowDataset
from ..errors import InputError
from ..io.files import existing, expand
from ..io.messages import reading
from ..training.planning import check_counts

DATA_SETTINGS = (
    *("graph", "history", "horizon", "split"),
    *(field.name for field in dataclasses.fields(io.ReadOptions)),
)


def read_dataset(flows: list[str], **settings: Any) -> FlowDataset:
    return io.read_flows(flows, **reading_settings(settings))


def reading_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """The flags as keywords of ``read_flows``."""
    check_counts(**{name: settings[name] for name in ("history", "horizon") if name in settings})
    split = settings.get("split")
    if split is not None:
        parts = split if isinstance(split, list | tuple) else [split]
        return {**settings, "split": [_number(str(part)) for part in parts]}
    return settings


def read_config(path: Path) -> dict[str, Any]:
    """A YAML or JSON mapping whose keys are spelled like the flags, with dashes or underscores."""
    with reading(path, "YAML"):
        config = yaml.safe_load(existing(path).read_bytes()) or {}
    if not isinstance(config, dict):
        raise InputError(f"{path} must hold lines such as 'epochs: 10'.")
    return {str(key).replace("-", "_"): _numbers(key, value) for key, value in config.items()}


def protect_inputs(flows: list[str], *outputs: Path | None) -> None:
    """Fails if an output would replace one of the flow files."""
    for out in outputs:
        if flows and out is not None and out.exists() and any(map(out.samefile, expand(flows))):
            raise InputError(f"{out} is one of the flow files. Write the result somewhere else.")


def _numbers(key: str, value: Any) -> Any:
    """YAML reads 1e-3 as text."""
    if isinstance(value, dict):
        return {name: _numbers(name, item) for name, item in value.items()}
    return _number(value) if isinstance(value, str) and key not in DATA_SETTINGS else value


def _number(text: str) -> float | str:
    try:
        return float(text) if not (text.isdigit() and len(text) >= 4) else text  # not 20240501
    except ValueError:
        return text
