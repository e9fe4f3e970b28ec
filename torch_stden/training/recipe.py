"""How each model is trained: length, optimiser, schedule, augmentation and loss."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import Embedding, Module
from torch.optim.lr_scheduler import LambdaLR, LRScheduler
from torch_geometric.data import Data

from ..data import Scaler
from ..errors import InputError, option
from ..evaluation.predictor import decode, is_adaptive
from ..nn.kernels.dense import varying_shapes
from ..nn.models.results import QUANTILES
from ..ops.missing import zero_filled
from .augmentation import disrupt
from .muon import MuonAdamW

Loss = Callable[[Tensor, Tensor], Tensor]

_WARM_UP = 0.1
_MILESTONES = (20, 30, 40, 50)
_INTERVAL_WEIGHT = 0.2
_MUON_LR, _MUON_SIZE = 2.5, 16
# The ODE sees many edges at once, enough to recognise a training window, so it is held back.
_FIELD_LR, _FIELD_DECAY = 0.3, 1
_LEAST_DECAY, _MOST_DECAY, _HARMLESS_REPEATS = 0.1, 30, 35
_MOST_WEIGHT = 4  # a large series counts at most this many times as much as the middle one
_STEP_ROWS, _MOST_WINDOWS = 2560, 64  # a row is one series in one window
_EPOCHS, _FEWEST_STEPS, _MOST_STEPS, _MOST_ROWS = 10, 200, 4000, 2**24


@dataclass(frozen=True)
class Recipe:
    """Training settings, for the default model and for any module of your own.

    Args:
        epochs: The most passes over the training windows. By default, there are ten epochs, of a
            length that grows with the square root of the data.
        batch_size: Windows per step and process. By default, those with about 2,500 series.
        lr: The highest learning rate of AdamW. The ODE gets 0.3 times this, and matrices of 16 or
            more rows and columns take Muon's steps, at 2.5 times this.
        weight_decay: The decoupled weight decay; the ODE's is 1 more, and that of biases at most
            0.1. The default is 0.1. For the default model it rises to 30 on little data.
        clip: The largest gradient norm.
        patience: Epochs without a better validation MAE before training stops.
        masking: The share of training windows from which inputs are removed at random. Unless
            it is 0, closures, detours and growth are imitated too.
        epoch_steps: The steps in an epoch, if that is not one pass.
    """

    epochs: int | None = None
    batch_size: int | None = None
    lr: float = 0.008
    weight_decay: float | None = None
    clip: float = 1.0
    patience: int = 5
    masking: float = 0.4
    epoch_steps: int | None = None

    averages_weights: ClassVar[bool] = True  # over the end of each epoch
    row_bytes: ClassVar[float] = 8e3  # the memory that a step takes for one edge and window

    def __post_init__(self) -> None:
        for field in fields(self):
            value, whole = getattr(self, field.name), field.type == int | None or field.type is int
            if value is None and field.default is None:
                continue
            allowed: Any = Integral if whole else Real
            if not isinstance(value, allowed):
                kind = "a whole number" if whole else "a number"
                raise InputError(f"{option(field.name)} must be {kind} (got {value!r}).")
            if (whole or field.name == "lr") and not value > 0:
                raise InputError(f"{option(field.name)} must be positive (got {value!r}).")
            object.__setattr__(self, field.name, int(value) if whole else float(value))

    @staticmethod
    def for_model(model: Module, **overrides: Any) -> Recipe:
        """The recipe that suits ``model``, with ``overrides`` applied."""
        names = [field.name for field in fields(Recipe)]
        for name in overrides.keys() - names:
            raise InputError(f"there is no training setting {name!r}; there are {names}")
        if getattr(model, "preset", None) == "published":
            return PublishedRecipe(**overrides)
        # The strong decay leaves the default model its profile; another could be left nothing.
        if not is_adaptive(model):
            overrides.setdefault("weight_decay", _LEAST_DECAY)
        return Recipe(**overrides)

    def sized_for(self, windows: int, series: int, patch: int, horizon: int) -> Recipe:
        """Settles what is left open, for steps that each see ``patch`` of the series."""
        size = min(max(round(_STEP_ROWS / patch), 2), _MOST_WINDOWS)
        steps = min(1.5 * math.sqrt(windows * series), _MOST_STEPS, _MOST_ROWS / (size * patch))
        length = math.ceil(max(steps, _FEWEST_STEPS) / _EPOCHS)
        repeats = _EPOCHS * length * size * patch * horizon / max(windows * series, 1)
        decay = min(_LEAST_DECAY * max(repeats / _HARMLESS_REPEATS, 1) ** 2, _MOST_DECAY)
        return replace(
            self,
            batch_size=self.batch_size or size,
            epochs=self.epochs or _EPOCHS,
            epoch_steps=self.epoch_steps or (None if self.epochs else length),
            weight_decay=round(decay, 2) if self.weight_decay is None else self.weight_decay,
        )

    def optimizer(
        self, model: Module, steps_per_epoch: int
    ) -> tuple[torch.optim.Optimizer, LRScheduler]:
        """The optimiser, and a scheduler to step after every batch."""
        decay = _LEAST_DECAY if self.weight_decay is None else self.weight_decay
        tables = {module.weight for module in model.modules() if isinstance(module, Embedding)}
        groups: dict[str, dict[str, Any]] = {
            "matrices": {"muon": _MUON_LR},
            "field": {"lr": _FIELD_LR * self.lr, "weight_decay": _FIELD_DECAY + decay},
            # Under a strong decay, the biases remain as a small linear model.
            "biases": {"weight_decay": min(decay, _LEAST_DECAY)},
            "others": {},
        }
        for name, weight in model.named_parameters():
            if name.startswith("ode.") and weight.dim() > 0:
                kind = "field"
            elif weight.dim() == 2 and min(weight.shape) >= _MUON_SIZE and weight not in tables:
                kind = "matrices"
            else:
                kind = "biases" if weight.dim() < 2 else "others"
            groups[kind].setdefault("params", []).append(weight)
        used = [group for group in groups.values() if "params" in group]
        optimizer = MuonAdamW(used, self.lr, (0.9, 0.99), weight_decay=decay, fused=True)

        def factor(step: int) -> float:
            done = (step + 1) / ((self.epochs or _EPOCHS) * steps_per_epoch + 1)
            return max(min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP)), 0)

        return optimizer, LambdaLR(optimizer, factor)

    def loss(
        self,
        model: Module,
        batch: Data,
        scaler: Scaler,
        floor: Tensor | None = None,
        criterion: Loss | None = None,
    ) -> Tensor:
        """The weighted MAE of a scaled batch, plus the pinball loss of the model's interval.

        Args:
            model: Maps the batch to flows.
            batch: A static batch, as ``scaler`` returned it.
            scaler: Converts to real units.
            floor: The least possible value of each target, at which forecasts will be clipped.
            criterion: Replaces the MAE. It gets the forecasts and the observed targets.
        """
        batch = disrupt(batch, self.masking) if self.masking else batch
        with varying_shapes("edge_seed" in batch):  # a sampled subgraph
            flow, widths = decode(model, batch)
        # The copy takes the forecast's memory layout, which speeds up all that follows.
        target = torch.empty_like(flow, dtype=batch.edge_target.dtype).copy_(batch.edge_target)
        target, observed = zero_filled(target)
        weight = observed * self._weights(batch, scaler) / observed.sum().clamp(min=1)
        error = clipped = target - flow
        if floor is not None:
            room = target - scaler.forward(floor.to(target))
            clipped = error.minimum(room)
            error = error.where(room > 0, clipped)
        if criterion is None:
            loss = (error.abs() * weight).sum()
        else:
            pair = (scaler.inverse(values)[observed > 0] for values in (flow, target))
            loss = criterion(*pair).mean() if observed.any() else 0 * flow.sum()
        if widths is not None:
            # The interval fits around the forecast, and does not move it.
            (below, above), error = widths.unbind(), clipped.detach()
            outside = (error - above).relu() + (-error - below).relu()
            pinball = torch.add(outside, below + above, alpha=QUANTILES[0])
            loss = loss + _INTERVAL_WEIGHT * (pinball * weight).sum()
        return loss

    def _weights(self, batch: Data, scaler: Scaler) -> Tensor | float:
        """Errors count in real units, but no series dwarfs the rest or vanishes beside it."""
        if "edge_scale" not in batch:
            return 1.0
        scale = batch.edge_scale[..., :1, : batch.edge_target.size(-1)]
        middle = scale.flatten(0, -2).nanmedian(0).values
        return ((scale / middle).clamp(1 / _MOST_WEIGHT, _MOST_WEIGHT) / scale).nan_to_num()


@dataclass(frozen=True)
class PublishedRecipe(Recipe):
    """The paper's training: Adam, a tenth of the rate at epochs 20 to 50, and the plain MAE."""

    epochs: int | None = 100
    batch_size: int | None = 32
    lr: float = 0.01
    weight_decay: float | None = 0
    clip: float = 5
    patience: int = 20
    masking: float = 0

    averages_weights = False
    row_bytes = 20e3

    def optimizer(
        self, model: Module, steps_per_epoch: int
    ) -> tuple[torch.optim.Optimizer, LRScheduler]:
        options: dict[str, Any] = {
            "eps": 1e-3,
            "weight_decay": self.weight_decay or 0,
            "fused": True,
        }
        optimizer = torch.optim.AdamW(model.parameters(), self.lr, **options)

        def factor(step: int) -> float:
            return 0.1 ** sum(step // steps_per_epoch >= epoch for epoch in _MILESTONES)

        return optimizer, LambdaLR(optimizer, factor)

    def _weights(self, batch: Data, scaler: Scaler) -> Tensor:
        """Real units, which matter beside Adam's large eps."""
        target = batch.edge_target
        return scaler.std[: target.size(-1)].to(target.device, non_blocking=True)
