import torch
from torch import Tensor


def split_sensors(edge_index: Tensor, num_sensors: int) -> Tensor:
    r"""Turns each sensor :math:`s` into an edge :math:`s \to s'`, with :math:`s' = s + N`.

    Returns the sensors' edges, followed by an edge :math:`u' \to v` for each link :math:`u \to v`.
    """
    sensor = torch.arange(num_sensors, device=edge_index.device)
    source = torch.cat([sensor, edge_index[0] + num_sensors])
    return torch.stack([source, torch.cat([sensor + num_sensors, edge_index[1]])])


def prepend_rows(values: Tensor, count: int, fill: float, dim: int = 0) -> Tensor:
    """Puts ``count`` rows of ``fill`` before the values of the links."""
    shape = list(values.shape)
    shape[dim] = count
    return torch.cat([values.new_full(shape, fill), values], dim)
