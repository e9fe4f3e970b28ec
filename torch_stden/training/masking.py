import copy
from functools import partial

import torch
from torch_geometric.data import Data

from ..utils import InputError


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
