import torch
from torch import Tensor

from ...errors import InputError
from ...ops.checks import check_graph
from ...ops.conservation import solve_potential
from ...ops.gradient import net_inflow


class FlowCompletion(torch.nn.Module):
    r"""Moves edge flows towards conservation, each as far as its variance allows.

    .. math::
        \mathbf{f} = \mathbf{m} + \mathbf{g} \odot \nabla \mathbf{z}, \qquad
        (\nabla^\top \mathrm{diag}(\mathbf{g}) \nabla + \mathrm{diag}(\boldsymbol{\ell}))\,
        \mathbf{z} = -\nabla^\top \mathbf{m}

    with :math:`(\nabla z)_e = z_{\text{source}(e)} - z_{\text{target}(e)}`. This :math:`f`
    minimises :math:`\sum_e (f_e - m_e)^2 / g_e + \sum_v (\nabla^\top f)_v^2 / \ell_v`. Flows may
    have either sign. The layer has no weights: it is differentiable in the prior :math:`m`, the
    variance :math:`g` and the leak :math:`\ell`, so that other layers can learn them. The solve is
    a sparse factorisation in float64 on the CPU, which the backward pass reuses.

    Args:
        leak: The variance of each node's imbalance, unless :meth:`forward` is given one. 0
            enforces conservation, and ``inf`` frees a node, such as a source or a sink.
        edge_dim: The axis of ``flow`` that runs over edges; 1 for ``[B, E, T, F]``.

    Shapes:
        - **input:** ``flow`` :math:`(|\mathcal{E}|, *)`, ``edge_index`` :math:`(2, |\mathcal{E}|)`,
          ``variance`` :math:`(|\mathcal{E}|)` or as ``flow`` *(optional)*, ``leak``
          :math:`(|\mathcal{V}|)` or a scalar *(optional)*
        - **output:** as ``flow``
    """

    def __init__(self, leak: float = 0.01, edge_dim: int = 0) -> None:
        super().__init__()
        self.leak, self.edge_dim = leak, edge_dim

    def reset_parameters(self) -> None:
        """There is nothing to reset; PyG's containers call this."""

    def forward(
        self,
        flow: Tensor,
        edge_index: Tensor,
        variance: Tensor | None = None,
        leak: Tensor | float | None = None,
    ) -> Tensor:
        """Completes ``flow``.

        Args:
            flow: A count or a prior for each edge. NaN is unknown, and has the prior 0.
            edge_index: The graph.
            variance: How far each flow may move; 0 keeps it. Defaults to 1 where ``flow`` is NaN
                and 0 elsewhere. One of shape ``[E]`` is factorised once for all steps.
            leak: In place of the layer's own.
        """
        prior = self._columns(flow, edge_index)
        if variance is None:
            unknown = prior.isnan()
            variance = unknown[:, 0] if (unknown == unknown[:, :1]).all() else unknown
        elif variance.shape == flow.shape:
            variance = self._columns(variance, edge_index)
        elif variance.shape != prior.shape[:1]:
            raise InputError(
                f"'variance' must have shape [{len(prior)}] or {list(flow.shape)} "
                f"(got {list(variance.shape)})"
            )
        leak = self.leak if leak is None else leak
        leak = torch.as_tensor(leak, dtype=torch.float64, device=flow.device)
        if leak.dim() == 0:
            leak = leak.expand(int(edge_index.max()) + 1 if edge_index.numel() else 0)
        check_graph(edge_index, None, len(leak))
        if leak.dim() != 1 or not (leak >= 0).all():
            raise InputError("'leak' must be a number, or one per node, and not negative")
        if not (variance.isfinite() & (variance >= 0)).all() or prior.isinf().any():
            raise InputError("'variance' must be finite and not negative, and 'flow' not infinite")

        prior, variance = prior.nan_to_num().double(), variance.double()
        if variance.dim() == 1:
            completed = _complete(prior, edge_index, variance, leak)
        else:  # each column has its own matrix: solve a copy of the graph for each
            copies = prior.size(1)
            offset = torch.arange(copies, device=flow.device) * len(leak)
            index = (edge_index.unsqueeze(2) + offset).flatten(1)
            completed = _complete(
                prior.reshape(-1, 1), index, variance.flatten(), leak.repeat(copies)
            )
        shape = flow.movedim(self.edge_dim, 0).shape
        return completed.reshape(shape).movedim(0, self.edge_dim).to(flow.dtype)

    def _columns(self, values: Tensor, edge_index: Tensor) -> Tensor:
        count = edge_index.size(-1)
        has_axis = -values.dim() <= self.edge_dim < values.dim()
        if not has_axis or values.size(self.edge_dim) != count or not values.is_floating_point():
            raise InputError(
                f"expected floats with {count} edges along axis {self.edge_dim} "
                f"(got {values.dtype} of shape {list(values.shape)})"
            )
        return values.movedim(self.edge_dim, 0).unsqueeze(-1).flatten(1)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(leak={self.leak})"


def _complete(prior: Tensor, edge_index: Tensor, variance: Tensor, leak: Tensor) -> Tensor:
    source, target = edge_index
    inflow = net_inflow(prior, edge_index, len(leak))
    potential = solve_potential(inflow, edge_index, variance, leak)
    return prior + variance.unsqueeze(1) * (potential[source] - potential[target])
