import torch
from torch import Tensor


def sensor_graph(
    edge_index: Tensor,
    num_sensors: int,
    edge_weight: Tensor | None,
    edge_attr: Tensor | None,
    pos: Tensor | None,
    attr_fill: float,
) -> dict[str, Tensor | None]:
    r"""Turns each sensor :math:`s` into an edge :math:`s \to s'`, with :math:`s' = s + N`.

    Returns the new ``edge_index``, ``edge_weight``, ``edge_attr`` and ``pos``. The sensors' edges
    come first, with weight 1 and the features ``attr_fill``. An edge :math:`u' \to v` follows
    for each link :math:`u \to v`.
    """

    def after_sensors(links: Tensor | None, fill: float) -> Tensor | None:
        if links is None:
            return None
        return torch.cat([links.new_full((num_sensors, *links.shape[1:]), fill), links])

    sensor = torch.arange(num_sensors, device=edge_index.device)
    source = torch.cat([sensor, edge_index[0] + num_sensors])
    return {
        "edge_index": torch.stack([source, torch.cat([sensor + num_sensors, edge_index[1]])]),
        "edge_weight": after_sensors(edge_weight, 1),
        "edge_attr": after_sensors(edge_attr, attr_fill),
        "pos": None if pos is None else pos.repeat(2, 1),
    }
