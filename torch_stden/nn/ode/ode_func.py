from collections.abc import Callable
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn import ModuleList, Parameter
from torch_geometric.typing import Adj, OptTensor

from ...errors import InputError
from ...ops.chebyshev import Hop, contract, expand
from ...ops.supports import Supports
from ..conv.diffusion_layer import DiffusionLayer
from ..conv.diffusion_linear import DiffusionLinear
from ..kernels.dense import linear
from ..kernels.sigmoid_mlp import sigmoid_mlp

FILTER_TYPES = ("default", "IncP", "unkP", "continuity")
Field = Callable[[Tensor], Tensor]


class ODEFunc(DiffusionLayer):
    r"""The rate of change of node potentials in `STDEN <https://arxiv.org/abs/2209.00225>`_.

    With :math:`g(z) = \text{out}(\tanh(\text{hidden}(z)))`, ``filter_type`` chooses :math:`dz/dt`:

    - ``"default"``: :math:`-\sigma(\text{gate}(z)) \odot \tanh(g(z))`, where gate, hidden and out
      are diffusion convolutions.
    - ``"IncP"``: the same without the gate.
    - ``"unkP"``: :math:`g(z)` at each node, without the graph.
    - ``"continuity"``: :math:`-\phi \odot \alpha \nabla^\top \nabla z`, with a learned
      :math:`\alpha > 0`. It conserves :math:`\sum z / \phi`.

    Args:
        channels: Size of the state, or -1 to take it from the first input.
        gen_dim: Size of the hidden layers.
        gen_layers: Number of hidden layers.
        gcn_step: Hops of each diffusion convolution.
        filter_type: See above.
        cached: As in :class:`DiffusionConv`.

    Shapes:
        - input: state ``[..., N, channels]``; the graph as for :class:`DiffusionConv`; an
          optional ``drive`` per node, ``[..., N, drive_dim]``, which for ``"continuity"`` is
          :math:`\log \phi` (by default :math:`\phi = 1`)
        - output: :math:`dz/dt`, ``[..., N, channels]``
    """

    def __init__(
        self,
        channels: int,
        gen_dim: int = 64,
        gen_layers: int = 1,
        gcn_step: int = 2,
        filter_type: str = "default",
        cached: bool = True,
    ) -> None:
        super().__init__(cached)
        if filter_type not in FILTER_TYPES:
            raise InputError(f"'filter_type' must be one of {FILTER_TYPES} (got {filter_type!r})")
        if min(gen_dim, gen_layers) < 1 or gcn_step < 0:
            raise InputError("'gen_dim' and 'gen_layers' must be positive, 'gcn_step' at least 0")
        self._channels, self.gen_dim, self.filter_type = channels, gen_dim, filter_type
        self.K = K = 0 if filter_type == "unkP" else gcn_step
        self.drive_dim = int(filter_type == "continuity")
        if filter_type == "continuity":
            self.log_alpha = Parameter(torch.empty(()))
        else:
            inputs = [channels] + [gen_dim] * (gen_layers - 1)
            self.hidden: Any = ModuleList(DiffusionLinear(size, gen_dim, K) for size in inputs)
            self.out = DiffusionLinear(gen_dim, channels, K)
        self.gate = DiffusionLinear(channels, channels, K, 1) if filter_type == "default" else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        if self.filter_type == "continuity":
            torch.nn.init.constant_(self.log_alpha, -2)  # slow enough for explicit solvers

    @property
    def channels(self) -> int:
        if self.filter_type == "continuity" or self.out.is_lazy:
            return self._channels
        return self.out.weight.size(1)

    @property
    def reach(self) -> int:
        """How many hops away an input can change an output."""
        return 1 if self.filter_type == "continuity" else self.K * (len(self.hidden) + 1)

    def forward(
        self, x: Tensor, edge_index: Adj, edge_weight: OptTensor = None, drive: OptTensor = None
    ) -> Tensor:
        field = self.field(x, edge_index, edge_weight, drive)
        return field(x.movedim(-2, 0)).movedim(0, -2).contiguous()

    def field(
        self, x: Tensor, edge_index: Any, edge_weight: OptTensor = None, drive: OptTensor = None
    ) -> Field:
        """Prepares operators and weights once, for states like ``x`` laid out ``[N, ..., C]``."""
        self.check_features(x, self.channels)
        supports = self.supports(x, edge_index, edge_weight)
        if drive is not None:
            drive = drive.expand(*x.shape[:-1], -1).movedim(-2, 0)
        if self.filter_type == "continuity":
            return self._continuity(x, supports, drive)
        self.hidden[0].materialize(x.size(-1), self.gen_dim)
        self.out.materialize(self.gen_dim, x.size(-1))
        if self.gate is not None:
            self.gate.materialize(x.size(-1), x.size(-1))
        hop = self.hop(supports)
        return self._network(supports.stacked(self.K) if hop is supports else hop)

    def _continuity(self, x: Tensor, supports: Supports, log_phi: OptTensor) -> Field:
        hop = self.hop(supports.unweighted())
        degree = hop(x.new_ones(1, x.size(-2), *[1] * (x.dim() - 1))).sum(0)
        rate = (self.log_alpha if log_phi is None else self.log_alpha + log_phi).exp()
        return lambda z: rate * (hop(z.unsqueeze(0)).sum(0) - degree * z)

    def _network(self, hop: Hop) -> Field:
        # tanh(x) = 2 sigmoid(2x) - 1 is several times faster; the factors go into the weights.
        K, squash = self.K, self.filter_type != "unkP"
        *early, last = [(layer.after_diffusion(), layer.bias) for layer in self.hidden]
        weight, bias = cast(tuple[Tensor, Tensor], self.out.before_diffusion())
        scale = 2 if squash else 1
        mlp = (2 * last[0], 2 * last[1], 2 * scale * weight, scale * (bias - weight.sum(1)))
        gate = None if self.gate is None else (self.gate.after_diffusion(), self.gate.bias)

        def field(z: Tensor) -> Tensor:
            terms = hidden = expand(z, hop, K)
            for layer in early:
                hidden = expand(linear(hidden, *layer).tanh(), hop, K)
            rate = contract(sigmoid_mlp(hidden, *mlp), hop, K)
            if squash:
                rate = torch.rsub(rate.sigmoid(), 1, alpha=2)
            return rate if gate is None else rate * linear(terms, *gate).sigmoid()

        return field

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.channels}, filter_type={self.filter_type!r})"
