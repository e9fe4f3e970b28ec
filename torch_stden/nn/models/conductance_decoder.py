import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module, Parameter
from torch_geometric.data import Data

from ...errors import InputError
from ...ops.interpolation import interpolation_weights
from ..kernels.dense import linear
from ..kernels.linear import Linear
from .edge_features import DEVIATION_SCALE, EdgeState, plain_edge_state
from .mlp import MLP
from .results import Decoding, Encoding


class ConductanceDecoder(Module):
    r"""The default decoder, which completes the gradient with what a gradient cannot show.

    .. math::
        f_e(t) = \text{profile}_e(t) + \text{circulation}_e(t)
            + \sum_c w_c(t) \, \text{conductance}_{e,c} \, (\nabla z(t))_{e,c}

    Circulation, conductance and the interval's widths are read off each edge's state, once that
    has seen the final potentials at the edge's two ends. The state is the encoder's or, if that
    gives none, the edge's latest deviations from its profile. The circulation includes a learned
    multiple of the profile and of each context series. The arguments are those of :class:`STDEN`.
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
        values, self.context_dim = horizon * output_dim, context_dim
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

    def forward(
        self,
        knots: Tensor,
        data: Data,
        encoding: Encoding,
        knot_weights: Tensor,
        steps: np.ndarray | None,
    ) -> Decoding:
        """The gradient is linear, so it is taken at the solver's few knots and then mixed."""
        latent, horizon, _ = self.step_weight.shape
        state = encoding.edge_state
        if state is None:
            state = plain_edge_state(data, horizon, self.context_dim, self.head.in_features)
        if not isinstance(state, EdgeState):
            raise InputError("an 'edge_state' of your own needs a decoder of your own")
        if knots.size(-1) != latent:  # from another encoder: channels are repeated or averaged
            knots = F.adaptive_avg_pool1d(knots.flatten(0, -2), latent).view(*knots.shape[:-1], -1)
        if knots.dim() == 4:
            return self._decode(knots, data, state, knot_weights, steps)
        samples = [self._decode(one, data, state, knot_weights, steps) for one in knots.unbind(1)]
        flows, widths = zip(*samples, strict=True)
        return Decoding(torch.stack(flows), torch.stack(widths, 1))

    def _decode(
        self, knots: Tensor, data: Data, edges: EdgeState, times: Tensor, steps: np.ndarray | None
    ) -> Decoding:
        (state, guides), (latent, horizon, channels) = edges, self.step_weight.shape
        knots = knots.transpose(1, 2)
        end = torch.tensordot(times[-1], knots, 1)
        ends = [end.index_select(0, node) for node in data.edge_index]
        state = state + self.feedback(torch.cat(ends, -1))
        conductance, own, gates, widths = self.head(state + self.block(state)).split(self.sizes, -1)

        guides = guides[..., :channels].contiguous()
        gated = (gates.unflatten(-1, (-1, 1, channels)) * guides).sum(2)
        own = own.unflatten(-1, (horizon, -1)) + gated
        own = torch.add(guides[:, :, 0], own, alpha=1 / DEVIATION_SCALE)
        widths = F.softplus(widths.contiguous()).unflatten(-1, (2, horizon, -1)) / DEVIATION_SCALE
        step_weight = self.step_weight / (DEVIATION_SCALE * math.sqrt(latent))
        if steps is not None:
            between = interpolation_weights(steps, np.arange(1, horizon + 1), knots)
            own, widths, step_weight = between @ own, between @ widths, between @ step_weight

        driven = data.graph.gradient(knots.permute(1, 2, 0, 3)) * conductance.unsqueeze(2)
        mix = torch.einsum("sk,zsf->sfkz", times[:-1], step_weight).flatten(2).flatten(0, 1)
        flow = own + linear(driven.flatten(2), mix).view(own.shape)
        return Decoding(flow.transpose(0, 1), widths.permute(2, 1, 0, 3, 4))
