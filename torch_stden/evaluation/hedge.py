"""A safety net for a model that has seen too few days: a mix with a forecast that needs none."""

import math
from collections.abc import Iterable

import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data

from ..data import FlowDataset
from ..features.declared import CONTEXTS

_FEW_DAYS = 15  # until then, training shows too little of a week before
_ENOUGH_DAYS, _ENOUGH_WINDOWS = 8, 36
_SHARES = torch.linspace(0, 1, 5)
_LEAST_GAIN = 0.02  # validation is noisy, so a tie goes to the model
# Powers of a rule's error on all series, and on one; a tenth more on both halves its weight.
_SHARPNESS, _OWN_SHARPNESS = 5, 2
_FADING = 0.9  # of a deviation, with each step
_DAYS = [list(CONTEXTS).index(name) for name in ("yesterday", "same weekday")]


def has_few_days(dataset: FlowDataset) -> bool:
    return _training_days(dataset) < _FEW_DAYS


def confidence(dataset: FlowDataset) -> float:
    """Below 1 if training has not seen every weekday, or validation has few windows."""
    windows = len(dataset.windows("val"))
    return min(_training_days(dataset) / _ENOUGH_DAYS, windows / _ENOUGH_WINDOWS, 1)


def _training_days(dataset: FlowDataset) -> float:
    step = dataset.step  # without timestamps, there are no days to lack
    return math.inf if step is None else dataset.train_steps * step / pd.Timedelta(days=1)


def hedged(forecast: Tensor, batch: Data, share: Tensor) -> Tensor:
    """The ``share`` ``[F]`` of ``forecast``, and :func:`untrained_forecast` for the rest."""
    return untrained_forecast(batch, forecast.size(-1)).lerp(forecast, share)


def best_share(forecasts: Iterable[tuple[Tensor, Data]]) -> Tensor:
    """The model's share with the least MAE on the batches, in quarters."""
    errors = []
    for forecast, batch in forecasts:
        mixes = hedged(forecast, batch, _SHARES.view(-1, 1, 1, 1, 1))
        errors.append((mixes - batch.edge_target).abs().nansum((1, 2, 3)))
    total = torch.stack(errors).sum(0)
    total[-1] *= 1 - _LEAST_GAIN
    return _SHARES[total.argmin(0)]


def untrained_forecast(batch: Data, targets: int) -> Tensor:
    """Simple rules, each weighted by how well it has just done on the window's own history.

    A day is expected to go like the profile, yesterday or the same weekday. The rules are that
    day, the latest reading, and that day plus the latest deviation from it.
    """
    flow, day = (batch[key][..., :targets].cpu() for key in ("edge_flow", "edge_profile"))
    history = flow.size(2)
    if "edge_context" in batch and batch.edge_context.size(2) == len(CONTEXTS):
        changes = batch.edge_context[..., :targets][:, :, _DAYS].cpu().nan_to_num().unbind(2)
        days = torch.stack([day, *(day + change for change in changes)])
        day = (_trust(days[..., :history, :] - flow) * days).sum(0)
    past, ahead = day[:, :, :history], day[:, :, history:]
    filled = flow.where(flow == flow, past)
    deviation, trusts = filled - past, []
    for lag in range(1, min(max(history // 2, 1), ahead.size(2)) + 1):
        usual = past[:, :, lag:]
        tried = torch.stack([usual, filled[:, :, :-lag], usual + deviation[:, :, :-lag]])
        trusts.append(_trust(tried - flow[:, :, lag:]))
    lead = torch.arange(ahead.size(2))
    carried = ahead + deviation[:, :, -1:] * _FADING ** (lead + 1).unsqueeze(1)
    rules = torch.stack([ahead, filled[:, :, -1:].expand_as(ahead), carried])
    return (torch.cat(trusts, 3)[:, :, :, lead.clamp(max=len(trusts) - 1)] * rules).sum(0)


def _trust(errors: Tensor) -> Tensor:
    """Weights ``[rules, B, M, 1, F]`` from ``[rules, B, M, steps, F]``."""
    sums = errors.abs().nansum(3, keepdim=True)
    own = sums / sums.mean(0)
    common = own.nanmean(2, keepdim=True).nan_to_num(1).clamp(min=1e-6)
    doubt = _SHARPNESS * common.log() + _OWN_SHARPNESS * (own.nan_to_num(1) + 0.05).log()
    return (-doubt).softmax(0)
