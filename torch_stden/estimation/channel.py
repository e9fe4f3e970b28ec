"""What has been learned about one channel, and how it is applied."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import torch

from .intervals import LEVELS, error_scale
from .links import Links
from .spread import Spread


@dataclass(eq=False)
class ChannelModel:
    """Maps the counters' flows to all links', with intervals.

    Args:
        links: The network.
        known: The counters whose flows are spread, ``[E]``.
        signed: Whether flows can be negative.
        unit: The counters' mean absolute flow. ``size``, ``width`` and ``noise`` are in this unit.
        size: Each link's mean absolute flow, ``[E]``.
        weights: For the terms of :class:`Spread`.
        width: For :func:`error_scale`, ``[E]``; NaN where no counter is connected.
        noise: Likewise.
        quantiles: Of the errors on hidden counters, in units of their scale.
        floor: Each counter's least plausible flow, ``[E]``, as a share of :meth:`expected`.
    """

    links: Links
    known: np.ndarray
    signed: bool
    unit: float
    size: np.ndarray
    weights: np.ndarray
    width: np.ndarray
    noise: float
    quantiles: np.ndarray
    floor: np.ndarray

    @cached_property
    def spread(self) -> Spread:
        return Spread(self.links, self.known, self.size, self.signed)

    def expected(self, flow: np.ndarray) -> np.ndarray:
        """Each link's mean times the counters' overall level in ``flow``, ``[E, K]``."""
        return expected_flow(self.size, np.where(self.known[:, None], flow, np.nan))

    def complete(self, flow: np.ndarray) -> np.ndarray:
        """Replaces the NaN in ``flow`` by what is expected."""
        return np.where(np.isnan(flow), self.expected(flow), flow)

    def estimate(self, flow: np.ndarray) -> np.ndarray:
        """All links' flows from ``flow``, ``[E, K]``, which is read at the known links."""
        return np.where(np.isnan(self.width)[:, None], np.nan, self.spread(flow, self.weights))

    def margins(self, flow: np.ndarray, estimate: np.ndarray, level: float) -> list[np.ndarray]:
        """How far the interval at ``level`` reaches below and above the estimate."""
        traffic = self.spread.level(abs(flow))
        scale = error_scale(self.width[:, None], self.noise * self.unit, traffic, estimate)
        low, high = np.interp([(1 - level) / 2, (1 + level) / 2], LEVELS, self.quantiles)
        return [max(-low, 0) * scale, max(high, 0) * scale]

    def state_dict(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        return {k: torch.tensor(v) if isinstance(v, np.ndarray) else v for k, v in values.items()}

    @classmethod
    def from_state_dict(cls, links: Links, state: dict[str, Any]) -> ChannelModel:
        arrays: dict[str, Any] = {k: v.numpy() for k, v in state.items() if torch.is_tensor(v)}
        return cls(links, **(state | arrays))


def expected_flow(size: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Each mean in ``size`` times the overall level of ``flow``, ``[E, K]``, where it is given."""
    with np.errstate(invalid="ignore"):  # a step without any flow
        return np.outer(size, np.nansum(flow, 0) / (size @ ~np.isnan(flow)))
