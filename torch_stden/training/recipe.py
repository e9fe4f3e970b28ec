"""How each model is trained: optimiser, schedule, augmentation and loss."""

import copy
from dataclasses import dataclass, fields, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.optim.lr_scheduler import LambdaLR, LRScheduler
from torch_geometric.data import Data

from ..data import Scaler
from ..nn.results import QUANTILES
from ..utils import InputError

_WARM_UP = 0.1
_MILESTONES = (20, 30, 40, 50)
_INTERVAL_WEIGHT = 0.2


@dataclass(frozen=True)
class Recipe:
    """Training settings. The defaults are those of the default model.

    Args:
        epochs: The most passes over the training windows.
        batch_size: Windows per step and process.
        lr: The highest learning rate.
        weight_decay: AdamW's weight decay.
        clip: The largest gradient norm.
        patience: Epochs without a better validation MAE before training stops.
        average: The decay of a moving average of the weights, or 0 for none.
        masking: The share of training windows from which inputs are removed at random.
        published: Whether to use the paper's optimiser, schedule and loss.
    """

    epochs: int = 14
    batch_size: int = 32
    lr: float = 0.004
    weight_decay: float = 0.01
    clip: float = 5.0
    patience: int = 20
    average: float = 0.0
    masking: float = 0.25
    published: bool = False

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size", "lr", "patience"):
            if not getattr(self, name) > 0:
                raise InputError(f"'{name}' must be positive (got {getattr(self, name)!r})")

    @classmethod
    def for_model(cls, model: Module, **overrides: Any) -> "Recipe":
        """The recipe that suits ``model``, with ``overrides`` applied."""
        names = [field.name for field in fields(cls)]
        for name in overrides.keys() - names:
            raise InputError(f"there is no training setting {name!r}; there are {names}")
        recipe = cls()
        if getattr(model, "is_published", False):
            recipe = cls(100, 32, lr=0.01, weight_decay=0, average=0, masking=0, published=True)
        return replace(recipe, **overrides)

    def optimizer(
        self, model: Module, steps_per_epoch: int
    ) -> tuple[torch.optim.Optimizer, LRScheduler]:
        """The optimiser, and a scheduler to step after every batch."""
        optimizer = torch.optim.AdamW(
            model.parameters(),
            self.lr,
            eps=1e-3 if self.published else 1e-8,
            weight_decay=self.weight_decay,
            fused=True,
        )

        def factor(step: int) -> float:
            if self.published:
                return 0.1 ** sum(step // steps_per_epoch >= epoch for epoch in _MILESTONES)
            done = (step + 1) / (self.epochs * steps_per_epoch + 1)
            return max(min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP)), 0)

        return optimizer, LambdaLR(optimizer, factor)

    def loss(self, model: Any, batch: Data, scaler: Scaler) -> Tensor:
        """The masked MAE of a scaled batch, plus the pinball loss of the model's interval."""
        batch = self._remove_inputs(batch) if self.masking else batch
        flow, widths = model.decode(batch) if hasattr(model, "decode") else (model(batch), None)
        observed = (batch.edge_target == batch.edge_target).to(batch.edge_target.dtype)
        error = batch.edge_target.nan_to_num() - flow
        loss = error.abs()
        if self.published:  # in real units, which matters beside Adam's large eps
            loss = loss * scaler.std[: flow.size(-1)].to(flow.device, non_blocking=True)
        if widths is not None:
            # The interval fits around the forecast, and does not move it.
            excess = torch.stack([-error.detach(), error.detach()]) - widths
            pinball = excess.relu() - QUANTILES[0] * excess
            loss = loss + _INTERVAL_WEIGHT * pinball.sum(0)
        return (loss * observed).sum() / observed.sum().clamp(min=1)

    def _remove_inputs(self, batch: Data) -> Data:
        return copy.copy(batch)
