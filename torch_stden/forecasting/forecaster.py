import dataclasses
import os
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import pandas as pd
import torch

from ..data import FlowDataset
from ..errors import InputError
from ..evaluation.predictor import Predictor, Transform, lowest_values
from ..evaluation.summary import target_gradient_share
from ..nn import STDEN
from ..training import choices
from . import feed, restart, tables
from .reference import Reference
from .run_folder import RunFolder, SavedRun, load_tensors

PathLike = str | os.PathLike


class Forecaster:
    """Trains STDEN and forecasts in the user's own units, ids and times.

    Data given after :meth:`fit` is matched to the training data by id and channel name. Where
    ``dataset`` is optional, it defaults to the training data, of which a saved run keeps the
    validation and test parts.

    Args:
        model: ``"default"``, ``"published"``, or an ``STDEN``, which is then trained in place.
        model_options: Arguments for a named model, such as ``{"latent_dim": 16}``.
        seed: Fixes the initial weights, the order of the windows and all noise.
        patch_edges: Train on subgraphs of this many edges. By default, only a network of which
            one window does not fit in memory is split.
        halo: The hops of context around each subgraph.
        **options: Fields of :class:`Recipe`, such as ``epochs``, ``batch_size`` and ``lr``, and
            options of Lightning's ``Trainer``, such as ``accelerator`` and ``devices``.

    Attributes:
        history: A row per epoch, with ``epoch``, ``train_loss``, ``val_mae`` and ``seconds``.
        training: The recipe, seed and data checksum of the last fit, as plain values.
        is_global_zero: False in every process of a distributed fit but the first.
    """

    def __init__(
        self,
        model: str | STDEN = "default",
        model_options: dict[str, Any] | None = None,
        *,
        seed: int = 0,
        patch_edges: int | None = None,
        halo: int = 2,
        **options: Any,
    ) -> None:
        choices.check_settings(
            model, model_options, seed=seed, halo=halo, patch_edges=patch_edges or 0
        )
        if "max_epochs" in options:
            options["epochs"] = options.pop("max_epochs")
        self._model, self._model_options = model, dict(model_options or {})
        self.seed, self.patch_edges, self.halo = int(seed), patch_edges, halo
        self._overrides = {k: options.pop(k) for k in choices.RECIPE_SETTINGS if k in options}
        self._trainer_options = options
        self._fitted: tuple[Predictor, Reference] | None = None
        self.history = pd.DataFrame()
        self.training: dict[str, Any] = {}
        self.is_global_zero = True

    def fit(
        self,
        dataset: FlowDataset,
        out: PathLike | None = None,
        *,
        resume: bool = False,
        overwrite: bool = False,
        init_from: "PathLike | Forecaster | None" = None,
    ) -> "Forecaster":
        """Trains, keeps the best epoch and calibrates the intervals on the validation part.

        Args:
            dataset: The flows. Its test part has no effect on the result.
            out: A run folder, for a checkpoint after each epoch and the finished run.
            resume: Continue from the checkpoint in ``out``, if there is one.
            overwrite: Replace a run in ``out``. It stays usable until the new one is complete.
            init_from: A run whose weights are the starting point; edges are matched by id.
        """
        from ..training import fitting

        choices.check_trainable(dataset)
        folder = None if out is None else RunFolder(out)
        if folder is None and resume:
            raise InputError("'resume' needs the run folder in 'out'.")
        if folder is not None:
            folder.claim(overwrite, resume)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.seed)
            model, dataset = self._initial_model(dataset, init_from)
            recipe, size = choices.make_recipe(model, dataset, self._overrides, self.patch_edges)
            patches = None if size is None else {"patch_edges": size, "halo": self.halo}
            trainer = fitting.make_trainer(recipe, self._trainer_options)
            self.is_global_zero = trainer.is_global_zero
            settings = {"model": model.config, "seed": self.seed, "patches": patches}
            settings |= {"processes": trainer.world_size, **dataclasses.asdict(recipe)}
            training, checkpoint = restart.identity(dataset, **settings), None
            if folder is not None and resume and folder.checkpoint.exists():
                checkpoint = load_tensors(folder.checkpoint)
                restart.check_identity(checkpoint["identity"], training, folder.path)
            elif folder is not None and resume and folder.manifest.exists() and not overwrite:
                restart.check_identity(folder.settings()["training"], training, folder.path)
                return self._restore(folder.read(), model)
            reference = Reference.of(dataset)
            predictor = Predictor(model, dataset.scaler, lowest_values(dataset))
            module = fitting.ForecastModule(
                predictor,
                dataset,
                recipe,
                seed=self.seed,
                patches=patches,
                checkpoint=None if folder is None else folder.checkpoint,
                identity=training,
                verbose=self._trainer_options.get("enable_progress_bar", True),
            )
            fitting.train(trainer, module, checkpoint)
        self.is_global_zero = trainer.is_global_zero
        predictor.calibrate(dataset)
        if model.is_published:
            training = {**training, "gradient_share": target_gradient_share(dataset)}
        self._fitted, self.training = (predictor, reference), training
        self.history = pd.DataFrame(module.history)
        vars(self).pop("metrics", None)
        if out is not None:
            self.save(out, overwrite=True)
        return self

    @property
    def predictor(self) -> Predictor:
        """Forecasts a ``dataset.batch(...)`` as tensors in real units, without any table."""
        return self._state[0]

    @property
    def model(self) -> STDEN:
        """The trained model. It works in scaled units."""
        return self.predictor.model

    @property
    def dataset(self) -> FlowDataset:
        """The training data, or what a saved run has kept of it."""
        return self._state[1].dataset

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The scores of ``metrics.json``: on the test part, or on validation if there is none."""
        return self.evaluate()

    def read(self, source: Any, **options: Any) -> FlowDataset:
        """Reads new flows with the training data's graph and options, as ``read_flows`` does."""
        return self._state[1].read(source, **options)

    def evaluate(
        self,
        dataset: FlowDataset | None = None,
        part: str | None = None,
        *,
        transform: Transform | None = None,
        batch_size: int | None = None,
    ) -> dict[str, Any]:
        """Scores the forecasts and the baselines; the result is laid out like ``metrics.json``.

        Args:
            dataset: The flows.
            part: ``"train"``, ``"val"``, ``"test"`` or ``"all"``. With timestamps, the parts are
                periods of the training data, and all that is later counts as test. Defaults to
                the test part; for training data that has none, to the validation part.
            transform: Edits each batch's series, in real units, before the model sees them. The
                targets and baselines are those of the unedited batch.
            batch_size: Windows per batch; the scores do not depend on it.
        """
        from ..evaluation.scores import score

        predictor, reference = self._state
        part = part or reference.default_part(dataset)
        data, windows = reference.select(dataset, part)
        metrics = score(data, predictor.run(data, windows, batch_size, transform), part)
        share = {k: v for k, v in self.training.items() if k == "gradient_share"}
        return share | metrics

    def predict(
        self, dataset: FlowDataset | None = None, at: Any = None, *, max_age: Any = None
    ) -> pd.DataFrame:
        """Forecasts the steps after the data ends, a row per edge, channel and step.

        Args:
            dataset: Recent flows. Two weeks of them give the best forecast; fewer work too.
            at: Forecast from the last step at or before this time, and add the ``actual`` values.
                Without timestamps, a step number.
            max_age: Fail if the newest reading is older than this, such as ``"30min"``.
        """
        predictor, reference = self._state
        data, window, clock = feed.issue(reference, dataset, at, max_age)
        if not self.model.is_published:
            feed.warn_if_short(reference, data, window)
        table = tables.forecast_table(data, [window], predictor.run(data, [window]), clock)
        return tables.plain_text(table if at is not None else table.drop(columns="actual"))

    def backtest(
        self,
        dataset: FlowDataset | None = None,
        part: str | None = None,
        *,
        every: int = 1,
        last: int | None = None,
        ids: Sequence[str] | None = None,
    ) -> pd.DataFrame:
        """Past forecasts in the columns of :meth:`predict`, beside the ``actual`` values.

        Args:
            dataset: The flows.
            part: As for :meth:`evaluate`.
            every: Keep one forecast in this many.
            last: Keep only this many of the latest forecasts.
            ids: Keep only these edges or sensors.
        """
        predictor, reference = self._state
        if every < 1 or (last is not None and last < 1):
            raise InputError(f"'every' and 'last' must be at least 1 (got {every} and {last}).")
        data, windows = reference.select(dataset, part or reference.default_part(dataset))
        windows, clock = windows[::every][-(last or 0) :], reference.clock(dataset)
        return tables.forecast_table(data, windows, predictor.run(data, windows), clock, ids)

    def potentials(self, dataset: FlowDataset | None = None, at: Any = None) -> pd.DataFrame:
        """The field behind :meth:`predict`, a row per node, channel and step.

        ``inflow`` is the forecast flow into the node less the flow out of it, over measured edges
        and in real units. ``potential_0`` and so on are the latent channels, which have no unit.
        """
        predictor, reference = self._state
        data, window, clock = feed.issue(reference, dataset, at)
        ((_, forecast),) = predictor.run(data, [window])
        return tables.plain_text(tables.field_table(data, window, forecast, clock))

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Writes a self-contained run folder. Of several processes, only the first writes."""
        predictor, reference = self._state
        if not self.is_global_zero:
            return
        folder = RunFolder(path)
        folder.claim(overwrite)
        data, tensors, flow = reference.state()
        tensors["weights"] = {key: value.cpu() for key, value in self.model.state_dict().items()}
        tensors |= {"floor": predictor.floor, "stretch": predictor.stretch}
        settings = {"training": self.training, "data": data}
        folder.write(SavedRun(settings, tensors, flow, self.history, self.metrics))

    @classmethod
    def load(
        cls, path: PathLike, model: STDEN | None = None, *, device: Any = "cpu"
    ) -> "Forecaster":
        """Loads a run folder, running no code from it.

        Args:
            path: The folder.
            model: For a run with custom parts, a model built as it was; it receives the weights.
            device: Where to forecast.
        """
        run = RunFolder(path).read()
        if model is None and run.settings["training"]["model"] is None:
            raise InputError(
                f"{path} has custom model parts. Build the model as it was and load the run in "
                "Python, with Forecaster.load(path, model=model)."
            )
        if model is None:
            model = STDEN.from_config(run.settings["training"]["model"])
        return cls(model)._restore(run, model.to(device))

    def _restore(self, run: SavedRun, model: STDEN) -> "Forecaster":
        restart.load_weights(model, run.tensors["weights"])
        reference = Reference.from_state(run.settings["data"], run.tensors, run.flow)
        limits = run.tensors["floor"], run.tensors["stretch"]
        self._fitted = Predictor(model.eval(), reference.dataset.scaler, *limits), reference
        self.training, self.history = run.settings["training"], run.history
        self.metrics = run.metrics
        return self

    def _initial_model(
        self, dataset: FlowDataset, init_from: "PathLike | Forecaster | None"
    ) -> tuple[STDEN, FlowDataset]:
        if init_from is None:
            return choices.make_model(self._model, self._model_options, dataset), dataset
        if isinstance(init_from, Forecaster):
            weights, earlier = init_from.model.state_dict(), init_from._state[1]
            config = init_from.model.config
        else:
            run = RunFolder(init_from).read()
            weights, config = run.tensors["weights"], run.settings["training"]["model"]
            earlier = Reference.from_state(run.settings["data"], run.tensors, run.flow)
        model = self._model
        if model == "default" and not self._model_options and config is not None:
            model = restart.resized(config, dataset)
        model = choices.make_model(model, self._model_options, dataset)
        restart.warm_start(model, dataset, weights, earlier)
        return model, dataset.replace(scaler=earlier.dataset.scaler)

    @property
    def _state(self) -> tuple[Predictor, Reference]:
        if self._fitted is None:
            raise InputError("The forecaster is not trained yet. Call fit, or Forecaster.load.")
        return self._fitted
