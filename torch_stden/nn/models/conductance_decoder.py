import math

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module, Parameter
from torch_geometric.data import Data

from ..kernels.dense import linear
from ..kernels.linear import Linear
from .deviation_encoder import GAIN
from .mlp import MLP
from .results import Decoding


class ConductanceDecoder(Module):
    r"""The default decoder, which completes the gradient with what a gradient cannot show.

    .. math::
        f_e(t) = \text{profile}_e(t) + \text{circulation}_e(t)
            + \sum_c w_c(t) \, \text{conductance}_{e,c} \, (\nabla z(t))_{e,c}

    Circulation, conductance and the interval's widths are read off the edge's state from
    :class:`DeviationEncoder`, once that has seen the final potentials at the edge's two ends. The
    circulation includes a learned multiple of the profile and of each context series. The
    arguments are those of :class:`STDEN`.
    """

    def __init__(
        self,
        horizon: int = 12,
        output_dim: int = 1,
        *,
        latent_dim: int = 16,
        hidden_dim: int = 64,
        context_dim: int = 0,
    ) -> None:
        super().__init__()
        values = horizon * output_dim
        self.sizes = [latent_dim, values, (1 + context_dim) * output_dim, 2 * values]
        self.feedback = Linear(2 * latent_dim, hidden_dim)
        self.block = MLP(hidden_dim, hidden_dim, hidden_dim)
        self.head = Linear(hidden_dim, sum(self.sizes))
        self.step_weight = Parameter(torch.empty(latent_dim, horizon, output_dim))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for layer in (self.feedback, self.block, self.head):
            layer.reset_parameters()
        for parameter in (self.head.weight, self.head.bias):
            torch.nn.init.zeros_(parameter[sum(self.sizes[:2]) :])
        torch.nn.init.ones_(self.step_weight)

    def forward(self, knots: Tensor, data: Data, times: Tensor, steps: Tensor | None) -> Decoding:
        """Decodes a solve.

        The gradient is linear, so it is taken at the solver's few knots and then interpolated.

        Args:
            knots: The potentials that the solver computed, ``[knots, B, N, Z]``.
            data: The prepared input, with ``edge_state``.
            times: Each step to forecast, and then the end of the horizon, as a mix of the knots.
            steps: Each step to forecast as a mix of the whole steps; ``None`` for just those.
        """
        (state, guides), (latent, horizon, channels) = data.edge_state, self.step_weight.shape
        knots = knots.transpose(1, 2)
        end = torch.tensordot(times[-1], knots, 1)
        ends = [end.index_select(0, node) for node in data.edge_index]
        state = state + self.feedback(torch.cat(ends, -1))
        conductance, own, gates, widths = self.head(state + self.block(state)).split(self.sizes, -1)

        guides = guides[..., :channels].contiguous()
        gated = (gates.unflatten(-1, (-1, 1, channels)) * guides).sum(2)
        own = torch.add(guides[:, :, 0], own.unflatten(-1, (horizon, -1)) + gated, alpha=1 / GAIN)
        widths = F.softplus(widths.contiguous()).unflatten(-1, (2, horizon, -1)) / GAIN
        step_weight = self.step_weight / (GAIN * math.sqrt(latent))
        if steps is not None:
            own, widths, step_weight = steps @ own, steps @ widths, steps @ step_weight

        driven = data.graph.gradient(knots.permute(1, 2, 0, 3)) * conductance.unsqueeze(2)
        mix = torch.einsum("sk,zsf->sfkz", times[:-1], step_weight).flatten(2).flatten(0, 1)
        flow = own + linear(driven.flatten(2), mix).view(own.shape)
        return Decoding(flow.transpose(0, 1), widths.permute(2, 1, 0, 3, 4))
