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
        self.rows += [4 * adaptive, context_dim * adaptive]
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
        horizon, knots = self.features.horizon, knots.transpose(1, 2)
        end = torch.tensordot(times[-1], knots, 1)
        ends = [end.index_select(0, node) for node in data.edge_index]
        state = state + self.feedback(torch.cat(ends, -1))
        conductance, rows = self.head(state + self.block(state)).split(self.sizes, -1)
        guides = _of_targets(guides, data.edge_flow.size(-1), channels)
        flow, widths = self._circulation(rows.to(guides.unit.dtype), guides)
        step_weight = _stretched(self.step_weight, horizon) / math.sqrt(latent)
        if steps is not None:
            between = interpolation_weights(steps, np.arange(1, horizon + 1), flow)
            flow, widths, step_weight = between @ flow, between @ widths, between @ step_weight

        driven = data.graph.gradient(knots.permute(1, 2, 0, 3)) * conductance.unsqueeze(2)
        mix = torch.einsum("sk,zsf->sfkz", times[:-1], step_weight).flatten(2).flatten(0, 1)
        driven = _edges_last(linear(driven.flatten(2), mix), channels)
        flow = torch.addcmul(flow, driven.to(flow.dtype), guides.unit)
        flow, widths = (v.unflatten(-1, (-1, channels)).transpose(-2, -3) for v in (flow, widths))
        return Decoding(flow, widths.transpose(0, 1))

    def _circulation(self, rows: Tensor, guides: Guides) -> tuple[Tensor, Tensor]:
        """The profile plus the circulation, ``[B, H, E * F]``, and ``[B, 2, H, E * F]`` widths."""
        horizon, channels = self.features.horizon, self.step_weight.size(2)
        own, gates, widths, width_gates, votes = _edges_last(rows, channels).split(self.rows, 1)
        lead = torch.arange(horizon, device=rows.device, dtype=rows.dtype).unsqueeze(1) / horizon
        gates = gates.unflatten(1, (-1, len(self.fading)))
        gates = _mixed((-lead * rows.new_tensor(self.fading)).exp(), gates)
        deviation = _stretched(own, horizon) + (gates * guides.shapes).sum(1)
        widths = _stretched(widths.unflatten(1, (2, -1)), horizon)
        if guides.spread is not None:
            # A step towards the contexts' weighted median: far and near ones pull alike.
            gaps = guides.shapes[:, 1 : 1 + votes.size(1)] - deviation.detach().unsqueeze(1)
            deviation = deviation + (votes.unsqueeze(2) * gaps.clamp(-_NEAR, _NEAR)).sum(1)
            # The widths follow the time of day.
            by_spread, by_profile = width_gates.unsqueeze(2).chunk(2, 1)
            widths = widths.addcmul(by_spread + 1, guides.spread.unsqueeze(1))
            widths = widths.addcmul(by_profile, guides.shapes[:, :1])
        flow = torch.addcmul(guides.start, deviation, guides.unit)
        return flow, F.softplus(widths) * guides.unit.unsqueeze(1)


def _edges_last(values: Tensor, channels: int) -> Tensor:
    """``[E, B, rows * F]`` to ``[B, rows, E * F]``."""
    return values.unflatten(2, (-1, channels)).permute(1, 2, 0, 3).flatten(2).contiguous()


def _of_targets(guides: Guides, inputs: int, targets: int) -> Guides:
    def cut(values: Tensor) -> Tensor:
        return values.unflatten(-1, (-1, inputs))[..., :targets].flatten(-2)

    return Guides(*(None if part is None else cut(part) for part in guides))  # type: ignore[arg-type]


def _stretched(values: Tensor, steps: int) -> Tensor:
    """Interpolates dimension -2 to ``steps``."""
    if (knots := values.size(-2)) == steps:
        return values
    # The knots are dense at first, where the latest readings still matter.
    places = np.linspace(0, 1, knots) ** 2 * (steps - knots) + np.arange(knots)
    return _mixed(interpolation_weights(np.arange(steps), places, values), values)


def _mixed(weights: Tensor, values: Tensor) -> Tensor:
    return weights.expand(*values.shape[:-2], -1, -1) @ values
