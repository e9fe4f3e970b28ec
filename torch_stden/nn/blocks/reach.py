from copy import deepcopy

import torch
from torch import nn

from ...errors import InputError

LONGEST = 32
STREETS = 8  # Several, so that an inactive ReLU cannot hide a neighbour.


@torch.no_grad()
def measure_reach(conv: nn.Module, channels: int) -> int:
    """Finds the fewest hops with which a layer gives the same output as on a whole graph.

    A copy of the layer runs at the ends of two-way streets, cut off after ever more hops.
    """
    remedy = f"Give BlockGNN the hops that {type(conv).__name__} needs, as 'reach'."
    near = torch.arange(STREETS * (LONGEST + 2))
    edge_index = torch.stack([near, near + STREETS])
    edge_index = torch.cat([edge_index, edge_index.flip(0)], dim=1)
    with torch.random.fork_rng(devices=[]):
        probe = deepcopy(conv).to("cpu", torch.float64).eval()
        x = torch.randn(len(near) + STREETS, channels, dtype=torch.float64)
        try:
            whole = probe(x, edge_index)[:STREETS]
        except Exception as error:
            raise InputError(
                f"{conv} does not run on {channels} channels and 'edge_index' alone ({error}). "
                f"Check 'dims'. If it needs more arguments: {remedy}"
            ) from error
    for hops in range(1, LONGEST + 1):
        cut = probe(x[: (hops + 1) * STREETS], edge_index[:, edge_index[1] < hops * STREETS])
        if torch.allclose(cut[:STREETS], whole, rtol=1e-10, atol=1e-12):
            return hops
    raise InputError(f"{conv} reaches over {LONGEST} hops, or is random. {remedy}")
