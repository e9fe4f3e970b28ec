"""Room in an interval for a change of level, of which the calibration data may hold none."""

from torch import Tensor
from torch_geometric.data import Data

_SHARE = 0.5  # of the change; the forecast itself follows the rest
_CLEAR_CHANGE = 0.25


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
