import torch
from torch.nn import Module

from .linear import Linear
from .results import Decoding


class ConductanceDecoder(Module):
    def __init__(self, horizon, output_dim, latent_dim, hidden_dim):
        super().__init__()
        self.horizon, self.output_dim = horizon, output_dim
        self.sizes = [horizon * output_dim, latent_dim, 2 * horizon * output_dim]
        self.head = Linear(hidden_dim, sum(self.sizes))

    def forward(self, potential, data, times=None, steps=None):
        h, profile = data.edge_state
        own, conductance, widths = self.head(h).split(self.sizes, -1)
        own = profile[..., : self.output_dim] + own.unflatten(-1, (self.horizon, -1)) / 3
        widths = torch.nn.functional.softplus(widths).unflatten(-1, (2, self.horizon, -1)) / 3
        if steps is not None:
            own, widths = steps @ own, steps @ widths
        g = (data.graph.gradient(potential.permute(2, 1, 0, 3)) * conductance[:, :, None]).mean(-1)
        g = g if times is None else g @ times.T
        return Decoding((own + g[..., None]).transpose(0, 1), widths.permute(2, 1, 0, 3, 4))
