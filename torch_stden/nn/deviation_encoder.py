from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import Embedding, Module, ModuleList, ReLU, Sequential

from .linear import Linear
from .results import Encoding


class EdgeState(NamedTuple):
    hidden: Tensor
    profile: Tensor


class DeviationEncoder(Module):
    def __init__(
        self,
        history,
        horizon,
        input_dim,
        latent_dim,
        hidden_dim,
        drive_dim,
        num_edges,
        edge_dim,
        covariate_dim,
        context_dim,
    ):
        super().__init__()
        self.history, self.horizon, self.context_dim = history, horizon, context_dim
        self.sizes = [latent_dim, drive_dim]
        self.input = Linear((3 * history + horizon + context_dim) * input_dim, hidden_dim)
        self.edge_embedding = None if num_edges is None else Embedding(num_edges, hidden_dim)
        if num_edges:
            torch.nn.init.normal_(self.edge_embedding.weight, std=0.05)
        self.blocks = ModuleList(
            Sequential(Linear(hidden_dim, hidden_dim), ReLU(), Linear(hidden_dim, hidden_dim))
            for _ in range(2)
        )
        self.nodes = Sequential(
            Linear(2 * hidden_dim, hidden_dim), ReLU(), Linear(hidden_dim, sum(self.sizes))
        )

    def forward(self, data):
        flow = data.edge_flow
        profile = (
            data.edge_profile
            if "edge_profile" in data
            else flow.new_zeros(*flow.shape[:2], self.history + self.horizon, flow.size(-1))
        )
        context = (
            data.edge_context
            if "edge_context" in data and self.context_dim
            else flow.new_zeros(*flow.shape[:2], self.context_dim, flow.size(-1))
        )
        x = (
            torch.cat(
                [3 * (flow - profile[:, :, : self.history]), flow.isnan(), profile, context], 2
            )
            .nan_to_num()
            .flatten(2)
            .transpose(0, 1)
        )
        h = self.input(x)
        if self.edge_embedding is not None:
            h = h + self.edge_embedding(data.edge_embedding_id)[:, None]
        for block in self.blocks:
            h = h + block(h)
        z, drive = (
            self.nodes(torch.cat(data.graph.pool(h), -1)).transpose(0, 1).split(self.sizes, -1)
        )
        return Encoding(
            z,
            None,
            drive if self.sizes[1] else None,
            EdgeState(h, profile[:, :, self.history :].transpose(0, 1)),
        )
