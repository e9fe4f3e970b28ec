"""What the default encoder and decoder read off each edge."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data

from ...ops.missing import fill_from_neighbours
from .validation import require

DEVIATION_SCALE = 3  # deviations from the profile are about a third of standardised flows


class EdgeState(NamedTuple):
    """What :class:`ConductanceDecoder` knows of each edge.

    Args:
        hidden: ``[E, B, hidden_dim]``.
        guides: The profile, then each context series, over the horizon:
            ``[E, B, 1 + context_dim, horizon, F]``.
    """

    hidden: Tensor
    guides: Tensor


def edge_features(data: Data, history: int, span: int, context_dim: int) -> tuple[Tensor, Tensor]:
    """Features ``[E, B, ...]``, the deviations first, and the guides of an :class:`EdgeState`."""
    windows, edges, _, channels = data.edge_flow.shape

    def read(key: str, *sizes: int) -> Tensor:  # the work is done with the edges innermost
        if key not in data or 0 in sizes:
            return data.edge_flow.new_full((windows, *sizes, edges * channels), torch.nan)
        values = require(data, key, (*sizes, channels), "these sizes")
        return values.movedim(1, -2).flatten(-2)

    profile = read("edge_profile", span).nan_to_num()
    deviation = read("edge_flow", history) - profile[:, :history]
    deviation, observed = fill_from_neighbours(deviation.contiguous())
    context, known = fill_from_neighbours(read("edge_context", context_dim, span).contiguous())
    trend = DEVIATION_SCALE * read("edge_trend", 1).nan_to_num()
    deviation, context = DEVIATION_SCALE * deviation, DEVIATION_SCALE * context.flatten(1, 2)
    features = torch.cat([deviation, 1 - observed, profile, context, known.mean(2), trend], 1)
    count, start = features.size(1), 2 * history
    features = features.view(windows * count, edges, channels).transpose(0, 1).contiguous()
    features = features.view(edges, windows, count, channels)
    guides = features[:, :, start : start + (1 + context_dim) * span]
    return features.flatten(2), guides.unflatten(2, (1 + context_dim, span))[:, :, :, history:]


def plain_edge_state(data: Data, horizon: int, context_dim: int, hidden_dim: int) -> EdgeState:
    """A state that needs no weights: the profile just ahead, and the latest deviations."""
    history, channels = data.edge_flow.shape[-2:]
    features, guides = edge_features(data, history, history + horizon, context_dim)
    latest = features[..., : history * channels].unflatten(2, (history, channels)).flip(2)
    hidden = torch.cat([guides[:, :, 0, :1], latest], 2).flatten(2)
    return EdgeState(F.pad(hidden, (0, hidden_dim - hidden.size(2))), guides)
