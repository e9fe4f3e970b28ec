"""All that a fit leaves behind, and its saved form."""

import dataclasses
from typing import Any

import pandas as pd
import torch
from torch.nn import Module

from ..data import FlowDataset
from ..errors import InputError
from ..evaluation.calibration import Calibration
from ..evaluation.predictor import Predictor, is_adaptive
from ..nn import STDEN
from .migration import migrated
from .run_folder import SavedRun
from .saving import data_state, restore_data
from .training_data import TrainingData
from .uncounted import AllEdges


@dataclasses.dataclass(eq=False)
class Trained:
    """A calibrated model with its data.

    Args:
        predictor: The model, in real units.
        data: What it was trained on.
        all_edges: Carries its forecasts over to the edges without a counter.
        training: The settings and data checksum of the fit, as plain values.
        history: A row per epoch.
        metrics: The scores, once they are known.
    """

    predictor: Predictor
    data: TrainingData
    all_edges: AllEdges | None
    training: dict[str, Any]
    history: pd.DataFrame
    metrics: dict[str, Any] | None = None

    def matched(self, feed: FlowDataset | None) -> tuple[FlowDataset, Predictor]:
        """The aligned feed and its predictor. An adaptive model also serves new counters."""
        predictor = self.predictor
        is_open = is_adaptive(predictor.model) and self.all_edges is None
        data = self.data.align(feed, new_counters=is_open)
        if len(data.observed) > len(self.data.dataset.observed):
            calibration = predictor.calibration.select(data.embedding_id)
            predictor = dataclasses.replace(predictor, calibration=calibration)
        return data, predictor

    def saved(self) -> SavedRun:
        predictor, (data, tensors, flow) = self.predictor, data_state(self.data)
        tensors |= {
            "weights": {key: value.cpu() for key, value in predictor.model.state_dict().items()},
            "floor": predictor.floor,
            "mix": predictor.mix,
            "calibration": predictor.calibration.state_dict(),
            "all_edges": self.all_edges and self.all_edges.state_dict(),
        }
        settings = {"training": self.training, "data": data}
        return SavedRun(settings, tensors, flow, self.history, self.metrics)

    @classmethod
    def restore(cls, run: SavedRun, model: Module | None, device: Any = None) -> Trained:
        """Gives ``model`` the run's weights; without one, the run's settings build it."""
        run = migrated(run)
        training, tensors = run.settings["training"], run.tensors
        if model is None and training["model"] is None:
            raise InputError(
                "The run has a custom model. Build the model as it was and load the run in Python, "
                "with Forecaster.load(path, model=model)."
            )
        if model is None:
            with torch.random.fork_rng(devices=[]):
                model = STDEN.from_config(training["model"])
        load_weights(model, tensors["weights"])
        data = restore_data(run.settings["data"], tensors, run.flow)
        calibration, all_edges = Calibration(**tensors["calibration"]), tensors["all_edges"]
        predictor = Predictor.of(
            model.to(device).eval(),
            data.dataset,
            tensors["floor"],
            calibration=calibration,
            mix=tensors["mix"],
        )
        all_edges = all_edges and AllEdges.from_state_dict(all_edges, data.dataset.network)
        return cls(predictor, data, all_edges, training, run.history, run.metrics)


def load_weights(model: Module, weights: dict[str, Any]) -> None:
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(
            "The run's weights need the same model, covariates and edge features as it had (from "
            f"release 0.1, with adaptive=False and ode_method='midpoint'): "
            f"{str(error).splitlines()[1].strip()[:200]}"
        ) from error
