"""From a model's median and widths to intervals at any level, a mean, and totals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

from ..errors import InputError, option
from ..ops.interpolation import interpolation_weights

DEFAULT_LEVEL = 0.9
LEVELS = np.array([0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.998])
_FEWEST_VALUES, _MOST_GROUPS = 2000, 12  # steps ahead are calibrated in groups
_HOURLY_RANGE = 0.02, 3
_DOUBT_DAYS = 10
_MOST_ERRORS = 3  # times the upper quartile of the series' squared errors


class Outlook(NamedTuple):
    """What a model says before calibration, in real units; each is ``[B, M, H, F]``.

    Args:
        median: The forecast, clipped at the least possible value.
        below, above: The widths of its interval, up to a factor.
        pull: The profile less the median, as far as the widths reach.
        hour: Each step's hour of the day, ``[B, H]``.
    """

    median: Tensor
    below: Tensor
    above: Tensor
    pull: Tensor
    hour: Tensor


Sample = tuple[Outlook, Tensor]  # and the targets


@dataclass(frozen=True, eq=False)
class Calibration:
    """Factors that make intervals hold on data that the model has not been trained on.

    Args:
        stretch: Factors on the widths below and above, ``[LEVELS, 2, H, F]``.
        by_hour: Further factors on them for each hour of the day, ``[2, 24, F]``.
        skew: The multiples of ``below``, ``above`` and ``pull`` that lead from the median to the
            mean, ``[3, F]``.
        correlation: Of each series' errors within a horizon, ``[M, F]``.
        total_stretch: Like ``stretch``, for totals of 1 to ``H`` steps.
        total_lean: How far a total's median lies from the sum of the means towards the sum of the
            medians, ``[H, F]``.
    """

    stretch: Tensor
    by_hour: Tensor
    skew: Tensor
    correlation: Tensor
    total_stretch: Tensor
    total_lean: Tensor

    @classmethod
    def normal(cls, stretch: Tensor, series: int) -> Calibration:
        """Normal errors that add up in full; ``stretch`` ``[2, H, F]`` is the default level's."""
        shape = stretch.new_tensor(_sigmas(LEVELS) / _sigmas(DEFAULT_LEVEL)).view(-1, 1, 1, 1)
        ones = torch.ones_like(stretch)
        channels = stretch.size(2)
        skew, correlation = torch.zeros(3, channels), torch.ones(series, channels)
        return cls(
            shape * stretch, torch.ones(2, 24, channels), skew, correlation, shape * ones, ones[0]
        )

    @classmethod
    def fit(cls, val: Sample, train: Sample, floor: Tensor, span: int, days: float) -> Calibration:
        """The intervals of single steps hold on ``val``, and ``train`` may only widen them.

        A few days of validation can be easy ones, and hold too few totals and too few events on
        an empty road. So the hours, the totals and the mean also learn from ``train``, each part
        in its own intervals. The samples are drawn from ``span`` windows in a row, or ``days``.
        """
        _, series, horizon, channels = val[1].shape
        blank = cls.normal(torch.ones(2, horizon, channels), series)
        samples = val, train
        parts = [replace(blank, stretch=_fit_stretch(*blank._scores(*part))) for part in samples]
        scores = [part._scores(*sample) for part, sample in zip(parts, samples, strict=True)]
        below, above = map(torch.cat, zip(*scores, strict=True))
        by_hour = _fit_hours(below, above, torch.cat([val[0].hour, train[0].hour]))
        by_hour **= days / (days + _DOUBT_DAYS)  # all series share a day's weather
        blank = replace(blank, by_hour=by_hour, skew=_fit_skew(samples))
        parts = [replace(blank, stretch=_fit_stretch(*blank._scores(*part))) for part in samples]
        final = replace(blank, stretch=parts[0].stretch.maximum(parts[1].stretch))
        pooled = [
            torch.stack([part.mean(outlook, floor), outlook.median, part.width(outlook), target])
            for part, (outlook, target) in zip((final, parts[1]), samples, strict=True)
        ]
        mean, median, width, target = torch.cat(pooled, 1)
        return replace(final, **_fit_totals(mean, median, width, target, len(val[1]), span))

    def mean(self, outlook: Outlook, floor: Tensor) -> Tensor:
        shift = sum(map(torch.mul, self.skew, outlook[1:4], strict=True))
        return (outlook.median + shift).maximum(floor)

    def widths(self, outlook: Outlook, level: float) -> tuple[Tensor, Tensor]:
        """The distances from the median down and up to the ends of the interval."""
        below, above = (_at_level(self.stretch, level)[:, None] * self.by_hour[:, outlook.hour])[
            :, :, None
        ]
        return below * outlook.below, above * outlook.above

    def width(self, outlook: Outlook) -> Tensor:
        return torch.lerp(*self.widths(outlook, DEFAULT_LEVEL), 0.5)

    def _scores(self, outlook: Outlook, target: Tensor) -> tuple[Tensor, Tensor]:
        """How far the targets lie below and above the median, in widths."""
        error, (below, above) = target - outlook.median, self.widths(outlook, DEFAULT_LEVEL)
        return -error / below, error / above

    def totals(
        self, outlook: Outlook, floor: Tensor, periods: Tensor, level: float
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Median, mean and the two widths of sums; ``periods`` ``[B, P, H]`` marks their steps."""
        periods, width = periods.unsqueeze(1), self.width(outlook)
        mean, rows = periods @ self.mean(outlook, floor), (periods.sum(3).long() - 1).clamp(min=0)
        median = mean.lerp(periods @ outlook.median, self.total_lean[rows])
        width = _joint_width(periods @ width, periods @ width.square(), self.correlation)
        below, above = _at_level(self.total_stretch, level)[:, rows] * width
        return median, mean, below, above

    def select(self, columns: Tensor) -> Calibration:
        """The calibration of ``columns``, in which -1 stands for a new one."""
        known = torch.cat([self.correlation, self.correlation.mean(0, keepdim=True)])
        return replace(self, correlation=known[columns])

    def state_dict(self) -> dict[str, Any]:
        return dict(vars(self))


def check_level(level: float) -> None:
    if not (isinstance(level, int | float | np.floating) and 0 < level < 1):
        raise InputError(
            f"{option('level')} must lie between 0 and 1, as 0.8 does (got {level!r})."
        )


def _sigmas(level: Any) -> Any:
    return ndtri((1 + level) / 2)


def _at_level(table: Tensor, level: float) -> Tensor:
    """Interpolates as normal errors would; beyond the table, they keep their proportion."""
    knots, point = _sigmas(LEVELS), np.array([_sigmas(level)])
    weights = interpolation_weights(point, knots, table)[0]
    return torch.tensordot(weights, table, 1) * float(point[0] / point.clip(*knots[[0, -1]])[0])


def _tails(below: Tensor, above: Tensor) -> Tensor:
    """The factors ``[LEVELS, 2, F]`` that leave each level's tails beyond the widths."""
    scores = torch.stack([below, above]).flatten(1, -2).transpose(1, 2).numpy()
    scores = np.pad(scores, ((0, 0), (0, 0), (0, 1)), constant_values=np.nan)  # never empty
    ordered, count = np.sort(scores), (~np.isnan(scores)).sum(2, keepdims=True)
    ranks = np.ceil((count + 1) * (1 + LEVELS) / 2).astype(np.int64).clip(1, count.clip(1)) - 1
    found = np.take_along_axis(ordered, ranks, 2)
    found = np.where(count > 0, found, _sigmas(LEVELS) / _sigmas(DEFAULT_LEVEL))
    return torch.from_numpy(found.clip(0, 1e6)).float().movedim(2, 0)


def _fit_stretch(below: Tensor, above: Tensor) -> Tensor:
    horizon = below.size(2)
    groups = int(((below == below).sum() // _FEWEST_VALUES).clip(1, min(horizon, _MOST_GROUPS)))
    tables = [
        _tails(low, high).unsqueeze(2).expand(-1, -1, low.size(2), -1)
        for low, high in zip(
            below.tensor_split(groups, 2), above.tensor_split(groups, 2), strict=True
        )
    ]
    return torch.cat(tables, 2)


def _fit_hours(below: Tensor, above: Tensor, hour: Tensor) -> Tensor:
    factors = []
    for chosen in hour == torch.arange(24)[:, None, None]:
        low, high = (scores.transpose(1, 2)[chosen] for scores in (below, above))
        count = (low == low).sum((0, 1))
        found = _at_level(_tails(low, high), DEFAULT_LEVEL).clamp(*_HOURLY_RANGE)
        factors.append(found ** (count / (count + _FEWEST_VALUES / 4)))
    return torch.stack(factors, 1)


def _fit_skew(samples: Sequence[Sample]) -> Tensor:
    """Least squares, weighted so that the means add up to the targets."""
    _, series, _, channels = samples[0][1].shape
    sums = torch.zeros(series, channels, 4, 4, dtype=torch.float64)
    for outlook, target in samples:
        columns = torch.stack([*outlook[1:4], target - outlook.median])
        columns = columns * (outlook.below + outlook.above).rsqrt()
        columns = columns.where(columns.sum(0).isfinite(), 0).permute(2, 4, 0, 1, 3)
        columns = columns.flatten(3).double()
        sums += columns @ columns.mT
    # The huge errors of one broken counter would shift the means of all series.
    errors = sums[..., 3:, 3:]
    most = _MOST_ERRORS * errors.where(errors > 0, torch.nan).nanquantile(0.75, 0)
    normal = (sums * (most / errors).nan_to_num(1).clamp(max=1) ** 2).sum(0)[:, :3]
    return (torch.linalg.pinv(normal[..., :3], rtol=1e-5) @ normal[..., 3:])[..., 0].T.float()


def _fit_totals(
    mean: Tensor, median: Tensor, width: Tensor, target: Tensor, unseen: int, span: int
) -> dict[str, Tensor]:
    """The first ``unseen`` windows are those of validation; the others may only widen a total."""
    horizon = target.size(2)
    score = ((target - mean) / width).nan_to_num().clamp(-2, 2)
    own = score.square().sum((0, 2))
    shared = (score.sum(2).square().sum(0) - own) / max(horizon - 1, 1)
    # A series with few readings leans on the others.
    correlation = ((shared + shared.mean(0) / 2) / (own + own.mean(0) / 2)).nan_to_num().clamp(0, 1)
    sizes = np.unique(np.geomspace(1, horizon, 6).round().astype(int))
    leans, tables = [], []
    for size in sizes.tolist():
        means, medians, widths, squares, targets = (
            values.unfold(2, size, size).sum(-1)
            for values in (mean, median, width, width.square(), target)
        )
        joint, choices = _joint_width(widths, squares, correlation), torch.linspace(1, 0, 5)
        errors = [
            ((targets - means.lerp(medians, c)) / joint).abs().nansum((0, 1, 2)) for c in choices
        ]
        leans.append(choices[torch.stack(errors).argmin(0)])
        error = (targets - means.lerp(medians, leans[-1])) / joint
        tails = _tails(-error, error).maximum(_tails(-error[:unseen], error[:unseen]))
        # All series share their weather, so a few periods understate what later ones can bring.
        tables.append(tails * (1 + 2 * size / (span + size)))
    between = interpolation_weights(np.log(np.arange(1, horizon + 1)), np.log(sizes), mean)
    return {
        "correlation": correlation,
        "total_stretch": between @ torch.stack(tables, 2),
        "total_lean": between @ torch.stack(leans),
    }


def _joint_width(summed: Tensor, squares: Tensor, correlation: Tensor) -> Tensor:
    return squares.lerp(summed.square(), correlation.unsqueeze(1)).sqrt()
