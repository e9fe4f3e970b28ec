"""Disruptions that training data has too few of, imitated in a scaled static batch."""

import copy
from functools import partial

import torch
from torch import Tensor
from torch_geometric.data import Data

from ..errors import InputError
from ..features.declared import CONTEXTS
from ..ops.missing import nanmean

_DIVERTED_EDGES, _ENDED_EDGES, _DIVERTED_WINDOWS = 0.05, 0.02, 0.03
_FARTHEST_ZERO = 30  # in a series' scale; or a level such as 1000 ± 1 would swamp the loss


def disrupt(batch: Data, share: float) -> Data:
    """Applies both disruptions; a ``share`` of the windows lose inputs."""
    if batch.edge_flow.dim() != 4:
        raise InputError("'masking' needs a static batch, as WindowLoader yields; or set it to 0")
    if "edge_scale" in batch:
        batch = divert_flows(batch)
    return remove_inputs(batch, share)


def divert_flows(batch: Data) -> Data:
    """Imitates closures, detours and growth, so that a model follows a change and its end.

    In every window, 5% of the edges have their flows multiplied by a factor from 0 to 4, as do
    all edges in 3% of the windows, by 0.5 to 1.7. The change has lasted hours to weeks. Two in
    five of the single edges have been back to normal for up to a week.
    """
    batch, flow = copy.copy(batch), batch.edge_flow
    chosen, size, age, end = torch.rand(4, *flow.shape[:2], 1, 1, device=flow.device)
    together, common_size, common_age = torch.rand(3, len(flow), 1, 1, 1, device=flow.device)
    together = together < _DIVERTED_WINDOWS
    change = (chosen < _DIVERTED_EDGES) * (4 * (size - 0.15).clamp(min=0) ** 2 / 0.85**2 - 1)
    change = change.where(~together, 1.2 * common_size - 0.5)
    has_ended = (chosen < _ENDED_EDGES) & ~together
    # How many days ago it ended, and began.
    ended = has_ended * 0.15 * 40**end
    began = ended + 0.25 * 64 ** age.where(~together, common_age)
    usual, scale = batch.edge_profile - batch.edge_zero, batch.edge_scale
    change = change * (_FARTHEST_ZERO * scale[:, :, :1] / scale[:, :, 2:]).nan_to_num(1).clamp(
        max=1
    )
    # A batch does not know its step, so every history is taken to span half a day.
    ago = torch.linspace(0.5, 0, flow.size(2), device=flow.device).unsqueeze(1)
    for key, is_changed in (("edge_flow", ago >= ended), ("edge_target", ~has_ended)):
        channels = slice(batch[key].size(-1))
        moved = batch[key] - batch.edge_zero[..., channels]
        batch[key] = torch.addcmul(batch[key], moved, change[..., channels] * is_changed)
    lately = began.clamp(max=1) - ended.clamp(max=1)
    shift = (batch.edge_trend + scale[:, :, 2:]) * change * lately
    batch.edge_trend = batch.edge_trend + shift
    unrest = scale[:, :, 1:2].hypot(shift)
    batch.edge_scale = torch.cat([scale[:, :, :1], unrest, scale[:, :, 2:]], 2)
    if "edge_context" in batch:
        delay = flow.new_tensor(list(CONTEXTS.values())[: batch.edge_context.size(2)]).unsqueeze(1)
        shown = (1 / (1 + (delay / began) ** 2) - 1 / (1 + (delay / ended) ** 2)) * change
        context = batch.edge_context
        batch.edge_context = context.addcmul(context + usual.unsqueeze(2), shown.unsqueeze(3))
    return batch


def remove_inputs(batch: Data, share: float) -> Data:
    """Imitates outages and short feeds, so that a model learns to forecast through them.

    A ``share`` of the windows lose up to half of their history. In every window, 4% of the edges
    lose it all. Half of those, and one window in twenty, lose the longer past, and each context is
    lost one time in twenty.
    """
    batch, flow = copy.copy(batch), batch.edge_flow
    windows, edges, history, _ = flow.shape
    draw = partial(torch.rand, device=flow.device)
    rate = (draw(windows, 1, 1, 1) < share) * draw(windows, 1, 1, 1) / 2
    outage = draw(windows, edges, 1, 1)
    lost = draw(windows, history, edges, 1).transpose(1, 2) < rate + (outage < 0.04)
    batch.edge_flow = _without(flow, lost)
    no_past = (outage < 0.02) | (draw(windows, 1, 1, 1) < 0.05)
    if "edge_trend" in batch and "edge_profile" in batch:
        short = nanmean(batch.edge_flow - batch.edge_profile[:, :, :history], 2).unsqueeze(2)
        batch.edge_trend = short.where(no_past, batch.edge_trend)
    if "edge_context" in batch:
        lost = draw(windows, batch.edge_context.size(2), edges, 1, 1).transpose(1, 2) < 0.05
        batch.edge_context = _without(batch.edge_context, lost | no_past.unsqueeze(2))
    return batch


def _without(values: Tensor, lost: Tensor) -> Tensor:
    """Adding keeps the memory layout, and is faster than filling."""
    return values + values.new_zeros(()).where(~lost, torch.nan)
