"""What a series is expected to read at a step, before its latest readings are looked at."""

import math
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from ..series.calendar import DAY, Calendar
from ..series.storage import MOST_VALUES_IN_MEMORY, take_rows
from .declared import CONTEXTS
from .past_days import Summary, outages, step_noise, sum_up
from .profile import Profile, smoothed, smoothing_kernel, table_rows

_CHUNK_VALUES = 2**13  # steps times columns that are summed up at once, to stay in the cache
_WEEKS_IN_A_YEAR = 52
_ROWS = 2 + len(Summary._fields)  # of a step in the table

Columns = np.ndarray | None


class Baseline(ABC):
    """The usual flows of a guarded ``series``, and how earlier days departed from them.

    Results end in ``[columns, channels]``. ``lead`` says how many steps after the last known
    reading each of a window's ``steps`` lies; no later reading is used.
    """

    contexts: int
    lookback: int  # the steps that are read before the one asked for
    week_steps = 0  # after which the pattern repeats, if the usual flows follow recent weeks

    def __init__(self, series: np.ndarray, calendar: Calendar | None, profile: Profile) -> None:
        self.series, self.calendar, self.profile = series, calendar, profile

    @abstractmethod
    def usual(self, steps: np.ndarray, columns: Columns) -> np.ndarray:
        """The usual flow at ``steps`` whose own readings are known."""

    @abstractmethod
    def window(self, steps: np.ndarray, lead: np.ndarray, columns: Columns) -> list[np.ndarray]:
        """At ``steps``: the usual flow, its spread, whether it is another kind of day's, and then
        each context."""

    @abstractmethod
    def forget(self, contexts: list[np.ndarray], faulty: np.ndarray, horizon: int) -> None:
        """Blanks the ``contexts`` where they repeat the latest readings that are ``faulty``."""

    def seasonal(self, steps: np.ndarray, columns: Columns) -> np.ndarray:
        return take_rows(self.profile.smooth.numpy(), table_rows(steps, self.calendar), columns)

    def scale(self, columns: Columns) -> np.ndarray:
        if self.profile.scale is None:
            scale = np.ones(self.series.shape[1:], np.float32)
        else:
            scale = self.profile.scale.numpy()
        return scale if columns is None else scale[columns]


class FixedBaseline(Baseline):
    """The training profile. The contexts are the deviations a day and a week before."""

    def __init__(
        self, series: np.ndarray, calendar: Calendar | None, profile: Profile, horizon: int
    ) -> None:
        super().__init__(series, calendar, profile)
        self.lags = []
        if calendar is not None:
            # A period that is shorter than the horizon is repeated, so that only the past is read.
            day, week = (days * DAY / calendar.step_seconds for days in (1, 7))
            weeks = math.ceil(horizon / week)
            lags = math.ceil(horizon / day) * day, weeks * week, (weeks + 1) * week
            self.lags = [round(lag) for lag in lags]
        self.contexts, self.lookback = len(self.lags[:2]), max(self.lags, default=0)

    def usual(self, steps: np.ndarray, columns: Columns) -> np.ndarray:
        return self.seasonal(steps, columns)

    def window(self, steps: np.ndarray, lead: np.ndarray, columns: Columns) -> list[np.ndarray]:
        usual = self.usual(steps, columns)
        contexts = [
            take_rows(self.series, steps - lag, columns) - self.usual(steps - lag, columns)
            for lag in self.lags
        ]
        if contexts:  # two weeks before stands in for gaps in the week before
            np.copyto(contexts[1], contexts.pop(), where=np.isnan(contexts[1]))
        return [usual, np.ones_like(usual) * self.scale(columns), np.zeros_like(usual), *contexts]

    def forget(self, contexts: list[np.ndarray], faulty: np.ndarray, horizon: int) -> None:
        for context, lag in zip(contexts, self.lags, strict=False):
            _blank(context[:, -horizon:], faulty, np.arange(horizon) - lag)


class RecentBaseline(Baseline):
    """A robust mean of the last ``weeks``, and of the same weekday in twice as many.

    With steps of over a day, the steps take the days' place; with weekly ones, years the weeks'.

    Args:
        series, calendar, profile: The profile helps out where few days are at hand.
        weeks: How far back all days are read.
        horizon: The most steps between a forecast and its last reading.
        reach: The most steps before its last reading that a window holds.
        train_steps: The leading steps that the profile was fitted on, which must not see it. They
            borrow later training days instead, so that the first weeks train a model too.
    """

    contexts = len(CONTEXTS)
    calendar: Calendar

    def __init__(
        self,
        series: np.ndarray,
        calendar: Calendar,
        profile: Profile,
        *,
        weeks: int,
        horizon: int,
        reach: int,
        train_steps: int,
    ) -> None:
        super().__init__(series, calendar, profile)
        self._unit = max(DAY, calendar.step_seconds)
        self._day, self._kernel = self._unit // calendar.step_seconds, smoothing_kernel(calendar)
        self._week = {DAY: 7, 7 * DAY: _WEEKS_IN_A_YEAR}.get(self._unit, 10**4)
        self._days, self._weeks, self._train_steps = 7 * weeks, 2 * weeks, train_steps
        self.week_steps = self._week * self._day
        days_ahead = self._days_ahead(np.array(horizon)).item()
        farthest = self._ages(days_ahead)[-1] + 1
        self.lookback = math.ceil((farthest + 0.1) * self._unit / calendar.step_seconds) + 4
        # A borrowed day must lie beyond the targets of every window that reads the step.
        self._gap = reach + self._day + horizon + len(self._kernel)
        needed = reach + days_ahead * self._day + len(series) + horizon
        room = MOST_VALUES_IN_MEMORY // (days_ahead * _ROWS * math.prod(series.shape[1:]))
        self._slots, self._holds_all = max(min(needed, room), 1), needed <= room
        self._tables: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def usual(self, steps: np.ndarray, columns: Columns) -> np.ndarray:
        return self._look_up(steps, 1, columns, 0)

    def spread(self, steps: np.ndarray, columns: Columns) -> np.ndarray:
        return self._look_up(steps, 1, columns, 1)

    def window(self, steps: np.ndarray, lead: np.ndarray, columns: Columns) -> list[np.ndarray]:
        ahead, parts = self._days_ahead(lead), []
        for days in np.unique(ahead).tolist():
            own = steps[:, ahead == days]
            table = self._look_up(own, days, columns, slice(None))
            usual, table[2] = self._look_up(own - days * self._day, 1, columns, slice(0, 3, 2))
            parts.append([*table[:2], table[-1], *table[2:-1], usual + table[2] - table[0]])
        if len(parts) == 1:
            return parts[0]
        return [np.concatenate(rows, 1) for rows in zip(*parts, strict=True)]

    def forget(self, contexts: list[np.ndarray], faulty: np.ndarray, horizon: int) -> None:
        for name in ("day before", "any day", "yesterday"):  # the others outvote a bad day
            ahead = contexts[list(CONTEXTS).index(name)][:, -horizon:]
            _blank(ahead, faulty, np.arange(horizon) % self._day - self._day)

    def _days_ahead(self, lead: np.ndarray) -> np.ndarray:
        return np.maximum(-(-(lead + len(self._kernel) // 2) // self._day), 1)

    def _ages(self, ahead: int) -> np.ndarray:
        weeks = -(-ahead // self._week) + np.arange(self._weeks if self._week == 7 else 2)
        same_weekday = weeks * self._week if self._week <= _WEEKS_IN_A_YEAR else weeks[:0]
        return np.union1d(ahead + np.arange(self._days), same_weekday)

    def _look_up(
        self, steps: np.ndarray, ahead: int, columns: Columns, part: int | slice
    ) -> np.ndarray:
        """Windows overlap, so a step's row is kept until another step needs its slot."""
        slots = steps % self._slots
        if ahead not in self._tables or (self._tables[ahead][1][slots] != steps).any():
            distinct = self._with_neighbours(np.unique(steps))
            is_crowded = len(np.unique(distinct % self._slots)) < len(distinct)
            if is_crowded or (columns is not None and not self._holds_all):
                table = self._rows(distinct, ahead, columns)
                return table[part][..., np.searchsorted(distinct, steps), :, :]
            self._hold(distinct, ahead)
        table, _ = self._tables[ahead]
        if columns is None:
            return table[part][..., slots, :, :]
        return table[part][..., slots[..., None], columns, :]

    def _with_neighbours(self, steps: np.ndarray) -> np.ndarray:
        """Training comes to need all its steps, and whole days are summed up faster than scraps."""
        if not (self._train_steps and self._holds_all):
            return steps
        days = np.unique(steps // self._day)[:, None] * self._day + np.arange(self._day)
        return np.union1d(steps, days[(days >= 0) & (days < self._train_steps)])

    def _hold(self, steps: np.ndarray, ahead: int) -> None:
        if ahead not in self._tables:
            empty = np.empty((_ROWS, self._slots, *self.series.shape[1:]), np.float32)
            self._tables[ahead] = empty, np.full(self._slots, np.nan)
        table, held = self._tables[ahead]
        if len(new := steps[held[steps % self._slots] != steps]):
            table[:, new % self._slots], held[new % self._slots] = self._rows(new, ahead, None), new

    def _rows(self, steps: np.ndarray, ahead: int, columns: Columns) -> np.ndarray:
        """At rising ``steps``: usual, spread, their own deviation, the summary's, and the doubt."""
        radius, scale = len(self._kernel) // 2, self.scale(columns)
        wide = np.unique(steps[:, None] + np.arange(-radius, radius + 1))
        table = np.empty((_ROWS, len(wide), len(scale), self.series.shape[2]), "f4")
        ages, seconds = self._ages(ahead), self.calendar.seconds(wide)
        sources = self._sources(wide, seconds, ages, ahead)
        kinds = self.calendar.is_day_off(np.stack([seconds, *self.calendar.seconds(sources)]))
        # The steps of a run share their days, and which of those are of their kind.
        pattern = (sources >= 0) * (1 + ((kinds[1:] == kinds[0]) | (self._unit > DAY)))
        starts = np.flatnonzero(np.diff(pattern, prepend=-1).any(0))
        starts = np.union1d(starts, np.arange(0, len(wide), max(_CHUNK_VALUES // len(scale), 1)))

        def fill(start: int, stop: int) -> None:
            run, days = slice(start, stop), pattern[:, start] > 0
            alike = pattern[days, start] > 1
            table[:, run] = self._sum_up(
                wide[run], sources[days, run], ages[days], alike, ahead, columns
            )

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:  # NumPy itself uses one thread
            list(pool.map(fill, starts, [*starts[1:], len(wide)]))
        if radius:
            table[:2] = smoothed(table[:2], self._kernel, 1)
        table[2:-1] -= table[0]
        return table.take(np.searchsorted(wide, steps), 1)

    def _sources(
        self, steps: np.ndarray, seconds: np.ndarray, ages: np.ndarray, ahead: int
    ) -> np.ndarray:
        """The steps at the same time of day ``ages`` ago, ``[days, steps]``; -1 for none."""
        wanted = seconds - ages[:, None] * self._unit
        sources = self.calendar.steps_at(wanted)
        # A day of 23 hours lacks a time, and makes another too recent.
        skipped = abs(self.calendar.seconds(sources) - wanted) >= self.calendar.step_seconds
        unknown = skipped | (sources > steps - ahead * self._day) | (sources >= len(self.series))
        days = int(self._train_steps * self.calendar.step_seconds // self._unit)
        turn = days // self._week * self._week or days + 1
        later = self.calendar.steps_at(seconds + (turn - ages[:, None]) * self._unit)
        allowed = (sources < 0) & (later > steps + self._gap) & (later < self._train_steps)
        return np.where(allowed, later, np.where(unknown, -1, sources.clip(-1)))

    def _sum_up(
        self,
        steps: np.ndarray,
        sources: np.ndarray,
        ages: np.ndarray,
        alike: np.ndarray,
        ahead: int,
        columns: Columns,
    ) -> list[np.ndarray]:
        every = np.concatenate([steps[None], sources])
        now, before, earlier = (take_rows(self.series, every - n, columns) for n in range(3))
        flat = (now == before) & (now == earlier)
        # The change of the slope leaves out most of the daily wave.
        noise = step_noise(now[1:] - 2 * before[1:] + earlier[1:]) / 1.5
        dark = self._in_long_zeros(every, now == 0, steps - ahead * self._day, columns)
        scale, profile = self.scale(columns), self.seasonal(steps, columns)
        weekday = 1 + np.flatnonzero(ages % self._week == 0)
        now[outages(now, flat, dark, weekday, profile, self.profile.habits_of(columns))] = np.nan
        profile[(steps < self._train_steps) & (self._train_steps > 0)] = np.nan
        np.copyto(profile, np.nan, where=np.isnan(scale))
        # For a kind of day that training did not see, the profile is a copy of the other kind's.
        table = self.profile.smooth.numpy()
        other = (table_rows(steps, self.calendar) + len(table) // 2) % len(table)
        is_copy = (profile == take_rows(table, other, columns)) & (self._unit == DAY)
        prior = np.where(is_copy, np.nan, profile)
        summary = sum_up(now[1:], ages, alike, self._week, noise, prior)
        usual, spread = summary[:2]
        is_guess = np.isnan(usual)
        for other_days in (summary.any_day, profile):
            np.copyto(usual, other_days, where=np.isnan(usual))
        # One day or none has no spread; without a usual flow, it stays unknown.
        guess = np.where(np.isnan(scale), abs(usual) / 4, scale) + is_guess * abs(usual) / 8
        np.copyto(spread, guess, where=np.isnan(spread))
        return [usual, spread, now[0], *summary[2:], is_guess]

    def _in_long_zeros(
        self, steps: np.ndarray, zero: np.ndarray, last: np.ndarray, columns: Columns
    ) -> np.ndarray:
        """The zeros that have more of them over half a day before, or after, up to ``last``."""
        if self._day < 12 or not zero.any():
            return np.zeros_like(zero)
        before, after = zero.copy(), zero & (steps + self._day // 2 <= last)[..., None, None]
        for offset in np.arange(1, 4) * (self._day - 1) // 6:
            before &= take_rows(self.series, steps - offset, columns) == 0
            after &= take_rows(self.series, steps + offset, columns) == 0
        return before | after


def _blank(context: np.ndarray, faulty: np.ndarray, sources: np.ndarray) -> None:
    """``sources`` says which step of ``faulty``, counted from its end, each step repeats."""
    steps = np.flatnonzero(sources >= -faulty.shape[1])
    window, step, *series = np.nonzero(faulty[:, sources[steps]])
    context[window, steps[step], *series] = np.nan
