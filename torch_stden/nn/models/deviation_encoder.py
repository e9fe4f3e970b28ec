import math

import torch
from torch import Tensor
from torch.nn import Embedding, Module
from torch_geometric.data import Data

from ...errors import InputError
from ...ops.checks import may_read
from ...series.calendar import DAY
from ..kernels.linear import Linear
from .edge_features import EdgeFeatures, EdgeState, binned
from .mlp import MLP
from .results import Encoding
from .validation import require

_HARMONICS = 4
_COVARIATE_BINS = 36


class DeviationEncoder(Module):
    """The default encoder: a residual MLP on each edge's deviation from its profile.

    Nodes sum their outgoing and their incoming edges' states separately, and map the two sums to
    a potential. The profile, trend, context and timestamp are used where the data has them. The
    arguments are those of :class:`STDEN`.
    """

    def __init__(
        self,
        history: int = 12,
        horizon: int = 12,
        input_dim: int = 1,
        *,
        latent_dim: int = 16,
        hidden_dim: int = 64,
        num_edges: int | None = None,
        edge_dim: int = 0,
        covariate_dim: int = 0,
        context_dim: int = 0,
        embedding_dropout: float = 0.3,
        adaptive: bool = True,
        drive_dim: int = 0,
    ) -> None:
        super().__init__()
        self.features = EdgeFeatures(history, horizon, context_dim, adaptive)
        self.span, self.input_dim, self.covariate_dim = history + horizon, input_dim, covariate_dim
        self.covariate_bins = min(self.span, _COVARIATE_BINS) if adaptive else self.span
        self.embedding_dropout, self.sizes = embedding_dropout, [latent_dim, drive_dim]
        self.series = Linear(self.features.count * input_dim, hidden_dim)
        self.calendar = Linear(
            7 + 2 * _HARMONICS + self.covariate_bins * covariate_dim, hidden_dim, bias=False
        )
        self.static = Linear(edge_dim, hidden_dim, bias=False) if edge_dim else None
        self.edge_embedding = None if num_edges is None else Embedding(num_edges, hidden_dim)
        self.block = MLP(hidden_dim, hidden_dim, hidden_dim)
        self.nodes = MLP(2 * hidden_dim, max(hidden_dim // 2, 2 * latent_dim), sum(self.sizes))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for layer in (self.series, self.static, self.block, self.nodes):
            if layer is not None:
                layer.reset_parameters()
        # An input that a short series never shows in training then stays without effect.
        torch.nn.init.zeros_(self.series.weight[:, self.features.always_given * self.input_dim :])
        torch.nn.init.zeros_(self.calendar.weight)
        if self.edge_embedding is not None:
            torch.nn.init.normal_(self.edge_embedding.weight, std=0.05)

    def forward(self, data: Data) -> Encoding:
        features, guides = self.features(data)
        state = self.series(features.flatten(0, 1)).unflatten(0, features.shape[:2])
        state = state + self.calendar(self._calendar(data))
        if self.static is not None:
            attr = require(data, "edge_attr", (self.static.in_features,), "'edge_dim'")
            state = state + self.static(attr.to(features.dtype).nan_to_num())
        if self.edge_embedding is not None:
            state = self._add_embedding(state, data, self.edge_embedding)
        state = state + self.block(state)
        nodes = self.nodes(torch.cat(data.graph.pool(state.transpose(0, 1)), -1)).transpose(0, 1)
        potential, drive = nodes.split(self.sizes, -1)
        return Encoding(potential, None, drive if self.sizes[1] else None, EdgeState(state, guides))

    def _calendar(self, data: Data) -> Tensor:
        """Weekday, time of day and covariates, ``[B, 1 or E, ...]``."""
        like = data.edge_flow
        clock = like.new_zeros(like.size(0), 1, 7 + 2 * _HARMONICS)
        if "timestamp" in data:
            seconds, count = data.timestamp.unsqueeze(-1), torch.arange(7, device=like.device)
            angle = (seconds % DAY).to(like.dtype) * count[1 : _HARMONICS + 1] * (2 * math.pi / DAY)
            weekday = (seconds // DAY % 7 == count).to(like.dtype)
            clock = torch.cat([weekday, angle.sin(), angle.cos()], -1)
        if not self.covariate_dim:
            return clock
        known = require(data, "covariate", (self.span, self.covariate_dim), "'covariate_dim'")
        known = binned(known.nan_to_num(), self.covariate_bins).flatten(2)
        return torch.cat([clock.expand(*known.shape[:2], -1), known], -1)

    def _add_embedding(self, state: Tensor, data: Data, embedding: Embedding) -> Tensor:
        ids, count = require(data, "edge_embedding_id", (), "'num_edges'"), embedding.num_embeddings
        malformed = ids.dim() != 1 or ids.is_floating_point()
        if malformed or (may_read(ids) and ((ids < -1) | (ids >= count)).any()):
            raise InputError(f"'edge_embedding_id' must hold one integer in [-1, {count}) per edge")
        rows = embedding(ids.clamp(min=0)) * (ids >= 0).unsqueeze(1)
        if not self.training:
            return state + rows
        # Whole rows drop out, unscaled, so the model also learns to do without them.
        kept = torch.rand_like(state[..., :1]) >= self.embedding_dropout
        return torch.addcmul(state, rows, kept.to(rows.dtype))
