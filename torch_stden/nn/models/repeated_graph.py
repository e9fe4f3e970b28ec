"""Recognises a PyG ``Batch`` of windows over one graph, which runs faster as a static batch."""

import torch
from torch import Tensor

from ...ops.derived import GRAPH_KEYS

STATIC_KEYS = ("edge_attr", "edge_embedding_id")
SHARED_KEYS = (*GRAPH_KEYS, "edge_observed", *STATIC_KEYS)


def repeated_graph(ptr: Tensor, *values: Tensor | None) -> dict[str, Tensor] | None:
    """The attributes in ``SHARED_KEYS`` of the first graph, if all graphs have the same."""
    count, nodes = len(ptr) - 1, int(ptr[1])
    number = torch.arange(count + 1, device=ptr.device)
    given = {
        key: value for key, value in zip(SHARED_KEYS, values, strict=True) if value is not None
    }
    if not ptr.equal(nodes * number) or given["edge_index"].dim() != 2:
        return None
    edges = given["edge_index"].size(1) // count
    shared = {}
    for key, value in given.items():
        is_index = key.endswith("index")
        rows = value.T if is_index else value
        if rows.dim() == 0 or len(rows) % count or (is_index and len(value) != 2):
            return None
        copies = rows.unflatten(0, (count, len(rows) // count))
        if is_index:
            stride = ptr.new_tensor([nodes, edges if key == "grad_edge_index" else nodes])
            copies = copies - number[:-1, None, None] * stride
        if not copies.equal(copies[:1].expand_as(copies)):
            return None
        shared[key] = copies[0].T.contiguous() if is_index else copies[0]
    return shared
