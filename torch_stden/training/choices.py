"""Turns a user's choices into a model and a recipe that suit a data set."""

import dataclasses
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..data import FlowDataset
from ..errors import InputError
from ..evaluation.batching import training_batch
from ..nn import STDEN
from .recipe import Recipe

MODELS: dict[str, Any] = {"default": STDEN, "published": STDEN.published}
RECIPE_SETTINGS = tuple(field.name for field in dataclasses.fields(Recipe))


def check_settings(model: Any, options: Any, **counts: Any) -> None:
    if not isinstance(model, STDEN) and model not in tuple(MODELS):
        raise InputError(f"'model' must be one of {list(MODELS)}, or an STDEN (got {model!r}).")
    if isinstance(model, STDEN) and options:
        raise InputError("'model_options' apply to a named model; give them to STDEN itself.")
    if not isinstance(options, Mapping | None):
        raise InputError(f"'model_options' must map names to values (got {options!r}).")
    check_counts(**counts)


def check_counts(**counts: Any) -> None:
    for name, value in counts.items():
        if not isinstance(value, Integral) or not 0 <= int(value) < 2**63:
            raise InputError(f"{name!r} must be a whole number, 0 or more (got {value!r}).")


def check_trainable(dataset: FlowDataset) -> None:
    if not isinstance(dataset, FlowDataset):
        raise InputError(f"Expected a FlowDataset, as read_flows returns (got {type(dataset)}).")
    for part, name in (("train", "training"), ("val", "validation")):
        windows = dataset.windows(part)
        if not windows:
            raise InputError(
                f"{len(dataset.flow)} steps leave no {name} window of {dataset.history} + "
                f"{dataset.horizon} steps. Give more data, or change the --split or --horizon."
            )
        first, stop = windows.start + dataset.history, windows.stop + dataset.history
        unseen = {dataset.channels.index(target): target for target in dataset.targets}
        for row in dataset.flow[first : stop + dataset.horizon - 1]:
            if not (unseen := {i: n for i, n in unseen.items() if np.isnan(row[:, i]).all()}):
                break
        else:
            raise InputError(
                f"The {name} part has no observed value of {min(unseen.values())!r}. "
                "Change --split, or check --missing-value."
            )


def make_model(model: str | STDEN, options: dict[str, Any], dataset: FlowDataset) -> STDEN:
    if isinstance(model, str):
        try:
            return MODELS[model](**{**dataset.model_sizes, **options})
        except (TypeError, ValueError) as error:
            raise InputError(f"The model options {options} cannot be used: {error}") from error
    for name in ("history", "horizon", "input_dim", "output_dim"):
        if getattr(model, name) not in (None, size := dataset.model_sizes[name]):
            raise InputError(
                f"The model has {name}={getattr(model, name)}, but the data needs {size}. "
                "Build it with **dataset.model_sizes."
            )
    return model


def make_recipe(
    model: STDEN, dataset: FlowDataset, overrides: dict[str, Any], patch_edges: int | None
) -> tuple[Recipe, int | None]:
    """The recipe and patch size. Unless a batch size is given, a step is made to fit in memory."""
    for name, value in overrides.items():
        whole = isinstance(getattr(Recipe, name), int)
        if not isinstance(value, Integral if whole else Real):
            raise InputError(f"{name!r} must be a {'whole ' * whole}number (got {value!r}).")
    overrides = {name: np.asarray(value).item() for name, value in overrides.items()}
    recipe = Recipe.for_model(model, **overrides)
    size, patch_edges = training_batch(model, dataset, recipe.batch_size, patch_edges)
    return Recipe.for_model(model, **{"batch_size": size, **overrides}), patch_edges
