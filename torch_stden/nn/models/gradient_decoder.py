import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.data import Data

from ...errors import InputError


class GradientDecoder(Module):
    """The published decoder: the potential's gradient, averaged over its channels.

    Args:
        output_dim: Channels of the forecast. Each averages an equal group of latent channels.
    """

    def __init__(self, output_dim: int = 1) -> None:
        super().__init__()
        self.output_dim = output_dim

    def forward(self, potential: Tensor, data: Data) -> Tensor:
        """Maps ``[steps, ..., N, Z]`` to ``[..., E, steps, output_dim]``."""
        group, rest = divmod(potential.size(-1), self.output_dim)
        if rest:
            raise InputError(
                f"'latent_dim' ({potential.size(-1)}) must be a multiple of 'output_dim' "
                f"({self.output_dim})"
            )
        # A product averages short rows faster than mean(), in both passes.
        identity = torch.eye(self.output_dim, dtype=potential.dtype, device=potential.device)
        mean = potential.movedim(-2, 1) @ (identity.repeat_interleave(group, 0) / group)
        return data.graph.gradient(mean.movedim(0, -2)).movedim(0, -3).contiguous()
