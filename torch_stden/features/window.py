"""Cuts the inputs and targets of windows from a series."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..ops.missing import nanmean
from ..series.calendar import DAY, Calendar
from ..series.covariates import Covariates
from ..series.storage import take_rows
from .baselines import Baseline
from .episodes import step_seconds
from .glitches import Habits, blank_past_surges, glitches
from .level_change import blank_ended_changes, keep_one_level
from .profile import INERTIA_HOURS

_LEVEL_HOURS = 0.2


def trend_steps(history: int, calendar: Calendar | None, recent_weeks: int) -> int:
    """The trend covers three histories. Beside recent days, it leaves to them what is older."""
    day = 0 if calendar is None or not recent_weeks else DAY // calendar.step_seconds
    return min(3 * history, max(day, history)) if day > 1 else 3 * history


class WindowCutter:
    """Makes the attributes that :mod:`.declared` lists.

    Args:
        flow: The readings as given, which are the targets of the test part.
        baseline: It holds the guarded readings, which are the inputs.
        covariates: What is known in advance.
        history, horizon, trend: The steps that a window reads, predicts and averages.
        channels: The channels in the order of a window, the targets first.
        targets: The number of targets.
    """

    def __init__(
        self,
        flow: np.ndarray,
        baseline: Baseline,
        covariates: Covariates | None,
        *,
        history: int,
        horizon: int,
        trend: int,
        channels: list[int] | slice,
        targets: int,
    ) -> None:
        self.flow, self.baseline, self.covariates = flow, baseline, covariates
        self.history, self.horizon, self.trend = history, horizon, trend
        self.channels, self.targets = channels, targets

    def __call__(
        self, windows: np.ndarray, columns: np.ndarray | None, guard_targets: np.ndarray
    ) -> dict[str, Tensor]:
        """Cuts ``windows``; those in the mask ``guard_targets`` lose their faulty targets too.

        The series are ``[windows, columns, ...]``, but stored with the columns innermost.
        """
        baseline, history = self.baseline, self.history
        last, lead = windows[:, None] + history - 1, np.arange(1 - history, self.horizon + 1)
        steps, recent = last + lead, last + np.arange(1 - self.trend, 1)
        latest = take_rows(baseline.series, recent, columns), baseline.usual(recent, columns)
        tables = baseline.window(steps, lead, columns)
        habits = baseline.profile.habits_of(columns)
        if habits is not None:
            if baseline.week_steps:
                whole = np.hstack([recent, steps[:, history:]])
                self._settle_levels(*latest, tables, whole, columns, ~habits.idles)
            baseline.forget(tables[3:], self._screen(*latest, habits, as_inputs=True), self.horizon)
            blank_ended_changes(tables[3:], latest[0][:, -history:], tables[0], ~habits.idles)
            blank_past_surges(tables[3:], latest[0], tables[0], habits)
        flow, before = map(self._tensor, latest)
        (usual, spread, borrowed), contexts = map(self._tensor, tables[:3]), tables[3:]
        if usual.sum().isnan() or before.sum().isnan():
            usual, before = self._without_past(usual, before, flow, last, columns)
        if borrowed.any():
            usual, before = self._of_unseen_day(usual, before, flow, borrowed)
        deviation = flow - before
        # A silent series is no calmer than past days were.
        unrest = nanmean(deviation.abs(), 1)
        unrest = unrest.where(unrest == unrest, spread[:, :history].mean(1))
        sizes = [unrest, before.abs().mean(1)]
        scale = self._tensor(baseline.scale(columns)).expand_as(sizes[0])
        target = take_rows(self.flow, steps[:, history:], columns)
        if guard_targets.any():
            sound = take_rows(baseline.series, steps[guard_targets], columns)
            # From zeros that go on from the inputs, a model learns to follow a closure.
            is_closed = (sound == 0) & (latest[0][guard_targets, -1:] == 0)
            if habits is not None:
                self._screen(sound, tables[0][guard_targets], habits, as_inputs=False)
            target[guard_targets] = np.where(is_closed, 0, sound)[:, history:]
        series = {
            "edge_flow": flow[:, -history:],
            "edge_target": self._tensor(target)[..., : self.targets],
            "edge_profile": usual,
            "edge_spread": spread,
            "edge_trend": nanmean(deviation, 1).unsqueeze(1),
            "edge_scale": torch.stack([scale, *sizes], 1),
            "edge_zero": torch.zeros_like(flow[:, :1]),
        }
        if contexts:
            stacked = torch.stack([self._tensor(context).transpose(0, 1) for context in contexts])
            series["edge_context"] = stacked.movedim(2, 0)  # the order in which a model reads it
        series = {key: values.movedim(-2, 1) for key, values in series.items()}
        if baseline.calendar is not None:
            series["timestamp"] = torch.from_numpy(baseline.calendar.seconds(last[:, 0]))
        if self.covariates is not None and self.covariates.size:
            series["covariate"] = torch.from_numpy(self.covariates.at(steps))
        return series

    def _settle_levels(
        self,
        flow: np.ndarray,
        before: np.ndarray,
        tables: list[np.ndarray],
        steps: np.ndarray,
        columns: np.ndarray | None,
        allowed: np.ndarray,
    ) -> None:
        """``steps`` run from the first of ``flow`` to the end of the window."""
        baseline, week = self.baseline, self.baseline.week_steps
        lags = week * (-(-self.horizon // week) + np.arange(2))
        earlier = take_rows(baseline.series, steps - lags[:, None, None], columns)
        seasonal = baseline.seasonal(steps, columns)
        keep_one_level(flow, (before, tables[0]), tables[3:], seasonal, earlier, allowed)

    def _screen(
        self, flow: np.ndarray, usual: np.ndarray, habits: Habits, *, as_inputs: bool
    ) -> np.ndarray:
        """Blanks the glitches in ``flow``, and returns where they were."""
        found = glitches(
            flow, usual, habits, step_seconds(self.baseline.calendar), as_inputs=as_inputs
        )
        flow[found] = np.nan
        return found

    def _without_past(
        self, usual: Tensor, before: Tensor, flow: Tensor, last: np.ndarray, columns: Any
    ) -> tuple[Tensor, Tensor]:
        """Where no earlier day tells, the latest readings do, or else the training profile."""
        level = nanmean(flow[:, -self.history :], 1).unsqueeze(1)
        seasonal = self._tensor(self.baseline.seasonal(last, columns))
        for fallback in (nanmean(flow, 1).unsqueeze(1), seasonal):
            level = level.where(level == level, fallback)
        return usual.where(usual == usual, level), before.where(before == before, level)

    def _of_unseen_day(
        self, usual: Tensor, before: Tensor, flow: Tensor, borrowed: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Another kind of day says little of the next hours, so they stay near the latest flows."""
        assert self.baseline.calendar is not None
        known = self.baseline.profile.inertia
        inertia = INERTIA_HOURS[0] if known is None else known[self.channels]
        history, hours = self.history, self.baseline.calendar.step_seconds / 3600
        level = nanmean(flow[:, -max(round(_LEVEL_HOURS / hours), 1) :], 1).unsqueeze(1)
        lead = torch.arange(1 - self.trend, self.horizon + 1).view(-1, 1, 1)
        earlier = borrowed[:, :1].expand(-1, self.trend - history, -1, -1)
        fading = (-((lead * hours / inertia) ** 4)).exp()
        share = torch.cat([earlier, borrowed], 1) * fading
        whole = torch.cat([before[:, : self.trend - history], usual], 1)
        whole = whole + share * (level - whole).nan_to_num()
        return whole[:, self.trend - history :], whole[:, : self.trend]

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values[..., self.channels])
