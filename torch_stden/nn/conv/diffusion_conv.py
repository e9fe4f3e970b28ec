from typing import Any

from torch import Tensor
from torch_geometric.typing import Adj, OptTensor

from ...errors import InputError
from ...ops.chebyshev import contract, expand
from ..kernels.dense import linear
from .diffusion_layer import DiffusionLayer
from .diffusion_linear import DiffusionLinear


class DiffusionConv(DiffusionLayer):
    r"""The bidirectional diffusion convolution of `STDEN <https://arxiv.org/abs/2209.00225>`_.

    .. math::
        X' = b + X W_0 + \sum_{k=1}^{K} T_k(P_f) X W_{f,k} + T_k(P_b) X W_{b,k}

    :math:`T_k` are the Chebyshev polynomials, and :math:`P_f` and :math:`P_b` the random walks
    along and against the edges, as in ``RandomWalkSupports``.

    Args:
        in_channels: Size of each input, or -1 to take it from the first input.
        out_channels: Size of each output.
        K: Number of hops in each direction.
        bias: Whether to learn an additive bias.
        cached: Whether to keep the operators between calls. They are rebuilt whenever the graph,
            device or dtype changes, so this is safe for inductive use.
        **kwargs: Arguments of :class:`~torch_geometric.nn.MessagePassing`, such as ``aggr`` and
            ``flow``.

    Shapes:
        - input: node features ``[..., N, in_channels]``; edge indices ``[2, E]``, a transposed
          sparse adjacency matrix or ``Supports``; optional edge weights ``[E]``
        - output: node features ``[..., N, out_channels]``
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        K: int = 2,
        bias: bool = True,
        cached: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(cached, **kwargs)
        if K < 0:
            raise InputError(f"'K' must not be negative (got {K})")
        self.out_channels, self.K = out_channels, K
        self.lin = DiffusionLinear(in_channels, out_channels, K, 0 if bias else None)

    @property
    def in_channels(self) -> int:
        return -1 if self.lin.is_lazy else self.lin.weight.size(2)

    @property
    def reach(self) -> int:
        """How many hops away an input can change an output."""
        return self.K

    def forward(self, x: Tensor, edge_index: Adj, edge_weight: OptTensor = None) -> Tensor:
        self.check_features(x, self.in_channels)
        self.lin.materialize(x.size(-1), self.out_channels)
        hops = self.hops(self.supports(x, edge_index, edge_weight))
        if self.out_channels < x.size(-1) and self.is_linear:  # diffuse the narrower side
            return contract(linear(x, *self.lin.before_diffusion()), hops, self.K)
        return linear(expand(x, hops, self.K), *self.lin.after_diffusion())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.in_channels}, {self.out_channels}, K={self.K})"
