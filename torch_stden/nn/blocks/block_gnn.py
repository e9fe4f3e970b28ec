import inspect
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.nn import Aggregation, DNAConv
from torch_geometric.nn.resolver import activation_resolver, aggregation_resolver

from ...data.block import Block
from ...errors import InputError
from ..ode.ode_func import ODEFunc
from .convolutions import CONVOLUTIONS, describe
from .layer import BlockLayer


class BlockGNN(nn.Module):
    """Runs a stack of convolutions over a dataflow's blocks, from the outermost to the seeds.

    With the full flow, the seeds get the same output as on the whole graph.

    Args:
        conv: A name from :data:`CONVOLUTIONS`; a class or function that builds a layer from
            ``(in_channels, out_channels, **options)``; or built layers, one for each step of
            ``dims``.
        dims: The width of the input, then of each layer's output.
        num_nodes: If given, each node has a learned embedding, which is added to its features.
        act: The activation between layers.
        dropout: The share of features dropped after that activation, in training. As in PyG's
            ``GAT``, a layer whose constructor takes ``dropout`` gets it too.
        pool: Pools the seeds' outputs: a PyG aggregation, or its name.
        reach: The hops that each layer needs; looked up or measured by default.
        **options: Passed to each layer's constructor.

    Attributes:
        num_hops: The number of blocks that the dataflow must give.

    Shapes:
        x ``[N, dims[0]]`` for the whole graph; output ``[seeds, dims[-1]]``, or
        ``[groups, dims[-1]]`` with ``pool``.
    """

    def __init__(
        self,
        conv: str | Callable[..., Any] | Sequence[nn.Module],
        dims: Sequence[int],
        *,
        num_nodes: int | None = None,
        act: str | Callable[[Tensor], Tensor] = "relu",
        dropout: float = 0.0,
        pool: str | Aggregation | None = None,
        reach: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self.dims = list(dims)
        widths = list(pairwise(dims))
        if not widths:
            raise InputError(f"'dims' needs an input and an output width (got {self.dims}).")
        if not 0 <= dropout <= 1:
            raise InputError(f"'dropout' must lie between 0 and 1 (got {dropout}).")
        if dropout and _takes_dropout(conv):
            options["dropout"] = dropout
        convs = _build(conv, widths, options)
        layers = []
        for layer, (i, o) in zip(convs, widths, strict=True):
            spec = CONVOLUTIONS[conv] if isinstance(conv, str) else describe(layer, i, o)
            layers.append(BlockLayer(layer, spec, i, o, reach))
        self.layers: Any = nn.ModuleList(layers)
        self.num_hops = sum(layer.reach for layer in layers)
        self.embedding = None if num_nodes is None else nn.Embedding(num_nodes, dims[0])
        self.act, self.dropout = activation_resolver(act), nn.Dropout(dropout)
        self.pool = None if pool is None else aggregation_resolver(pool)

    def input(self, x: Tensor | None, n_id: Tensor) -> Tensor:
        """Returns the first layer's input for the nodes ``n_id``. Override it for other inputs."""
        if x is not None:
            x = x.index_select(0, n_id.to(x.device)).to(n_id.device)
            return x if self.embedding is None else x + self.embedding(n_id)
        if self.embedding is None:
            raise InputError("Give the features 'x', or build BlockGNN with 'num_nodes'.")
        return self.embedding(n_id)

    def forward(
        self,
        x: Tensor | None,
        blocks: Sequence[Block],
        index: Tensor | None = None,
        edge_attr: Tensor | None = None,
    ) -> Tensor:
        """Returns the output for the seeds of ``blocks``.

        Args:
            x: The whole graph's node features; ``None`` for embeddings alone.
            blocks: A dataflow's result.
            index: Each seed's group for ``pool``; by default all form one.
            edge_attr: The whole graph's edge features, for layers that take them.
        """
        if len(blocks) != self.num_hops:
            raise InputError(
                f"These layers reach {self.num_hops} hops, but the dataflow gave {len(blocks)}. "
                f"Build it with num_hops={self.num_hops}, or as many 'fanouts'."
            )
        h, hop = self.input(x, blocks[0].n_id), 0
        earlier: list[Tensor] = []
        for layer in self.layers:
            h = layer.project(self.dropout(self.act(h)) if hop else h)
            if isinstance(layer.conv, DNAConv):  # It attends to all earlier states of its width.
                earlier = [*(e[: len(h)] for e in earlier if e.size(1) == h.size(1)), h]
                h = torch.stack(earlier, dim=1)
            if len({block.metapath for block in blocks[hop : hop + layer.reach]}) > 1:
                raise InputError(
                    f"{layer.conv} runs on one graph for its {layer.reach} hops; give them the "
                    "same edge types in 'metapath'."
                )
            # A block holds the edges of every node nearer the seeds, so it serves several hops.
            h = layer(h, blocks[hop], edge_attr)
            hop += layer.reach
            h = h[: blocks[hop - 1].size[1]]
        if blocks[-1].seed_index is not None:
            h = h[blocks[-1].seed_index]
        return h if self.pool is None else self.pool(h, index)


def _takes_dropout(conv: Any) -> bool:
    build = CONVOLUTIONS[conv].layer if isinstance(conv, str) and conv in CONVOLUTIONS else conv
    if isinstance(build, nn.Module | Sequence):
        return False
    return "dropout" in inspect.signature(build).parameters


def _build(conv: Any, widths: list[tuple[int, int]], options: dict[str, Any]) -> list[nn.Module]:
    if isinstance(conv, str):
        if conv not in CONVOLUTIONS:
            raise InputError(f"Unknown convolution {conv!r}. Choose: {', '.join(CONVOLUTIONS)}.")
        fixed = options.keys() & {"normalize", "add_self_loops", "improved"}
        if fixed and CONVOLUTIONS[conv].normalize:
            raise InputError(
                f"{conv!r} has a fixed normalisation. To set {sorted(fixed)}, pass built "
                f"{CONVOLUTIONS[conv].layer.__name__} layers in place of the name."
            )
        conv = CONVOLUTIONS[conv].build
    if conv is ODEFunc:
        return [ODEFunc(o, **options) for _, o in widths]
    if not isinstance(conv, nn.Module | Sequence):
        return [conv(i, o, **options) for i, o in widths]
    convs = list(conv) if isinstance(conv, Sequence | nn.ModuleList) else [conv]
    if len(convs) != len(widths) or options:
        raise InputError(
            f"With built layers, give {len(widths)} of them, one for each step of 'dims', and no "
            f"constructor options (got {len(convs)} and {sorted(options)})."
        )
    return convs
