import torch
from torch.nn import GRU, Module, Sequential, Tanh
from torch_geometric.data import Data

from ..kernels.gru import last_state
from ..kernels.linear import Linear
from .results import Encoding


class GRUEncoder(Module):
    """The published encoder: one GRU reads each edge's history, and nodes pool the last states.

    A node takes half the sum over its incident edges. Missing inputs count as 0.

    Args:
        input_dim: Channels of ``edge_flow``.
        latent_dim: Channels of the potential.
        rnn_units: Size of the GRU's state.
        drive_dim: Size of the ODE's constant input.
    """

    def __init__(
        self, input_dim: int = 1, latent_dim: int = 4, rnn_units: int = 64, drive_dim: int = 0
    ) -> None:
        super().__init__()
        self.sizes = [latent_dim, latent_dim, drive_dim]
        self.gru = GRU(input_dim, rnn_units)
        self.head = Sequential(Linear(rnn_units, 50), Tanh(), Linear(50, sum(self.sizes)))

    def forward(self, data: Data) -> Encoding:
        history = data.edge_flow.nan_to_num().permute(2, 1, 0, 3)
        state = last_state(self.gru, history.flatten(1, 2)).unflatten(0, history.shape[1:3])
        outgoing, incoming = data.graph.pool(state)
        nodes = self.head(torch.lerp(outgoing, incoming, 0.5)).transpose(0, 1)
        mean, std, drive = nodes.split(self.sizes, -1)
        return Encoding(mean, std.abs(), drive if self.sizes[2] else None)
