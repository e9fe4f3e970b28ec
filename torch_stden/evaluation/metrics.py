from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from ..ops.missing import zero_filled
from .calibration import DEFAULT_LEVEL

_TAIL = (1 - DEFAULT_LEVEL) / 2
_SUMS = (
    "count",
    "absolute",
    "squared",
    "nonzero",
    "relative",
    "volume",
    "excess",
    "covered",
    "pinball",
)


class ForecastErrors(Metric):
    """MAE, RMSE, MAPE, WAPE and bias, and coverage and pinball loss of the 90% interval.

    Each is one mean over every observed target. The state holds float64 sums, so the result
    depends neither on the batch size nor on the number of processes. NaN targets are skipped, and
    MAPE also skips zeros. Bias is the sum of forecast less target, over that of the targets'
    sizes. It, MAPE, WAPE and coverage are fractions. Apple's GPUs have no float64, so there the
    metric must stay on the CPU; it takes batches from any device.

    Args:
        num_edges: M, the number of forecast series.
        horizon: H, the number of forecast steps.
        channels: F, the number of target channels.
        intervals: Whether :meth:`update` also gets the interval's bounds.
        **kwargs: Options of :class:`torchmetrics.Metric`.

    Shapes:
        - update: ``forecast``, ``target``, ``lower`` and ``upper`` are [B, M, H, F].
        - compute: ``{"overall": {name: [F]}, "horizon": {name: [H, F]}, "edge": {name: [M, F]}}``;
          torchmetrics turns a tensor of one element into a scalar.
    """

    full_state_update = False
    by_step: Tensor
    by_edge: Tensor

    def __init__(
        self, num_edges: int, horizon: int, channels: int, intervals: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.intervals = intervals
        sums = len(_SUMS) if intervals else _SUMS.index("covered")
        for name, size in (("by_step", horizon), ("by_edge", num_edges)):
            self.add_state(name, torch.zeros(sums, size, channels, dtype=torch.float64), "sum")

    def update(self, forecast: Tensor, target: Tensor, *limits: Tensor) -> None:
        """Adds a batch. ``limits`` are ``lower, upper``."""
        forecast, target, *bounds = (v.to(self.device) for v in (forecast, target, *limits))
        known, observed = zero_filled(target)
        excess = (forecast - known).mul_(observed)
        error = excess.abs()
        size = known.abs_()
        nonzero = size.sign()
        relative = error * nonzero / (size + (1 - nonzero))
        terms = [observed, error, error.square(), nonzero, relative, size, excess]
        if self.intervals:
            above, below = target - bounds[0], bounds[1] - target
            slack = torch.minimum(above, below)
            pinball = (_TAIL * (above + below) - slack.clamp(max=0)) / 2
            terms += [slack >= 0, pinball.masked_fill(target.isnan(), 0)]
        for row, term in enumerate(terms):
            total = term.sum(0, dtype=torch.float64)
            self.by_step[row] += total.sum(0)
            self.by_edge[row] += total.sum(1)

    def compute(self) -> dict[str, dict[str, Tensor]]:
        """Returns the scores; NaN where no target was observed."""
        sums = {"overall": self.by_step.sum(1), "horizon": self.by_step, "edge": self.by_edge}
        return {level: self._scores(values) for level, values in sums.items()}

    def _scores(self, sums: Tensor) -> dict[str, Tensor]:
        total = dict(zip(_SUMS, sums, strict=False))
        scores = {
            "mae": total["absolute"] / total["count"],
            "rmse": (total["squared"] / total["count"]).sqrt(),
            "mape": total["relative"] / total["nonzero"],
            "wape": total["absolute"] / total["volume"],
            "bias": total["excess"] / total["volume"],
        }
        if self.intervals:
            scores["coverage_90"] = total["covered"] / total["count"]
            scores["pinball"] = total["pinball"] / total["count"]
        return scores
