from typing import Any

import torch
from torch import Tensor, nn

from ...data.block import Block
from ...errors import InputError
from ...ops.supports import Supports
from ..signatures import named_arguments
from .convolutions import ConvSpec


class BlockLayer(nn.Module):
    """A convolution, with what it takes to run it on a block.

    Attributes:
        project: Brings the input to the output's width, for a layer that keeps its width.
        reach: The hops that the layer needs.
    """

    def __init__(
        self, conv: nn.Module, spec: ConvSpec, in_width: int, out_width: int, reach: int | None
    ) -> None:
        super().__init__()
        if spec.normalize != "random walks" and any(
            getattr(m, "cached", 0) for m in conv.modules()
        ):
            raise InputError(f"Build {conv} with cached=False: every batch has other blocks.")
        backwards = any(getattr(m, "flow", None) == "target_to_source" for m in conv.modules())
        if backwards and spec.normalize != "random walks":  # those have both directions
            raise InputError(
                "Blocks pass messages from source to target. In place of flow='target_to_source', "
                "build the dataflow on the reversed graph, edge_index.flip(0)."
            )
        self.conv = conv
        self.reach = max(1, spec.reach(conv) if reach is None else reach)
        resize = spec.keeps_width and in_width != out_width
        self.project = nn.Linear(in_width, out_width) if resize else nn.Identity()
        self.bipartite, self.weighted = spec.bipartite, spec.weighted
        self.normalize = spec.normalize
        arguments = named_arguments(conv)
        self.typed, self.attributed = "edge_type" in arguments, "edge_attr" in arguments

    def forward(self, x: Tensor, block: Block, edge_attr: Tensor | None = None) -> Tensor:
        """Returns outputs whose first rows are those of the block's targets."""
        if self.normalize == "random walks":
            return self.conv(x, self._supports(block, x.dtype))
        edge_index = block.edge_index
        extra: dict[str, Any] = {}
        if self.normalize:
            edge_index, extra["edge_weight"] = self._symmetric(block, x.dtype)
        elif self.weighted:
            extra["edge_weight"] = block.edge_weight.to(x.dtype)
        if self.typed:
            extra["edge_type"] = self._edge_type(block)
        if self.attributed and edge_attr is not None:
            extra["edge_attr"] = edge_attr[block.e_id.to(edge_attr.device)].to(x.device)
            extra["edge_attr"][block.e_id < 0] = 0
        return self.conv((x, x[: block.size[1]]) if self.bipartite else x, edge_index, **extra)

    def _symmetric(self, block: Block, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """PyG's ``gcn_norm``, with the whole graph's degrees in place of the block's."""
        edge_index, weight, degree = block.edge_index, block.edge_weight, block.degree.total
        if self.normalize == "symmetric with loops":
            keep, n = edge_index[0] != edge_index[1], block.size[1]
            loops = torch.arange(n, device=keep.device).expand(2, n)
            edge_index = torch.cat([edge_index[:, keep], loops], dim=1)
            weight, degree = torch.cat([weight[keep], block.degree.loop[:n]]), block.degree.looped
        scale = degree.to(torch.promote_types(dtype, degree.dtype)).rsqrt().nan_to_num(posinf=0.0)
        return edge_index, (scale[edge_index[0]] * weight * scale[edge_index[1]]).to(dtype)

    def _supports(self, block: Block, dtype: torch.dtype) -> Supports:
        """The two random walks, with the whole graph's degrees in place of the block's."""
        if block.reverse is None:
            raise InputError(
                f"{self.conv} also passes messages against the edges; build the dataflow with "
                "directed=False."
            )
        dtype = torch.promote_types(dtype, block.edge_weight.dtype)

        def walk(keep: Tensor, degree: Tensor) -> tuple[Tensor, Tensor]:
            edge_index = block.edge_index[:, keep]
            share = block.edge_weight[keep].to(dtype) / degree[edge_index[0]]
            return edge_index, share.nan_to_num(0.0)

        loop = block.edge_index[0] == block.edge_index[1]  # listed once, but part of both walks
        forward = walk(~block.reverse, block.degree.outgoing)
        return Supports(*forward, *walk(block.reverse | loop, block.degree.incoming), block.size[0])

    def _edge_type(self, block: Block) -> Tensor:
        if block.edge_type is None:
            raise InputError(f"{self.conv} needs 'data.edge_type', an integer per edge.")
        known = getattr(self.conv, "num_relations", None)
        if known is not None and (block.edge_type >= known).any():  # PyG would skip these edges.
            raise InputError(
                f"The graph has edge type {int(block.edge_type.max())}, but num_relations={known}. "
                "Raise it; added self-loops count as one more type."
            )
        return block.edge_type
