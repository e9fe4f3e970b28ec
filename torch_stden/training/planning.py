"""Turns a user's settings into a model and a recipe that suit a data set."""

import dataclasses
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from torch.nn import Module

from ..data import FlowDataset
from ..errors import InputError, option
from ..nn import STDEN
from ..series.split import longest_horizon
from .recipe import Recipe

MODELS: dict[str, Any] = {"default": STDEN, "published": STDEN.published}
RECIPE_SETTINGS = tuple(field.name for field in dataclasses.fields(Recipe))
_STEP_BYTES = 1e9
_PATCH_WINDOWS = 8
_USUAL_SPAN = 24  # the history and horizon at which a recipe's `row_bytes` holds


def check_settings(model: Any, options: Any, **counts: Any) -> None:
    if not isinstance(model, Module) and model not in tuple(MODELS):
        raise InputError(f"'model' must be one of {list(MODELS)}, or a Module (got {model!r}).")
    if isinstance(model, Module) and options:
        raise InputError("'model_options' apply to a named model; give them to the module itself.")
    if not isinstance(options, Mapping | None):
        raise InputError(f"'model_options' must map names to values (got {options!r}).")
    check_counts(**counts)


def check_counts(**counts: Any) -> None:
    for name, value in counts.items():
        if not isinstance(value, Integral) or not 0 <= int(value) < 2**63:
            raise InputError(f"{option(name)} must be a whole number, 0 or more (got {value!r}).")


def check_trainable(dataset: FlowDataset) -> None:
    if not isinstance(dataset, FlowDataset):
        raise InputError(f"Expected a FlowDataset, as read_flows returns (got {type(dataset)}).")
    for part, name in (("train", "training"), ("val", "validation")):
        windows = dataset.windows(part)
        if not windows:
            raise InputError(
                f"{len(dataset.flow)} steps leave no {name} window of {dataset.history} + "
                f"{dataset.horizon} steps. {_remedy(dataset)}"
            )
        first, stop = windows.start + dataset.history, windows.stop + dataset.history
        unseen = dict(zip(dataset.target_channels, dataset.targets, strict=True))
        for row in dataset.flow[first : stop + dataset.horizon - 1]:
            if not (unseen := {i: n for i, n in unseen.items() if np.isnan(row[:, i]).all()}):
                break
        else:
            raise InputError(
                f"The {name} part has no observed value of {min(unseen.values())!r}. "
                f"Change {option('split')}, or check {option('missing_value')}."
            )


def make_model(model: str | Module, options: dict[str, Any], dataset: FlowDataset) -> Module:
    if isinstance(model, str):
        sizes = dataset.model_sizes
        try:
            return MODELS[model](**{**sizes, **options})
        except (TypeError, ValueError) as error:
            raise InputError(f"The model options {options} cannot be used: {error}") from error
    if not any(weight.requires_grad for weight in model.parameters()):
        raise InputError("The model has no parameters to train.")
    for name in (
        ("history", "horizon", "input_dim", "output_dim") if isinstance(model, STDEN) else ()
    ):
        if getattr(model, name) != (size := dataset.model_sizes[name]):
            raise InputError(
                f"The model has {name}={getattr(model, name)}, but the data needs {size}. "
                "Build it with **dataset.model_sizes."
            )
    return model


def make_recipe(
    model: Module, dataset: FlowDataset, overrides: dict[str, Any], patch_edges: int | None
) -> tuple[Recipe, int | None]:
    """The recipe and patch size. Unless a batch size is given, a step is made to fit in memory."""
    recipe, edges = Recipe.for_model(model, **overrides), dataset.graph.num_edges
    length = max((dataset.history + dataset.horizon) / _USUAL_SPAN, 1)
    room = int(_STEP_BYTES / recipe.row_bytes / (1 + (length - 1) / 2))
    if patch_edges is None and edges > room and isinstance(model, STDEN):
        patch_edges = room // (2 * _PATCH_WINDOWS)
    seen = edges if patch_edges is None else min(edges, 2 * patch_edges)  # with the halo
    series = len(dataset.observed)
    windows, patch = len(dataset.windows("train")), -(-series * seen // edges)
    recipe = recipe.sized_for(windows, series, patch, dataset.horizon)
    if "batch_size" not in overrides:
        size = min(recipe.batch_size or 1, max(room // seen, 1))
        recipe = dataclasses.replace(recipe, batch_size=size)
    return recipe, patch_edges


def _remedy(dataset: FlowDataset) -> str:
    longest = longest_horizon(len(dataset.flow), dataset.history)
    if dataset.horizon <= longest:
        return f"Leave out {option('split')}: the default has room for both."
    more = f"Give at least {dataset.history + 2 * dataset.horizon} steps"
    return (
        f"{more}, or {option('horizon', longest)} with the default split."
        if longest > 0
        else f"{more}."
    )
