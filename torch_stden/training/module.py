import math
import sys
import time
from collections.abc import Iterable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.plugins import Precision
from lightning.pytorch.utilities import GradClipAlgorithmType
from torch import Tensor
from torch.nn.parameter import is_lazy
from tqdm import tqdm

from ..data import FlowDataset, StaticBatch
from ..errors import InputError, option
from ..evaluation.batching import inference_batch, spread_out
from ..evaluation.predictor import Predictor
from ..io import atomic_path
from ..loader import PatchLoader, WindowLoader
from ..nn import SolverError
from .recipe import Loss, Recipe

_VALIDATION_VALUES = 2**20
_SLOWEST_AVERAGE = 0.02


class ForecastModule(LightningModule):
    """Trains a model by a recipe, and keeps the weights with the least validation error.

    An epoch depends only on the seed, its number and the checkpoint before it, so a resumed run
    ends as an uninterrupted one does.

    Args:
        predictor: The model, with its scaling and clipping.
        dataset: Its training and validation windows are used.
        recipe: The loss, optimiser and limits.
        fitted: The same data with its profile fixed, as forecasts will see it, for validation.
        criterion: Replaces the recipe's MAE.
        seed: Fixes the order of the windows and all noise.
        patches: ``patch_edges`` and ``halo``, to train on subgraphs.
        checkpoint: The file to write after each epoch.
        identity: What a run must share with this one to resume from its checkpoint.
        verbose: Whether to print a line per epoch.
    """

    def __init__(
        self,
        predictor: Predictor,
        dataset: FlowDataset,
        recipe: Recipe,
        *,
        fitted: FlowDataset,
        criterion: Loss | None = None,
        seed: int = 0,
        patches: dict[str, Any] | None = None,
        checkpoint: Path | None = None,
        identity: dict[str, Any] | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__()
        self.model, self.predictor = predictor.model, predictor
        self.dataset, self.recipe, self.seed, self.patches = dataset, recipe, seed, patches
        self.checkpoint, self.identity, self.verbose = checkpoint, identity, verbose
        self.fitted, self._epochs = fitted, recipe.epochs or 1
        self._average: list[Tensor] = []
        self.mean_of_epochs: list[Tensor] = []
        self.set_aside: list[Tensor] = []
        self.loss = partial(recipe.loss, floor=predictor.floor, criterion=criterion)
        self.history: list[dict[str, float]] = []
        self.best: dict[str, Any] = {"val_mae": math.inf, "epoch": 0, "weights": None}
        if any(map(is_lazy, self.model.parameters())):
            predictor.outlook(dataset.batch([0]))
        self.failure: str | None = None

    def get_extra_state(self) -> dict[str, Any]:
        return {
            name: getattr(self, name)
            for name in ("history", "best", "failure", "mean_of_epochs", "set_aside")
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def on_fit_start(self) -> None:
        for logger in self.loggers:
            logger.log_hyperparams(self.identity or {})

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["identity"] = self.identity

    def train_dataloader(self) -> WindowLoader:
        kind: Any = PatchLoader if self.patches else WindowLoader
        options: dict[str, Any] = {"batch_size": self.recipe.batch_size, "seed": self.seed}
        options["steps"] = self.recipe.epoch_steps
        options |= self.patches or {"shuffle": True}
        self.loader = kind(self.dataset, self.dataset.windows("train"), **options, **self._process)
        self.loader.set_epoch(len(self.history))
        return self.loader

    def val_dataloader(self) -> WindowLoader:
        data = self.fitted
        most = _VALIDATION_VALUES // (len(data.observed) * data.horizon)
        windows = spread_out(data.windows("val"), max(most, 4))
        return WindowLoader(data, windows, inference_batch(data), **self._process)

    @property
    def _process(self) -> dict[str, Any]:
        return {"rank": self.global_rank, "world_size": self.trainer.world_size}

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        return self.predictor.move(batch, device) if self.training else batch

    def configure_optimizers(self) -> Any:
        steps = math.ceil(self.trainer.estimated_stepping_batches / self._epochs)
        optimizer, scheduler = self.recipe.optimizer(self.model, steps)
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

    def configure_gradient_clipping(self, optimizer: Any, **clipping: Any) -> None:  # type: ignore[override]
        # Under autocast Lightning refuses to clip for a fused optimiser, though bf16 has no scaler.
        limit, algorithm = clipping["gradient_clip_val"], clipping["gradient_clip_algorithm"]
        plugin = self.trainer.precision_plugin
        Precision.clip_gradients(
            plugin, optimizer, limit or 0, algorithm or GradClipAlgorithmType.NORM
        )

    def on_train_epoch_start(self) -> None:
        entropy = [self.seed, len(self.history), self.global_rank]
        torch.manual_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))
        self._started, self._val_mae = time.perf_counter(), math.nan
        self._loss, self._steps = torch.zeros((), device=self.device), 0

    @torch.no_grad()
    def on_train_batch_start(self, *_: Any) -> None:
        _assign(self.model.parameters(), self.set_aside)
        self.set_aside = []

    def training_step(self, batch: StaticBatch, index: int) -> Tensor:
        loss, scaler = None, self.predictor.scaler
        if len(batch.window) and not self.failure:
            try:
                loss = self.loss(self.model, scaler(batch), scaler)
            except SolverError as error:
                self.failure = str(error)
        if loss is None:
            # The other processes wait for a gradient; NaN tells them that this one has failed.
            loss = sum(p.sum() for p in self.parameters()) * torch.tensor(
                math.nan if self.failure else 0.0
            )
        if self.trainer.world_size > 1:
            # DDP averages over processes, but the loss is a mean over targets.
            count = (~batch.edge_target.isnan()).sum(dtype=torch.float32)
            mean = self.trainer.strategy.reduce(count.clone(), reduce_op="mean")
            loss = loss * count / mean.clamp(min=1e-9)
        self._loss += loss.detach()
        self._steps += 1
        return loss

    @torch.no_grad()
    def on_train_batch_end(self, *_: Any) -> None:
        if not self.recipe.averages_weights:
            return
        weights = list(self.model.parameters())
        self._average = self._average or [weight.clone() for weight in weights]
        rate = min(max(4 / len(self.loader), _SLOWEST_AVERAGE), 1)
        for average, weight in zip(self._average, weights, strict=True):
            average.lerp_(weight, rate)

    @torch.no_grad()
    def on_validation_start(self) -> None:
        """Goes on from the average of the last steps, whose error is lower and steadier."""
        _assign(self.model.parameters(), self._average)
        self._average = []
        self._errors = torch.zeros(2, len(self.dataset.targets), device=self.device)

    def validation_step(self, batch: StaticBatch, index: int) -> None:
        forecast = torch.full_like(batch.edge_target, math.nan)
        if len(forecast) and not self.failure:
            try:
                forecast = self.predictor.outlook(batch).median
            except SolverError as error:
                self.failure = str(error)
        observed = ~batch.edge_target.isnan()
        errors = (forecast - batch.edge_target).abs().where(observed, 0)
        self._errors += torch.stack([errors, observed]).sum((1, 2, 3)).to(self.device)

    def on_validation_epoch_end(self) -> None:
        self._val_mae = self._judge_weights()
        if not math.isfinite(self._val_mae):
            self.failure = self.failure or "the validation error is not finite"
        elif self.recipe.averages_weights:
            self._try_mean_of_epochs()
        self.log("val_mae", self._val_mae, prog_bar=True, batch_size=1)

    def _judge_weights(self) -> float:
        """The MAE of the validation steps so far. The weights are kept if it is the least yet."""
        total, count = self.trainer.strategy.reduce(self._errors, reduce_op="sum").cpu()
        self._errors = torch.zeros_like(self._errors)
        if not count.all():
            raise InputError(
                "The validation part has only missing or faulty readings, such as zeros on all "
                f"counters. Change {option('split')}."
            )
        # Each target counts alike, in the units of the first.
        scale = self.predictor.scaler.std[: len(self.dataset.targets)]
        mae = (total / count * scale[0] / scale).mean().item()
        if mae < self.best["val_mae"]:
            weights = {k: v.to("cpu", copy=True) for k, v in self.model.state_dict().items()}
            self.best = {"val_mae": mae, "epoch": len(self.history) + 1, "weights": weights}
        return mae

    def _try_mean_of_epochs(self) -> None:
        """Once epochs stop improving, their mean is often better, and stands in until the next."""
        weights, epoch = list(self.model.parameters()), len(self.history) + 1
        own = [weight.to("cpu", copy=True) for weight in weights]
        pairs = zip(self.mean_of_epochs or own, own, strict=True)
        self.mean_of_epochs = [mean.lerp(weight, 1 / epoch) for mean, weight in pairs]
        if self.best["epoch"] == epoch:
            return
        _assign(weights, self.mean_of_epochs)
        count = int(self.trainer.num_val_batches[0])
        for index, batch in enumerate(islice(self.val_dataloader(), count)):
            self.validation_step(batch, index)
        if (mae := self._judge_weights()) < self._val_mae:
            self._val_mae, self.set_aside = mae, own
        else:
            _assign(weights, own)

    def on_train_epoch_end(self) -> None:
        loss = float(self.trainer.strategy.reduce(self._loss, reduce_op="mean")) / self._steps
        if not math.isfinite(loss):
            self.failure = self.failure or "the training loss is not finite"
        self.log("train_loss", loss)
        row = {"epoch": len(self.history) + 1, "train_loss": loss, "val_mae": self._val_mae}
        self.history.append({**row, "seconds": time.perf_counter() - self._started})
        self.loader.set_epoch(len(self.history))
        self.trainer.should_stop |= self.finished
        if self.checkpoint is not None:
            self._write_checkpoint(self.checkpoint)
        if self.verbose and self.trainer.is_global_zero:
            line = (
                "epoch {epoch:>3}/{}  loss {train_loss:.4g}  val MAE {val_mae:.4g}  {seconds:.1f} s"
            )
            tqdm.write(line.format(self._epochs, **self.history[-1]), file=sys.stderr)

    @property
    def finished(self) -> bool:
        """Whether training has diverged, run out of patience or done all its epochs."""
        done = len(self.history)
        waited = done - self.best["epoch"]
        return bool(self.failure) or done >= self._epochs or waited >= self.recipe.patience

    def _write_checkpoint(self, path: Path) -> None:
        if not self.trainer.is_global_zero:
            return self.trainer.save_checkpoint(path, weights_only=False)  # only takes part
        with atomic_path(path) as partial:
            return self.trainer.save_checkpoint(partial, weights_only=False)


def _assign(weights: Iterable[Tensor], values: list[Tensor]) -> None:
    for weight, value in zip(weights, values, strict=False):
        weight.copy_(value)
