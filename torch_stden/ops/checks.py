import torch
from torch import Tensor
from torch_geometric.data import Data

from ..errors import InputError


def is_traced() -> bool:
    """Whether a compiler, an export or ``torch.func`` is at work.

    They need plain operations: no branch on values, no cache, and no kernel of our own.
    """
    return torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active()


def may_read(tensor: Tensor) -> bool:
    """Whether to inspect values at each call: not if that stalls training on an accelerator."""
    return not is_traced() and (tensor.is_cpu or not torch.is_grad_enabled())


def check_graph(edge_index: Tensor, edge_weight: Tensor | None, num_nodes: int) -> None:
    """Raises :class:`InputError` unless the arguments describe a weighted directed graph."""
    if edge_index.dim() != 2 or len(edge_index) != 2 or edge_index.is_floating_point():
        raise InputError(
            "'edge_index' must be an integer tensor of shape [2, num_edges] "
            f"(got {edge_index.dtype} of shape {list(edge_index.shape)})"
        )
    if not is_traced() and edge_index.numel():
        low, high = map(int, torch.aminmax(edge_index))
        if low < 0 or high >= num_nodes:
            raise InputError(
                f"'edge_index' must hold node numbers in [0, {num_nodes}) (got {low} to {high})"
            )
    if edge_weight is None:
        return
    if edge_weight.shape != edge_index.shape[1:]:
        raise InputError(
            f"'edge_weight' must have shape [{edge_index.size(1)}], one value per edge "
            f"(got {list(edge_weight.shape)})"
        )
    if not is_traced() and not (edge_weight.isfinite() & (edge_weight >= 0)).all():
        raise InputError("'edge_weight' must be finite and not negative")


def check_data(data: Data) -> None:
    """:func:`check_graph` for the graph in ``data``."""
    if not isinstance(data, Data) or "edge_index" not in data:
        raise InputError("expected a PyG 'Data' with an 'edge_index' of shape [2, num_edges]")
    check_graph(data.edge_index, data.edge_weight, data.num_nodes)
