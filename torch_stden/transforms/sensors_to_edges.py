import torch
from torch_geometric.data import Batch, Data
from torch_geometric.data.datapipes import functional_transform
from torch_geometric.transforms import BaseTransform

from ..data.flow_data import make_flow_data
from ..errors import InputError
from ..ops.checks import check_data
from ..ops.derived import DERIVED_KEYS
from ..ops.sensors import sensor_graph


@functional_transform("stden_sensors_to_edges")
class SensorsToEdges(BaseTransform):
    r"""Turns signals on nodes into signals on edges (functional name: ``stden_sensors_to_edges``).

    Sensor :math:`s` becomes edge number :math:`s`, :math:`s \to s'`, so the first :math:`N` rows
    of a forecast are the sensors'. Each link :math:`u \to v` follows as the unobserved edge
    :math:`u' \to v`; ``edge_observed`` tells the two apart.

    Args:
        flow: The attribute that becomes ``edge_flow``.
        target: The attribute that becomes ``edge_target``, if present.
        profile: The attribute that becomes ``edge_profile``, if present.
        weight: The attribute with the links' weights; PyG Temporal keeps them in ``edge_attr``.

    Shapes:
        Signals are ``[N]`` (one step), ``[N, steps]``, ``[N, steps, F]`` or ``[B, N, steps, F]``.
    """

    def __init__(
        self,
        flow: str = "x",
        target: str = "y",
        profile: str = "profile",
        weight: str = "edge_weight",
    ) -> None:
        self.flow, self.target, self.profile, self.weight = flow, target, profile, weight

    def forward(self, data: Data) -> Data:
        if self.flow not in data or isinstance(data, Batch):
            raise InputError(f"SensorsToEdges needs one graph with the signals in '{self.flow}'")
        signals = {key: data[name] for key, name in self._names().items() if name in data}
        signals = {key: v.reshape(*v.shape, *[1] * (3 - v.dim())) for key, v in signals.items()}
        if self.weight != "edge_weight":
            if self.weight not in data:
                raise InputError(f"SensorsToEdges found no weights in '{self.weight}'")
            data.edge_weight = data.pop(self.weight)
        static = signals["edge_flow"].dim() == 4 and "num_nodes" not in data
        sensors = signals["edge_flow"].size(1) if static else data.num_nodes
        data.num_nodes = sensors
        check_data(data)
        links = data.edge_index.size(1)
        for key, value in signals.items():
            name = self._names()[key]
            if value.dim() not in (3, 4) or value.size(-3) != sensors:
                raise InputError(
                    f"'{name}' must have shape [{sensors}, steps, channels], a row per sensor "
                    f"(got {list(value.shape)})"
                )
            del data[name]
            value = value if value.is_floating_point() else value.float()
            data[key] = torch.nn.functional.pad(value, (0, 0, 0, 0, 0, links), value=torch.nan)
        for key in DERIVED_KEYS:  # other transforms' operators describe the old graph
            data.pop(key, None)
        graph = sensor_graph(
            data.edge_index, sensors, data.edge_weight, data.edge_attr, data.pos, 0
        )
        data.update({key: value for key, value in graph.items() if value is not None})
        data.num_nodes = 2 * sensors
        edge = torch.arange(sensors + links, device=data.edge_index.device)
        data.edge_observed = edge < sensors
        data.edge_embedding_id = edge * data.edge_observed
        data.pop("edge_ends", None)
        return make_flow_data(data)

    def _names(self) -> dict[str, str]:
        return {"edge_flow": self.flow, "edge_target": self.target, "edge_profile": self.profile}
