"""Room in an interval for changes of level, of which the calibration data may hold none."""

import torch
from torch import Tensor
from torch_geometric.data import Data

_SHARE = 0.5  # of the change; the forecast itself follows the rest
_CLEAR_CHANGE = 0.25
_ZERO_SPREADS = 2.5  # a reading seldom lies further from the usual flow


def unfinished_change(batch: Data, usual: Tensor) -> Tensor:
    """How much further a series may go if its trend lasts, in the shape of ``usual``.

    It is near 0 unless the trend is large and its deviations all lie on one side.
    """
    channels = usual.size(-1)
    trend = batch.edge_trend[..., :channels].cpu()
    scale, unrest, lately = batch.edge_scale[..., :channels].cpu().split(1, -2)
    change = (trend / (lately + scale)).clamp(-1, 1)
    is_steady = (trend.abs() / (unrest + scale / 10)) ** 4
    is_clear = (change.abs() / _CLEAR_CHANGE).clamp(max=1) ** 2
    return usual.abs() * (_SHARE * change * is_steady * is_clear).nan_to_num()


def flow_if_restored(batch: Data) -> Tensor:
    """A high usual flow, ``[B, M, H, F]``, where a series has fallen to zero; elsewhere NaN.

    The road may be closed, or the counter dead, and either may end at any time.
    """
    horizon, channels = batch.edge_target.shape[-2:]
    flow, usual, spread, scale = (
        batch[key][..., :channels].cpu()
        for key in ("edge_flow", "edge_profile", "edge_spread", "edge_scale")
    )
    is_dark = (flow.nan_to_num() == 0).flip(2).cumprod(2).flip(2).bool() & (flow == 0)
    missed = (usual - _ZERO_SPREADS * spread - scale[:, :, :1] / 2)[:, :, :-horizon]
    has_fallen = missed.where(is_dark, 0).clamp(min=0).sum(2, keepdim=True) > scale[:, :, :1]
    return (usual + _ZERO_SPREADS * spread)[:, :, -horizon:].where(has_fallen, torch.nan)
