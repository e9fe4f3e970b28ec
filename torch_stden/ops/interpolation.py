import numpy as np
import torch
from torch import Tensor


def interpolation_weights(points: np.ndarray, knots: np.ndarray, like: Tensor) -> Tensor:
    """The matrix ``[points, knots]`` that interpolates linearly between rising ``knots``."""
    weights = np.stack([np.interp(points, knots, unit) for unit in np.eye(len(knots))], 1)
    return torch.from_numpy(weights).to(like.device, like.dtype, non_blocking=True)
