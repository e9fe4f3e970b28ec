"""How each model is trained: optimiser, schedule, augmentation and loss."""

import copy
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR, LRScheduler
from torch_geometric.data import Data

from ..data import Scaler
from ..nn import STDEN
from ..nn.results import QUANTILES
from ..utils import InputError
from ..utils.missing import zero_filled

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
        masking: The share of training windows from which inputs are removed at random.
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

    def loss(self, model: STDEN, batch: Data, scaler: Scaler) -> Tensor:
        """The masked MAE of a scaled batch, plus the pinball loss of the model's interval."""
        batch = remove_inputs(batch, self.masking) if self.masking else batch
        flow, widths = model.decode(batch)
        # The copy takes the forecast's memory layout, which speeds up all that follows.
        target, observed = zero_filled(
            torch.empty_like(flow, dtype=batch.edge_target.dtype).copy_(batch.edge_target)
        )
        error = target - flow
        loss = error.abs()
        if self.published:  # in real units, which matters beside Adam's large eps
            loss = loss * scaler.std[: flow.size(-1)].to(flow.device, non_blocking=True)
        if widths is not None:
            # The interval fits around the forecast, and does not move it.
            for excess in (-error.detach() - widths[0], error.detach() - widths[1]):
                pinball = torch.sub(excess.relu(), excess, alpha=QUANTILES[0])
                loss = torch.add(loss, pinball, alpha=_INTERVAL_WEIGHT)
        return (loss * observed).sum() / observed.sum().clamp(min=1)


def remove_inputs(batch: Data, share: float) -> Data:
    """Imitates outages in a static batch, so that a model learns to forecast through them.

    A ``share`` of the windows lose up to half of their inputs. In every window, 4% of the edges
    lose their history. Half of those, and a tenth of the windows, lose the longer past.
    """
    if batch.edge_flow.dim() != 4:
        raise InputError("'masking' needs a static batch, as WindowLoader yields; or set it to 0")
    batch = copy.copy(batch)
    windows, edges = batch.edge_flow.shape[:2]
    draw = partial(torch.rand, device=batch.edge_flow.device)
    rate = (draw(windows, 1) < share) * draw(windows, 1) / 2
    outage = draw(windows, edges)
    no_past = ((outage < 0.02) | (draw(windows, 1) < 0.1)).float()
    rates = {
        "edge_flow": rate + (outage < 0.04),
        "edge_context": rate + no_past,
        "edge_trend": no_past,
    }
    for key in filter(batch.__contains__, rates):
        values = batch[key].movedim(1, -2)  # as the loader lays it out in memory
        # All windows share one draw per value, which is far cheaper than one each.
        threshold = rates[key].view(windows, *[1] * (values.dim() - 3), edges, 1)
        lost = draw(*values.shape[1:-1], 1) < threshold
        batch[key] = values.masked_fill(lost, torch.nan).movedim(-2, 1)
    return batch
