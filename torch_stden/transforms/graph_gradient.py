from torch_geometric.data import Data
from torch_geometric.data.datapipes import functional_transform
from torch_geometric.transforms import BaseTransform

from ..data.flow_data import make_flow_data
from ..ops.checks import check_data
from ..ops.gradient import gradient_entries


@functional_transform("stden_graph_gradient")
class GraphGradient(BaseTransform):
    r"""Adds the graph gradient (functional name: ``stden_graph_gradient``).

    .. math::
        (\nabla z)_e = z_{\text{source}(e)} - z_{\text{target}(e)}

    The sparse operator is stored in ``grad_edge_index`` (row 0: node, row 1: edge) and
    ``grad_edge_weight`` (±1). Edge weights play no part, and a self-loop gives 0. The result is
    still an instance of the input's class, and batches correctly.
    """

    def forward(self, data: Data) -> Data:
        check_data(data)
        data.grad_edge_index, data.grad_edge_weight = gradient_entries(data.edge_index)
        return make_flow_data(data)
