"""Disruptions that training data has too few of, imitated in a scaled static batch."""

import copy
from functools import partial

import torch
from torch import Tensor
from torch_geometric.data import Data

from ..data import Scaler
from ..errors import InputError

_DIVERTED = 0.03
_LARGEST_FACTOR = 2.5
_FARTHEST_ZERO = 3  # in standard deviations; or a level such as 1000 ± 1 would swamp the loss


def disrupt(batch: Data, scaler: Scaler, share: float) -> Data:
    """Applies :func:`divert_flows`, and then :func:`remove_inputs` to a ``share`` of windows."""
    if batch.edge_flow.dim() != 4:
        raise InputError("'masking' needs a static batch, as WindowLoader yields; or set it to 0")
    return remove_inputs(divert_flows(batch, scaler), share)


def divert_flows(batch: Data, scaler: Scaler) -> Data:
    """Imitates closures and detours, so that a model follows an edge that has left its profile.

    In every window, 3% of the edges have their past and future flows multiplied by a factor from
    0 to 2.5. Half of those were like that a day before, and a fifth a week before.
    """
    batch, flow = copy.copy(batch), batch.edge_flow
    chosen, size, age = torch.rand(3, *flow.shape[:2], 1, 1, device=flow.device)
    change = (chosen < _DIVERTED) * (_LARGEST_FACTOR * size**2 - 1)
    level = (scaler.mean / scaler.std).clamp(-_FARTHEST_ZERO, _FARTHEST_ZERO)
    level = level.to(flow.device, non_blocking=True)

    def scale(key: str, base: Tensor, change: Tensor) -> None:
        batch[key] = (batch[key] + base).mul_(change).add_(batch[key])

    for key in ("edge_flow", "edge_target"):
        scale(key, level[: batch[key].size(-1)], change)
    if "edge_profile" not in batch:
        return batch
    usual = batch.edge_profile + level
    if "edge_trend" in batch:
        scale("edge_trend", usual[:, :, : flow.size(2)].mean(2, keepdim=True), change)
    if "edge_context" in batch:
        lasted = [change * (age < 0.5), change * (age < 0.2)][: batch.edge_context.size(2)]
        scale("edge_context", usual.unsqueeze(2), torch.stack(lasted, 2))
    return batch


def remove_inputs(batch: Data, share: float) -> Data:
    """Imitates outages, so that a model learns to forecast through them.

    A ``share`` of the windows lose up to half of their inputs. In every window, 4% of the edges
    lose their history. Half of those, and a tenth of the windows, lose the longer past.
    """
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
