"""What BlockGNN needs to know about a convolution, for the 13 named ones and for any other."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from torch import nn
from torch_geometric import nn as pyg
from torch_geometric.nn import MessagePassing

from ..conv.diffusion_layer import DiffusionLayer
from ..ode.graph_ode import GraphODE
from ..ode.ode_func import ODEFunc
from ..signatures import named_arguments
from .reach import measure_reach


@dataclass(frozen=True)
class ConvSpec:
    """One kind of convolution.

    Attributes:
        layer: Its class.
        build: Its constructor, from ``(in_channels, out_channels, **options)``.
        reach: The hops that a built layer needs.
        bipartite: Whether it takes a pair of source and target features.
        weighted: Whether it takes ``edge_weight``.
        keeps_width: Whether its input must be as wide as its output.
        normalize: How its weights are normalised by the whole graph's degrees, if they are.
    """

    layer: type[MessagePassing]
    build: Callable[..., MessagePassing]
    reach: Callable[[Any], int] = lambda conv: 1
    bipartite: bool = False
    weighted: bool = False
    keeps_width: bool = False
    normalize: Literal["symmetric", "symmetric with loops", "random walks"] | None = None


def _gin(in_channels: int, out_channels: int, **options: Any) -> MessagePassing:
    mlp = pyg.MLP([in_channels, out_channels, out_channels], norm=None)
    return pyg.GINConv(mlp, **options)


# A layer that normalises by itself counts degrees in the block, so it needs one more hop.
CONVOLUTIONS: dict[str, ConvSpec] = {
    "gcn": ConvSpec(
        pyg.GCNConv,
        lambda i, o, **kw: pyg.GCNConv(i, o, normalize=False, **kw),
        lambda conv: 1 + conv.normalize,
        weighted=True,
        normalize="symmetric with loops",
    ),
    "sage": ConvSpec(pyg.SAGEConv, pyg.SAGEConv, bipartite=True),
    "gat": ConvSpec(
        pyg.GATConv, lambda i, o, **kw: pyg.GATConv(i, o, concat=False, **kw), bipartite=True
    ),
    "tag": ConvSpec(
        pyg.TAGConv,
        lambda i, o, **kw: pyg.TAGConv(i, o, normalize=False, **kw),
        lambda conv: conv.K + conv.normalize,
        weighted=True,
        normalize="symmetric",
    ),
    "agnn": ConvSpec(pyg.AGNNConv, lambda i, o, **kw: pyg.AGNNConv(**kw), keeps_width=True),
    "sgcn": ConvSpec(pyg.SGConv, pyg.SGConv, lambda conv: conv.K + 1, weighted=True),
    "graphgcn": ConvSpec(pyg.GraphConv, pyg.GraphConv, bipartite=True, weighted=True),
    "appnp": ConvSpec(
        pyg.APPNP,
        lambda i, o, K=3, alpha=0.1, **kw: pyg.APPNP(K, alpha, normalize=False, **kw),
        lambda conv: conv.K + conv.normalize,
        weighted=True,
        keeps_width=True,
        normalize="symmetric with loops",
    ),
    "arma": ConvSpec(pyg.ARMAConv, pyg.ARMAConv, lambda conv: conv.num_layers + 1, weighted=True),
    "dna": ConvSpec(
        pyg.DNAConv,
        lambda i, o, **kw: pyg.DNAConv(o, normalize=False, **kw),
        lambda conv: 1 + conv.normalize,
        weighted=True,
        keeps_width=True,
        normalize="symmetric with loops",
    ),
    "gin": ConvSpec(pyg.GINConv, _gin, bipartite=True),
    "gated": ConvSpec(
        pyg.GatedGraphConv,
        lambda i, o, num_layers=1, **kw: pyg.GatedGraphConv(o, num_layers, **kw),
        lambda conv: conv.num_layers,
        weighted=True,
        keeps_width=True,
    ),
    "relation": ConvSpec(pyg.RGCNConv, pyg.RGCNConv, bipartite=True),
}


def describe(conv: nn.Module, in_width: int, out_width: int) -> ConvSpec:
    """Returns the spec of a layer that the user built."""
    for spec in CONVOLUTIONS.values():
        if type(conv) is spec.layer:
            return replace(spec, normalize=None)
    layer: Any = type(conv)
    func = conv.func if isinstance(conv, GraphODE) else conv
    keeps_width = isinstance(conv, ODEFunc | GraphODE)
    channels = out_width if keeps_width else in_width
    return ConvSpec(
        layer,
        layer,
        lambda conv: conv.reach if hasattr(conv, "reach") else measure_reach(conv, channels),
        weighted="edge_weight" in named_arguments(func),
        keeps_width=keeps_width,
        normalize="random walks" if isinstance(func, DiffusionLayer) else None,
    )
