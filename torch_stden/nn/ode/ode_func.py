from typing import Any

import torch
from torch import Tensor
from torch.nn import ModuleList, Parameter
from torch_geometric.typing import Adj, OptTensor

from ...errors import InputError
from ...ops.chebyshev import Hops, contract, expand
from ..conv.diffusion_layer import DiffusionLayer
from ..conv.diffusion_linear import DiffusionLinear
from ..kernels.dense import linear
from ..kernels.tanh_mlp import tanh_mlp

FILTER_TYPES = ("default", "IncP", "unkP", "continuity")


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
        **kwargs: Arguments of :class:`~torch_geometric.nn.MessagePassing`.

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
        **kwargs: Any,
    ) -> None:
        super().__init__(cached, **kwargs)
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
        self.check_features(x, self.channels)
        supports = self.supports(x, edge_index, edge_weight)
        if self.filter_type == "continuity":
            rate = self._continuity(x, self.hops(supports.unweighted()), drive)
        else:
            self.hidden[0].materialize(x.size(-1), self.gen_dim)
            self.out.materialize(self.gen_dim, x.size(-1))
            if self.gate is not None:
                self.gate.materialize(x.size(-1), x.size(-1))
            rate = self._network(x, self.hops(supports))
        return rate.contiguous() if x.is_contiguous() else rate  # a solver keeps nodes outermost

    def _continuity(self, z: Tensor, hops: Hops, log_phi: OptTensor) -> Tensor:
        (along, against), ones = hops.each, z.new_ones(z.size(-2), 1)
        rate = (self.log_alpha if log_phi is None else self.log_alpha + log_phi).exp()
        return (along(z) + against(z) - z * (along(ones) + against(ones))) * rate

    def _network(self, z: Tensor, hops: Hops) -> Tensor:
        # The terms are [N, ..., C]. tanh(x) = 2 sigmoid(2x) - 1 is several times faster.
        terms = hidden = expand(z, hops, self.K, 0)
        *early, last = self.hidden
        for layer in early if self.is_linear else self.hidden:
            hidden = linear(hidden, *layer.after_diffusion()).tanh().movedim(0, -2)
            hidden = expand(hidden, hops, self.K, 0)
        if self.is_linear:  # narrow first, then diffuse
            weight, bias = last.after_diffusion()
            hidden = tanh_mlp(hidden, weight, bias, *self.out.before_diffusion())
            rate = contract(hidden, hops, self.K, 0)
        else:
            rate = linear(hidden, *self.out.after_diffusion()).movedim(0, -2)
        if self.filter_type != "unkP":
            rate = torch.rsub((2 * rate).sigmoid(), 1, alpha=2)
        if self.gate is None:
            return rate
        return rate * linear(terms, *self.gate.after_diffusion()).sigmoid().movedim(0, -2)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.channels}, filter_type={self.filter_type!r})"
