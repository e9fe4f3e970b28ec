"""How each model is trained: optimiser, schedule, augmentation and loss."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

import torch
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR, LRScheduler
from torch_geometric.data import Data

from ..data import Scaler, StaticBatch
from ..errors import InputError
from ..nn import STDEN
from ..nn.kernels.dense import varying_shapes
from ..nn.models.results import QUANTILES
from ..ops.missing import zero_filled
from .augmentation import disrupt

_WARM_UP = 0.1
_MILESTONES = (20, 30, 40, 50)
_INTERVAL_WEIGHT = 0.2
# The ODE sees many edges at once, enough to recognise a training window, so it is held back.
_FIELD_LR, _FIELD_DECAY = 0.3, 10
_PIECE_ROWS = 2**15  # windows times edges


@dataclass(frozen=True)
class Recipe:
    """Training settings. The defaults are those of the default model.

    Args:
        epochs: The most passes over the training windows.
        batch_size: Windows per step and process.
        lr: The highest learning rate. Unless ``published``, the ODE gets 0.3 times this.
        weight_decay: AdamW's weight decay. Unless ``published``, the ODE gets ten times this.
        clip: The largest gradient norm.
        patience: Epochs without a better validation MAE before training stops.
        masking: The share of training windows from which inputs are removed at random. Unless
            it is 0, closures and detours are imitated too.
        published: Whether to use the paper's optimiser, schedule and loss.
    """

    epochs: int = 12
    batch_size: int = 32
    lr: float = 0.008
    weight_decay: float = 0.1
    clip: float = 1.0
    patience: int = 20
    masking: float = 0.4
    published: bool = False

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size", "lr", "patience"):
            if not getattr(self, name) > 0:
                raise InputError(f"'{name}' must be positive (got {getattr(self, name)!r})")

    @classmethod
    def for_model(cls, model: STDEN, **overrides: Any) -> "Recipe":
        """The recipe that suits ``model``, with ``overrides`` applied."""
        names = [field.name for field in fields(cls)]
        for name in overrides.keys() - names:
            raise InputError(f"there is no training setting {name!r}; there are {names}")
        recipe = cls()
        if model.is_published:
            recipe = cls(100, 32, lr=0.01, weight_decay=0, clip=5, masking=0, published=True)
        return replace(recipe, **overrides)

    def optimizer(
        self, model: STDEN, steps_per_epoch: int
    ) -> tuple[torch.optim.Optimizer, LRScheduler]:
        """The optimiser, and a scheduler to step after every batch."""
        # Decay would raise a scalar such as the logarithm of the continuity equation's rate.
        field = [] if self.published else [p for p in model.ode.parameters() if p.dim()]
        others = [p for p in model.parameters() if all(p is not own for own in field)]
        held_back = {"lr": _FIELD_LR * self.lr, "weight_decay": _FIELD_DECAY * self.weight_decay}
        groups: list[dict[str, Any]] = [{"params": others}, {"params": field, **held_back}]
        optimizer = torch.optim.AdamW(
            groups,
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

    def loss(self, model: STDEN, batch: Data, scaler: Scaler) -> Tensor:
        """The masked MAE of a scaled batch, plus the pinball loss of the model's interval.

        On a CPU, a large static batch is differentiated a few windows at a time. The gradient is
        the same, and its tensors stay small enough for the allocator to reuse.
        """
        batch = disrupt(batch, scaler, self.masking) if self.masking else batch
        count = zero_filled(batch.edge_target)[1].sum().clamp(min=1)
        pieces = [batch]
        if isinstance(batch, StaticBatch) and count.is_cpu and torch.is_grad_enabled():
            pieces = batch.split(max(_PIECE_ROWS // batch.edge_target.size(1), 1))
        losses = (self._total(model, piece, scaler) / count for piece in pieces)
        return next(losses) if len(pieces) == 1 else _accumulate(losses, model)

    def _total(self, model: STDEN, batch: Data, scaler: Scaler) -> Tensor:
        with varying_shapes("edge_seed" in batch):  # a sampled subgraph
            flow, widths = model.decode(batch)
        # The copy takes the forecast's memory layout, which speeds up all that follows.
        target = torch.empty_like(flow, dtype=batch.edge_target.dtype).copy_(batch.edge_target)
        target, observed = zero_filled(target)
        error = target - flow
        loss = error.abs()
        if self.published:  # in real units, which matters beside Adam's large eps
            loss = loss * scaler.std[: flow.size(-1)].to(flow.device, non_blocking=True)
        if widths is not None:
            # The interval fits around the forecast, and does not move it.
            (below, above), error = widths.unbind(), error.detach()
            outside = (error - above).relu() + (-error - below).relu()
            pinball = torch.add(outside, below + above, alpha=QUANTILES[0])
            loss = torch.add(loss, pinball, alpha=_INTERVAL_WEIGHT)
        return (loss * observed).sum()


def _accumulate(losses: Iterator[Tensor], model: STDEN) -> Tensor:
    """The sum of ``losses``, with its gradient, freeing each one's graph before making the next."""
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    total, gradients = torch.zeros(()), [torch.zeros_like(weight) for weight in weights]
    for loss in losses:
        with torch.autocast("cpu", enabled=False):
            parts = torch.autograd.grad(loss, weights, materialize_grads=True)
        for gradient, part in zip(gradients, parts, strict=True):
            gradient += part
        total = total + loss.detach()
    link = torch.stack([(w * g).sum() for w, g in zip(weights, gradients, strict=True)]).sum()
    return total + (link - link.detach())
