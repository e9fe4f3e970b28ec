"""What the default encoder and decoder read off each edge.

The work is done on ``[rows, B * E * F]``: with all series innermost, operations are vectorised.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data

from ...ops.missing import fill_from_neighbours
from .validation import require

DEVIATION_SCALE = 3  # deviations from the profile are about a third of standardised flows
_BINS = 12  # the profile and the contexts are read as this many means
_TINY = 1e-20


class Guides(NamedTuple):
    """The series from which a forecast is made, over the horizon.

    Args:
        start: What is forecast before anything is learnt.
        unit: The size of a usual deviation from it, ``[1, B * E * F]``.
        shapes: The series of which a multiple is added, in that unit, ``[count, H, B * E * F]``.
        spread: How much past days differed, in that unit.
        no_flow: The deviation at which nothing flows, in that unit.
    """

    start: Tensor
    unit: Tensor
    shapes: Tensor
    spread: Tensor | None = None
    no_flow: Tensor | None = None


class EdgeState(NamedTuple):
    """What :class:`ConductanceDecoder` knows of each edge; ``hidden`` is ``[B, E, hidden_dim]``."""

    hidden: Tensor
    guides: Guides


@dataclass(frozen=True)
class EdgeFeatures:
    """Reads the series of a static batch. The arguments are those of :class:`STDEN`."""

    history: int
    horizon: int
    context_dim: int
    adaptive: bool

    @property
    def bins(self) -> int:
        span = self.history + self.horizon
        return min(span, _BINS) if self.adaptive else span

    @property
    def always_given(self) -> int:
        """The leading features of a channel, which do not depend on a long past."""
        return 2 * self.history + self.bins

    @property
    def count(self) -> int:
        """The features of a channel."""
        summaries = self.adaptive * (self.context_dim + 9)
        return self.always_given + self.context_dim * (self.bins + 1) + 1 + summaries

    @property
    def shapes(self) -> int:
        return 1 + self.context_dim + 4 * self.adaptive

    def __call__(self, data: Data) -> tuple[Tensor, Guides]:
        """The features ``[B, E, count * F]``, the deviations first, and the guides."""
        windows, edges, _, channels = data.edge_flow.shape
        history, span = self.history, self.history + self.horizon
        profile = _read(data, "edge_profile", span).nan_to_num()
        deviation = _read(data, "edge_flow", history) - profile[:history]
        deviation, observed = fill_from_neighbours(deviation)
        context, known = fill_from_neighbours(_read(data, "edge_context", self.context_dim, span))
        known, trend = known.mean(1), _read(data, "edge_trend", 1).nan_to_num()
        unit, usual = torch.full_like(trend, 1 / DEVIATION_SCALE), profile
        start = profile[history:]
        summaries, shapes, rest = [], [start], []
        if self.adaptive:
            own = _OwnScale(data, profile, deviation, context, trend)
            unit, usual = own.unit, own.usual / own.level
            rest = [own.spread[history:] / unit, own.usual[history:] / -unit]
            summaries, shapes = own.summaries(), own.shapes()
        parts = [deviation / unit, 1 - observed, binned(usual, self.bins)]
        parts.append(binned(context, self.bins).flatten(0, 1) / unit)
        # With the features outermost in memory, a product reads them without a copy.
        features = torch.cat([*parts, known, trend / unit, *summaries])
        features = features.unflatten(1, (windows, edges, channels)).movedim(0, 2).flatten(2)
        shapes[1:1] = (context[:, history:] / unit).unbind()
        return features, Guides(start, unit, torch.stack(shapes), *rest)

    def plain_state(self, data: Data, hidden_dim: int) -> EdgeState:
        """A state that needs no weights: the latest deviations, and then the last features."""
        features, guides = self(data)
        count = self.history * data.edge_flow.size(-1)
        hidden = torch.cat([features[..., :count].flip(2), features[..., count:].flip(2)], 2)
        return EdgeState(F.pad(hidden, (0, hidden_dim - hidden.size(2))), guides)


class _OwnScale:
    """Measures each window of each series by itself, so that sizes and units make no difference."""

    def __init__(
        self, data: Data, profile: Tensor, deviation: Tensor, context: Tensor, trend: Tensor
    ) -> None:
        self.deviation, self.context, self.trend = deviation, context, trend
        self.history = deviation.size(0)
        self.usual = usual = profile - _read(data, "edge_zero", 1).nan_to_num()
        scale, self.unrest, self.lately = _read(data, "edge_scale", 3).split(1)
        spread = _read(data, "edge_spread", profile.size(0))
        self.is_known = (spread == spread).to(spread.dtype).mean(0, True)
        self.spread, self.unrest, self.lately = (
            part.nan_to_num() for part in (spread, self.unrest, self.lately)
        )
        self.size, self.surprise = usual.abs().mean(0, True), deviation.abs().mean(0, True)
        # Without a scale, flows are taken to be standardised.
        scale = scale.where(scale == scale, (self.size + self.surprise) / 10)
        floor = scale / 10 if "edge_scale" in data else 1 / DEVIATION_SCALE**2
        past = self.spread.mean(0, True) + context.abs().mean(1).sum(0, True) / 50
        self.unit = 0.6 * past + 0.3 * (self.surprise + self.unrest) + floor + _TINY
        self.level = (self.size + self.lately) / 2 + self.unit
        self.ratios = self._ratios()

    def summaries(self) -> list[Tensor]:
        """How well each context has foretold the history, and the sizes in relation."""
        history, unit, level = self.history, self.unit, self.level
        misfit = (self.context[:, :history] - self.deviation).abs_().mean(1)
        flow = (self.usual[:history] + self.deviation).abs().mean(0, True)
        errors = torch.cat([misfit, self.surprise, self.unrest]) / unit
        levels = torch.cat([unit, flow, (self.lately + self.trend).abs()]) / level
        rest = [self.spread.mean(0, True) / unit, self.size / level, 1 - self.is_known]
        return [(errors + 0.05).log(), (levels + 0.01).log() / 2, *rest, self.ratios[0]]

    def shapes(self) -> list[Tensor]:
        """The profile; its rise by the history's and the trend's ratio; the latest flow; and
        the latest deviation."""
        ahead, unit = self.usual[self.history :], self.unit
        latest = self.usual[self.history - 1 : self.history] + self.deviation[-1:] - ahead
        rises = [ratio * ahead for ratio in self.ratios]
        weight = torch.exp2(torch.arange(-self.history, 0).to(unit)).unsqueeze(1)
        carried = (weight * self.deviation).sum(0, True).expand_as(ahead)
        bounded = [
            part / (unit + part.abs().mean(0, True) / 8) for part in (*rises, latest, carried)
        ]
        return [ahead * (unit.rsqrt() * self.level.rsqrt()), *bounded]

    def _ratios(self) -> tuple[Tensor, Tensor]:
        """By what share the latest flows, and those of the trend, exceed the profile."""
        usual, unit = self.usual[: self.history] / self.level, self.unit / self.level
        age = torch.arange(self.history, 0, -1, device=usual.device, dtype=usual.dtype)
        weighted = torch.exp2(-age / 4).unsqueeze(1) * usual
        excess = (weighted * self.deviation).sum(0, True) / self.level
        latest = excess / ((weighted * usual).sum(0, True) + unit * unit / 4)
        return latest.clamp(-4, 4), (self.trend / (self.lately + self.unit / 8)).clamp(-4, 4)


def binned(values: Tensor, bins: int) -> Tensor:
    """The means over ``bins`` equal stretches of dimension -2, if that is longer."""
    steps = values.size(-2)
    if steps <= bins:
        return values
    member = torch.arange(steps, device=values.device) * bins // steps
    mix = (member == torch.arange(bins, device=values.device).unsqueeze(1)).to(values.dtype)
    # As a batch of products, since matmul would transpose the values to make it one.
    return (mix / mix.sum(1, True)).expand(*values.shape[:-2], -1, -1) @ values


def _read(data: Data, key: str, *sizes: int) -> Tensor:
    windows, edges, _, channels = data.edge_flow.shape
    if key not in data or 0 in sizes:
        return data.edge_flow.new_full((*sizes, windows * edges * channels), torch.nan)
    values = require(data, key, (*sizes, channels), "these sizes")
    return values.movedim((0, 1), (-3, -2)).contiguous().flatten(-3)
