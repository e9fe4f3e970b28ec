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
from .edge_features import EdgeFeatures, EdgeState, Guides
from .mlp import MLP
from .results import Decoding, Encoding

_OWN_KNOTS = 24  # a longer horizon is interpolated, so the size of the model stops growing
_NEAR = 0.25
_FADING = (0, 3, 12)  # how often each part of a multiple falls by 1/e over the horizon


class ConductanceDecoder(Module):
    r"""The default decoder, which completes the gradient with what a gradient cannot show.

    .. math::
        f_e(t) = \text{profile}_e(t) + \text{circulation}_e(t)
            + \sum_c w_c(t) \, \text{conductance}_{e,c} \, (\nabla z(t))_{e,c}

    Circulation, conductance and the interval's widths are read off each edge's state, once that
    has seen the final potentials at the edge's two ends. The state is the encoder's or, if that
    gives none, the edge's latest deviations from its profile. The circulation includes a learned
    multiple of the profile, of each context series and of the latest flows. The arguments are those
    of :class:`STDEN`.
    """

    def __init__(
        self,
        horizon: int = 12,
        output_dim: int = 1,
        *,
        latent_dim: int = 16,
        hidden_dim: int = 64,
        context_dim: int = 0,
        history: int = 12,
        adaptive: bool = True,
    ) -> None:
        super().__init__()
        self.features = EdgeFeatures(history, horizon, context_dim, adaptive)
        self.fading = _FADING if adaptive else _FADING[:1]
        knots = min(horizon, _OWN_KNOTS) if adaptive else horizon
        # Per channel: its own term, the multiples, the widths, their multiples, and the votes.
        self.rows = [knots, self.features.shapes * len(self.fading), 2 * knots]
        self.rows += [4 * adaptive, (context_dim + 1) * adaptive]
        self.sizes = [latent_dim, sum(self.rows) * output_dim]
        self.feedback = Linear(2 * latent_dim, hidden_dim)
        self.block = MLP(hidden_dim, hidden_dim, hidden_dim)
        self.head = Linear(hidden_dim, sum(self.sizes))
        self.step_weight = Parameter(torch.empty(latent_dim, knots, output_dim))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for layer in (self.feedback, self.block, self.head):
            layer.reset_parameters()
        for parameter in (self.head.weight, self.head.bias):  # it starts from the profile
            torch.nn.init.zeros_(parameter[self.sizes[0] :])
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
        latent, state = self.sizes[0], encoding.edge_state
        if state is None:
            state = self.features.plain_state(data, self.head.in_features)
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
        (state, guides), (latent, _, channels) = edges, self.step_weight.shape
        horizon, end = self.features.horizon, torch.tensordot(times[-1], knots.transpose(1, 2), 1)
        ends = end.flatten(1).index_select(0, data.edge_index.T.flatten())
        ends = ends.view(state.size(1), 2, *end.shape[1:]).movedim(2, 0)
        state = state + self.feedback(ends.flatten(2))
        state = state + self.block(state)
        weights, biases = (part.split(self.sizes) for part in (self.head.weight, self.head.bias))
        conductance = linear(state, weights[0], biases[0])
        rows = _edges_last(state, weights[1], channels, biases[1])
        guides = _of_targets(guides, data.edge_flow.size(-1), channels)
        flow, widths = self._circulation(rows.to(guides.unit.dtype), guides)
        step_weight = _stretched(self.step_weight, horizon) / math.sqrt(latent)
        if steps is not None:
            between = interpolation_weights(steps, np.arange(1, horizon + 1), flow)
            flow, widths, step_weight = between @ flow, between @ widths, between @ step_weight

        gradient = data.graph.gradient(knots.permute(2, 1, 0, 3)).transpose(0, 1)
        driven = conductance.unsqueeze(2) * gradient
        mix = torch.einsum("sk,zsf->sfkz", times[:-1], step_weight).flatten(2).flatten(0, 1)
        driven = _edges_last(driven.flatten(2), mix, channels)
        flow = torch.addcmul(flow, driven.to(flow.dtype), guides.unit)
        series = (*state.shape[:2], channels)
        return Decoding(*(v.unflatten(-1, series).movedim(-4, -2) for v in (flow, widths)))

    def _circulation(self, rows: Tensor, guides: Guides) -> tuple[Tensor, Tensor]:
        """The profile plus the circulation, ``[H, B * E * F]``, and ``[2, H, ...]`` widths."""
        horizon = self.features.horizon
        own, gates, widths, width_gates, votes = rows.split(self.rows)
        lead = torch.arange(horizon, device=rows.device, dtype=rows.dtype).unsqueeze(1) / horizon
        fading = (-lead * rows.new_tensor(self.fading)).exp()
        multiples = _mixed(fading, gates.unflatten(0, (-1, len(self.fading))))
        deviation = _stretched(own, horizon) + multiples.mul_(guides.shapes).sum(0)
        widths = _stretched(widths.unflatten(0, (2, -1)), horizon)
        if guides.spread is not None and guides.no_flow is not None:
            # A step towards the weighted median of the contexts and 0: far and near pull alike.
            anchors = torch.cat([guides.shapes[1 : len(votes)], guides.no_flow.unsqueeze(0)])
            pulls = anchors.sub_(deviation.detach()).clamp(-_NEAR, _NEAR)
            deviation = deviation + (votes.unsqueeze(1) * pulls).sum(0)
            # The widths follow the time of day.
            by_spread, by_profile = width_gates.unsqueeze(1).chunk(2)
            widths = widths.addcmul(by_spread + 1, guides.spread)
            widths = widths.addcmul(by_profile, guides.shapes[0])
        flow = torch.addcmul(guides.start, deviation, guides.unit)
        return flow, F.softplus(widths) * guides.unit


def _edges_last(x: Tensor, weight: Tensor, channels: int, bias: Tensor | None = None) -> Tensor:
    """A linear map from ``[B, E, C]`` to ``[rows, B * E * F]``, which saves a transposing copy."""
    columns = x.flatten(0, 1).T
    rows = weight @ columns if bias is None else torch.addmm(bias.unsqueeze(1), weight, columns)
    return rows.unflatten(0, (-1, channels)).mT.flatten(1)


def _of_targets(guides: Guides, inputs: int, targets: int) -> Guides:
    if inputs == targets:
        return guides
    given = (values.unflatten(-1, (-1, inputs)) for values in guides if values is not None)
    return Guides(*(values[..., :targets].flatten(-2) for values in given))


def _stretched(values: Tensor, steps: int) -> Tensor:
    """Interpolates dimension -2 to ``steps``."""
    if (knots := values.size(-2)) == steps:
        return values
    # The knots are dense at first, where the latest readings still matter.
    places = np.linspace(0, 1, knots) ** 2 * (steps - knots) + np.arange(knots)
    return _mixed(interpolation_weights(np.arange(steps), places, values), values)


def _mixed(weights: Tensor, values: Tensor) -> Tensor:
    return weights.expand(*values.shape[:-2], -1, -1) @ values
