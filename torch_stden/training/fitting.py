"""Runs Lightning's trainer with defaults that leave no files and no noise behind."""

import inspect
import logging
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from ..errors import InputError
from ..nn import SolverError
from .callbacks import ExitOnSigterm, FitProgress
from .cluster import as_list, launcher_settings, slurm_undetected
from .module import ForecastModule
from .recipe import Recipe


def make_trainer(recipe: Recipe, options: dict[str, Any]) -> Trainer:
    """A trainer for ``recipe``; ``options`` take precedence over our defaults."""
    unknown = sorted(set(options) - set(inspect.signature(Trainer).parameters))
    if unknown:
        raise InputError(
            f"{unknown[0]!r} is a setting of neither the recipe ({', '.join(vars(recipe))}) nor "
            "Lightning's Trainer. Settings of the model go in 'model_options'."
        )
    if str(options.get("precision")).startswith("16"):
        raise InputError("float16 training is not supported. Use precision='bf16-mixed'.")
    callbacks = [*as_list(options.get("callbacks")), ExitOnSigterm()]
    settings = {
        "accelerator": "cuda" if torch.cuda.is_available() else "cpu",
        "max_epochs": recipe.epochs,
        "gradient_clip_val": recipe.clip or None,
        "logger": False,
        "log_every_n_steps": 1,
        "enable_checkpointing": any(isinstance(callback, Checkpoint) for callback in callbacks),
        "enable_model_summary": False,
        "num_sanity_val_steps": 0,
        "use_distributed_sampler": False,
        "inference_mode": False,
        **launcher_settings(options),
    }
    if not any(isinstance(callback, ProgressBar) for callback in callbacks):
        # A log file gets the line per epoch and no bar.
        shown = settings.get("enable_progress_bar", True) and sys.stderr.isatty()
        settings["enable_progress_bar"] = shown
        callbacks += [FitProgress()] if shown else []
    try:
        with _quiet(), slurm_undetected():
            return Trainer(**{**settings, "callbacks": callbacks})
    except (MisconfigurationException, ValueError) as error:
        raise InputError(f"The trainer cannot be set up: {error}") from error


def train(trainer: Trainer, module: ForecastModule, resume: dict[str, Any] | None) -> None:
    """Trains ``module``, from the checkpoint ``resume`` if given, and loads its best weights."""
    if resume is not None:
        module.load_state_dict(resume["state_dict"])
    if resume is None or not module.finished:
        path = None if resume is None else module.checkpoint
        try:
            with _quiet(), slurm_undetected():
                trainer.fit(module.train(), ckpt_path=path, weights_only=True)
        except SolverError as error:  # from the adjoint's backward pass
            module.failure = str(error)
        except SystemExit as stop:
            if isinstance(stop.__context__, KeyboardInterrupt):  # Lightning makes it status 1
                raise stop.__context__ from None
            if trainer.received_sigterm:  # before the first step
                sys.exit(128 + signal.SIGTERM)
            raise
    best = module.best
    if module.failure:
        message = f"Training diverged: {module.failure.rstrip('.')}. Try a lower 'lr'."
        if best["weights"] is None:
            if module.checkpoint is not None and trainer.is_global_zero:
                module.checkpoint.unlink(missing_ok=True)
            raise InputError(f"{message} No epoch had finished, so there are no weights to keep.")
        warnings.warn(
            f"{message} Keeping the best weights, of epoch {best['epoch']}.", stacklevel=3
        )
    if best["weights"] is not None:
        module.model.load_state_dict(best["weights"])
    module.model.to(trainer.strategy.root_device)


@contextmanager
def _quiet() -> Iterator[None]:
    """Hides Lightning's tips and its report of the hardware."""
    loggers = [logging.getLogger(f"lightning.{name}") for name in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.WARNING)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*LeafSpec")  # Lightning's use of torch
            warnings.filterwarnings("ignore", message=".*sync_dist=True")  # already reduced
            warnings.filterwarnings("ignore", message="The `srun` command is available")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
