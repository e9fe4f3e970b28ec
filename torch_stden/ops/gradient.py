import torch
from torch import Tensor
from torch_geometric.utils import scatter


def gradient_entries(edge_index: Tensor, dtype: torch.dtype | None = None) -> tuple[Tensor, Tensor]:
    r"""The entries of :math:`(\nabla z)_e = z_{\text{source}(e)} - z_{\text{target}(e)}`.

    Returns an index ``[2, 2E]`` of nodes (row 0) and edges (row 1), and the signs ``[2E]``. Each
    edge's two entries are adjacent, so joining graphs joins their entries.
    """
    count, device = edge_index.size(1), edge_index.device
    entry = torch.arange(2 * count, device=device)
    sign = (1 - 2 * (entry % 2)).to(dtype or torch.get_default_dtype())
    return torch.stack([edge_index.T.flatten(), entry // 2]), sign


def net_inflow(flow: Tensor, edge_index: Tensor, num_nodes: int, dim: int = 0) -> Tensor:
    """The flow into each node minus that out of it; nodes replace the edges in ``dim``."""
    outgoing, incoming = (scatter(flow, node, dim, num_nodes) for node in edge_index)
    return incoming - outgoing
