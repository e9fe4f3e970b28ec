import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import pandas as pd
import torch
from torch.nn import Module

from ..data import FlowDataset
from ..errors import InputError, option
from ..evaluation.calibration import DEFAULT_LEVEL
from ..evaluation.health import find_episodes
from ..evaluation.predictor import Predictor, Transform
from ..nn import STDEN
from ..training import planning
from ..training.recipe import Loss
from . import notices, tables
from .origin import origin_window
from .reading import read_like
from .run_folder import RunFolder
from .trained import Trained
from .training_run import TrainingRun, check_folder

PathLike = str | os.PathLike


class Forecaster:
    """Trains a model and forecasts in the user's own units, ids and times.

    Data given after :meth:`fit` is matched to the training data by id and channel name. Where
    ``dataset`` is optional, it defaults to the training data, of which a saved run keeps the
    validation and test parts.

    Args:
        model: ``"default"``, ``"published"``, or a module, which is then trained in place: an
            ``STDEN``, or any other that maps a scaled static batch to flows ``[B, M, H, F]``.
        model_options: Arguments for a named model, such as ``{"latent_dim": 16}``.
        seed: Fixes the initial weights, the order of the windows and all noise.
        loss: Replaces the MAE in training. ``loss(forecast, target)`` gets a batch's observed
            values in real units, as two vectors.
        all_edges: Whether to forecast the edges without a counter too.
        patch_edges: Train on subgraphs of this many edges. By default, only a network of which
            one window does not fit in memory is split.
        halo: The hops of context around each subgraph.
        **options: Fields of :class:`Recipe`, such as ``epochs``, ``batch_size`` and ``lr``, and
            options of Lightning's ``Trainer``, such as ``accelerator`` and ``devices``.
    """

    def __init__(
        self,
        model: str | Module = "default",
        model_options: dict[str, Any] | None = None,
        *,
        seed: int = 0,
        loss: Loss | None = None,
        all_edges: bool = False,
        patch_edges: int | None = None,
        halo: int = 2,
        **options: Any,
    ) -> None:
        counts = {"seed": seed, "halo": halo, "patch_edges": patch_edges or 0}
        planning.check_settings(model, model_options, **counts)
        if not (loss is None or callable(loss)):
            raise InputError(f"'loss' must be a function of forecasts and targets (got {loss!r}).")
        if "max_epochs" in options:
            options["epochs"] = options.pop("max_epochs")
        recipe = {name: options.pop(name) for name in planning.RECIPE_SETTINGS if name in options}
        self._run = TrainingRun(
            model,
            dict(model_options or {}),
            int(seed),
            patch_edges,
            halo,
            loss,
            bool(all_edges),
            recipe,
            options,
        )
        self._result: Trained | None = None

    def fit(
        self,
        dataset: FlowDataset,
        out: PathLike | None = None,
        *,
        resume: bool = False,
        overwrite: bool = False,
        init_from: PathLike | Forecaster | None = None,
    ) -> Forecaster:
        """Trains, keeps the best epoch and calibrates the intervals on the validation part.

        Args:
            dataset: The flows. Its test part has no effect on the result.
            out: A run folder, for a checkpoint after each epoch and the finished run.
            resume: Continue from the checkpoint in ``out``, if there is one.
            overwrite: Replace a run in ``out``. It stays usable until the new one is complete.
            init_from: A run whose weights are the starting point; edges are matched by id.
        """
        planning.check_trainable(dataset)
        folder = None if out is None else RunFolder(out)
        check_folder(folder, resume, overwrite)
        with ExitStack() as held, torch.random.fork_rng(devices=[]):
            earlier = None if init_from is None else self._earlier(init_from)
            torch.manual_seed(self._run.seed)
            self._result, is_new = self._run.fit(dataset, earlier, folder, held, resume, overwrite)
            if out is not None and is_new:
                self.save(out, overwrite=True)
        return self

    @property
    def predictor(self) -> Predictor:
        """Forecasts a ``dataset.batch(...)`` as tensors in real units, without any table."""
        return self._trained.predictor

    @property
    def model(self) -> Any:
        """The trained model. It works in scaled units."""
        return self.predictor.model

    @property
    def dataset(self) -> FlowDataset:
        """The training data, or what a saved run has kept of it."""
        return self._trained.data.dataset

    @property
    def history(self) -> pd.DataFrame:
        """A row per epoch, with ``epoch``, ``train_loss``, ``val_mae`` and ``seconds``."""
        return pd.DataFrame() if self._result is None else self._result.history

    @property
    def training(self) -> dict[str, Any]:
        """The recipe, seed and data checksum of the last fit, as plain values."""
        return {} if self._result is None else self._result.training

    @property
    def is_global_zero(self) -> bool:
        """False in every process of a distributed fit but the first."""
        return self._run.is_global_zero

    @property
    def metrics(self) -> dict[str, Any]:
        """The scores of ``metrics.json``: on the test part, or on validation if there is none."""
        if self._trained.metrics is None:
            self._trained.metrics = self.evaluate()
        return self._trained.metrics

    def read(self, source: Any, **options: Any) -> FlowDataset:
        """Reads new flows with the training data's graph and options, as ``read_flows`` does."""
        return read_like(self._trained.data, source, **options)

    def evaluate(
        self,
        dataset: FlowDataset | None = None,
        part: str | None = None,
        *,
        every: int = 1,
        transform: Transform | None = None,
        batch_size: int | None = None,
    ) -> dict[str, Any]:
        """Scores the forecasts and the baselines; the result is laid out like ``metrics.json``.

        Args:
            dataset: The flows.
            part: ``"train"``, ``"val"``, ``"test"`` or ``"all"``. With timestamps, the parts are
                periods of the training data, and all that is later counts as test. Defaults to
                the test part; for training data that has none, to the validation part.
            every: Score one forecast in this many.
            transform: Edits each batch's series, in real units, before the model sees them. The
                targets and baselines are those of the unedited batch.
            batch_size: Windows per batch; the scores do not depend on it.
        """
        from ..evaluation.scores import score  # torchmetrics is slow to import

        trained = self._trained
        part = part or trained.data.default_part(dataset)
        data, predictor = trained.matched(dataset)
        windows = _thinned(trained.data.windows(dataset, data, part), every)
        metrics = score(data, predictor.run(data, windows, batch_size, transform), part)
        if trained.all_edges is not None:
            metrics["uncounted"] = trained.all_edges.estimator.scores
        return {k: v for k, v in self.training.items() if k == "gradient_share"} | metrics

    def predict(
        self,
        dataset: FlowDataset | None = None,
        at: Any = None,
        *,
        max_age: Any = None,
        level: float = DEFAULT_LEVEL,
        total: Any = None,
    ) -> pd.DataFrame:
        """Forecasts the steps after the data ends, a row per edge, channel and step.

        Args:
            dataset: Recent flows. Four weeks of them give the best forecast; fewer work too.
            at: Forecast from the last step at or before this time, and add the ``actual`` values.
                Without timestamps, a step number.
            max_age: Fail if the newest reading is older than this, such as ``"30min"``.
            level: The share of outcomes inside the interval; 0.8 gives ``q10`` and ``q90``.
            total: Forecast the sums over whole periods, such as ``"1h"``, ``"1D"`` or ``"1W"``.
        """
        trained, (data, predictor) = self._trained, self._trained.matched(dataset)
        window, clock = (
            origin_window(trained.data, dataset, data, at, max_age),
            trained.data.clock(dataset),
        )
        notices.check_origin(trained.data, data, window, clock)
        if getattr(self.model, "preset", None) == "default":
            notices.warn_if_short(trained.data, data, window)
        options = {"level": level, "total": total, "all_edges": trained.all_edges}
        table = tables.forecast_table(predictor, data, [window], clock, **options)
        return tables.plain_text(table if at is not None else table.drop(columns="actual"))

    def backtest(
        self,
        dataset: FlowDataset | None = None,
        part: str | None = None,
        *,
        every: int = 1,
        last: int | None = None,
        ids: Sequence[str] | None = None,
        level: float = DEFAULT_LEVEL,
        total: Any = None,
    ) -> pd.DataFrame:
        """Past forecasts in the columns of :meth:`predict`, beside the ``actual`` values.

        Args:
            dataset: The flows.
            part: As for :meth:`evaluate`.
            every: Keep one forecast in this many.
            last: Keep only this many of the latest forecasts.
            ids: Keep only these edges or sensors.
            level, total: As for :meth:`predict`.
        """
        trained, (data, predictor) = self._trained, self._trained.matched(dataset)
        windows = trained.data.windows(dataset, data, part or trained.data.default_part(dataset))
        options = {"level": level, "total": total, "ids": ids, "all_edges": trained.all_edges}
        clock = trained.data.clock(dataset)
        return tables.forecast_table(
            predictor, data, _thinned(windows, every, last), clock, **options
        )

    def potentials(self, dataset: FlowDataset | None = None, at: Any = None) -> pd.DataFrame:
        """The field behind :meth:`predict`, a row per node, channel and step.

        ``inflow`` is the forecast flow into the node less the flow out of it, over measured edges
        and in real units. ``potential_0`` and so on are the latent channels, which have no unit.
        """
        trained, (data, predictor) = self._trained, self._trained.matched(dataset)
        if not isinstance(self.model, STDEN):
            raise InputError(f"Only an STDEN has potentials, not a {type(self.model).__name__}.")
        window, clock = origin_window(trained.data, dataset, data, at), trained.data.clock(dataset)
        notices.check_origin(trained.data, data, window, clock)
        return tables.plain_text(tables.field_table(predictor, data, window, clock))

    def check(self, dataset: FlowDataset | None = None) -> pd.DataFrame:
        """A row per episode of a counter that is silent, stuck, at zero or wild, or of traffic that
        is unusually high or low: ``edge``, ``channel``, ``kind``, ``start`` and ``end``."""
        run = self._trained.data
        return find_episodes(run.align(dataset), run.dataset, run.clock(dataset))

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Writes a self-contained run folder. Of several processes, only the first writes."""
        trained, folder = self._trained, RunFolder(path)
        if self.is_global_zero:
            with folder.lock(overwrite):
                folder.write(trained.saved()._replace(metrics=self.metrics))

    @classmethod
    def load(
        cls, path: PathLike, model: Module | None = None, *, device: Any = "cpu"
    ) -> Forecaster:
        """Loads a run folder, running no code from it.

        Args:
            path: The folder.
            model: For a run with custom parts, a model built as it was; it receives the weights.
            device: Where to forecast.
        """
        trained = Trained.restore(RunFolder(path).read(), model, device)
        forecaster = cls(trained.predictor.model, all_edges=trained.all_edges is not None)
        forecaster._result = trained
        return forecaster

    def _earlier(self, source: PathLike | Forecaster) -> Trained:
        if isinstance(source, Forecaster):
            return source._trained
        run, model = RunFolder(source).read(), self._run.model
        is_custom = run.settings["training"]["model"] is None and not isinstance(model, str)
        return Trained.restore(run, model if is_custom else None)  # type: ignore[arg-type]

    @property
    def _trained(self) -> Trained:
        if self._result is None:
            raise InputError("The forecaster is not trained yet. Call fit, or Forecaster.load.")
        return self._result


def _thinned(windows: range, every: int, last: int | None = None) -> range:
    if every < 1 or (last is not None and last < 1):
        raise InputError(f"{option('every')} and 'last' must be at least 1 (got {every}, {last}).")
    return windows[::every][-(last or 0) :]
