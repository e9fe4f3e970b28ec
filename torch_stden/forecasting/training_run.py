"""One fit: from settings and data to a trained, calibrated predictor."""

import dataclasses
from contextlib import ExitStack
from typing import Any

import pandas as pd
from torch.nn import Module

from ..data import FlowDataset
from ..errors import InputError, option
from ..evaluation.predictor import Predictor, lowest_values
from ..evaluation.summary import target_gradient_share
from ..nn import STDEN
from ..training import planning
from ..training.recipe import Loss, PublishedRecipe
from . import notices, restart
from .run_folder import RunFolder, load_tensors
from .trained import Trained
from .training_data import TrainingData
from .uncounted import AllEdges


@dataclasses.dataclass(eq=False)
class TrainingRun:
    """The arguments of :class:`Forecaster`, with those of the recipe and the trainer apart."""

    model: str | Module
    model_options: dict[str, Any]
    seed: int
    patch_edges: int | None
    halo: int
    loss: Loss | None
    all_edges: bool
    recipe_options: dict[str, Any]
    trainer_options: dict[str, Any]
    is_global_zero: bool = True

    def fit(
        self,
        dataset: FlowDataset,
        earlier: Trained | None,
        folder: RunFolder | None,
        held: ExitStack,
        resume: bool,
        overwrite: bool,
    ) -> tuple[Trained, bool]:
        """The result, and whether it is new. The folder stays locked for as long as ``held``."""
        from ..training import fitting  # Lightning is slow to import, and only training needs it

        model, dataset = self._initial_model(dataset, earlier)
        recipe, size = planning.make_recipe(model, dataset, self.recipe_options, self.patch_edges)
        patches = None if size is None else {"patch_edges": size, "halo": self.halo}
        trainer = fitting.make_trainer(recipe, self.trainer_options)
        self.is_global_zero = trainer.is_global_zero
        if folder is not None and trainer.is_global_zero:
            held.enter_context(folder.lock(overwrite, resume))
        training = restart.identity(
            dataset,
            model=model.config if isinstance(model, STDEN) else None,
            seed=self.seed,
            patches=patches,
            processes=trainer.world_size,
            loss=self.loss and getattr(self.loss, "__name__", type(self.loss).__name__),
            all_edges=self.all_edges,
            **dataclasses.asdict(recipe),
        )
        checkpoint = None
        if folder is not None and resume and folder.checkpoint.exists():
            checkpoint = load_tensors(folder.checkpoint)
            restart.check_identity(checkpoint["identity"], training, folder.path)
        elif folder is not None and resume and folder.manifest.exists() and not overwrite:
            restart.check_identity(folder.settings()["training"], training, folder.path)
            return Trained.restore(folder.read(), model), False

        data = TrainingData.of(dataset)
        if trainer.is_global_zero:
            notices.name_wild_readings(dataset, range(len(dataset.flow)), data.clock(None))
            notices.name_unread_series(dataset)
        # Before training, so that a network which cannot be estimated is refused at once.
        all_edges = AllEdges.fit(dataset, self.seed) if self.all_edges else None
        predictor = Predictor.of(model, dataset, lowest_values(dataset))
        module = fitting.ForecastModule(
            predictor,
            dataset,
            recipe,
            fitted=data.dataset,
            criterion=self.loss,
            seed=self.seed,
            patches=patches,
            checkpoint=None if folder is None else folder.checkpoint,
            identity=training,
            verbose=self.trainer_options.get("enable_progress_bar", True),
        )
        fitting.train(trainer, module, checkpoint)
        self.is_global_zero = trainer.is_global_zero
        predictor.calibrate(data.dataset, dataset)
        if isinstance(recipe, PublishedRecipe):
            training = {**training, "gradient_share": target_gradient_share(dataset)}
        return Trained(predictor, data, all_edges, training, pd.DataFrame(module.history)), True

    def _initial_model(
        self, dataset: FlowDataset, earlier: Trained | None
    ) -> tuple[Module, FlowDataset]:
        model, is_default = self.model, isinstance(self.model, str) and self.model == "default"
        if is_default and len(dataset.network.edge_index[:, dataset.observed].unique()) < (
            dataset.network.num_nodes / 2
        ):
            dataset = dataset.replace(contracted=True)
        if earlier is not None and is_default and restart.is_outdated(earlier):
            earlier = None
        if earlier is None:
            return planning.make_model(model, self.model_options, dataset), dataset
        if is_default and not self.model_options and earlier.training["model"] is not None:
            model = restart.resized(earlier.training["model"], dataset)
        model = planning.make_model(model, self.model_options, dataset)
        restart.warm_start(model, dataset, earlier.predictor.model.state_dict(), earlier.data)
        return model, dataset.replace(scaler=earlier.data.dataset.scaler)


def check_folder(folder: RunFolder | None, resume: bool, overwrite: bool) -> None:
    if folder is not None:
        folder.claim(overwrite, resume)
    elif resume:
        raise InputError(f"{option('resume')} needs the run folder in {option('out')}.")
