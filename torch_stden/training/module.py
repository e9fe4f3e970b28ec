import math
import sys
import time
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
from ..evaluation.batching import inference_batch
from ..evaluation.metrics import ForecastErrors
from ..evaluation.predictor import Predictor
from ..io import atomic_path
from ..loader import PatchLoader, WindowLoader
from ..nn import SolverError
from .recipe import Recipe


class ForecastModule(LightningModule):
    """Trains a model by a recipe, and keeps the weights with the least validation error.

    An epoch depends only on the seed, its number and the checkpoint before it, so a resumed run
    ends as an uninterrupted one does.

    Args:
        predictor: The model, with its scaling and clipping.
        dataset: Its training and validation windows are used.
        recipe: The loss, optimiser and limits.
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
        self.errors = ForecastErrors(len(dataset.observed), dataset.horizon, len(dataset.targets))
        self.history: list[dict[str, float]] = []
        self.best: dict[str, Any] = {"val_mae": math.inf, "epoch": 0, "weights": None}
        if any(map(is_lazy, self.model.parameters())):
            predictor(dataset.batch([0]))
        self.failure: str | None = None

    def get_extra_state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("history", "best", "failure")}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["identity"] = self.identity

    def train_dataloader(self) -> WindowLoader:
        kind: Any = PatchLoader if self.patches else WindowLoader
        options = {"batch_size": self.recipe.batch_size, "seed": self.seed}
        options |= self.patches or {"shuffle": True}
        self.loader = kind(self.dataset, self.dataset.windows("train"), **options, **self._process)
        self.loader.set_epoch(len(self.history))
        return self.loader

    def val_dataloader(self) -> WindowLoader:
        size = inference_batch(self.dataset)
        return WindowLoader(self.dataset, self.dataset.windows("val"), size, **self._process)

    @property
    def _process(self) -> dict[str, Any]:
        return {"rank": self.global_rank, "world_size": self.trainer.world_size}

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        return self.predictor.move(batch, device)

    def configure_optimizers(self) -> Any:
        steps = math.ceil(self.trainer.estimated_stepping_batches / self.recipe.epochs)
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

    def training_step(self, batch: StaticBatch, index: int) -> Tensor:
        loss, scaler = None, self.predictor.scaler
        if len(batch.window) and not self.failure:
            try:
                loss = self.recipe.loss(self.model, scaler(batch), scaler)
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

    def validation_step(self, batch: StaticBatch, index: int) -> None:
        forecast = torch.full_like(batch.edge_target, math.nan)
        if len(forecast) and not self.failure:
            try:
                forecast = self.predictor(batch).mean
            except SolverError as error:
                self.failure = str(error)
        self.errors.update(forecast, batch.edge_target)

    def on_validation_epoch_end(self) -> None:
        seen = self.errors.compute()["overall"]
        self.errors.reset()
        # Each target counts alike, in the units of the first.
        scale = self.predictor.scaler.std[: len(self.dataset.targets)]
        self._val_mae = (seen["mae"].cpu() * scale[0] / scale).mean().item()
        self.log("val_mae", self._val_mae, prog_bar=True, batch_size=1)
        if not math.isfinite(self._val_mae):
            self.failure = self.failure or "the validation error is not finite"
        elif self._val_mae < self.best["val_mae"]:
            weights = {k: v.to("cpu", copy=True) for k, v in self.model.state_dict().items()}
            self.best = {"val_mae": self._val_mae, "epoch": len(self.history) + 1}
            self.best["weights"] = weights

    def on_train_epoch_end(self) -> None:
        loss = float(self.trainer.strategy.reduce(self._loss, reduce_op="mean")) / self._steps
        if not math.isfinite(loss):
            self.failure = self.failure or "the training loss is not finite"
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
            tqdm.write(line.format(self.recipe.epochs, **self.history[-1]), file=sys.stderr)

    @property
    def finished(self) -> bool:
        """Whether training has diverged, run out of patience or done all its epochs."""
        done = len(self.history)
        waited = done - self.best["epoch"]
        return bool(self.failure) or done >= self.recipe.epochs or waited >= self.recipe.patience

    def _write_checkpoint(self, path: Path) -> None:
        if not self.trainer.is_global_zero:
            return self.trainer.save_checkpoint(path, weights_only=False)  # only takes part
        with atomic_path(path) as partial:
            return self.trainer.save_checkpoint(partial, weights_only=False)
