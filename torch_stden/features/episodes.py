"""Finds the stretches in which series ``[series, steps]`` misbehave.

A stretch must be both implausible for a count and rare for its own series, so that a quiet street
at night or a line that often carries nothing raises no alarm.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d, uniform_filter1d

from ..ops.order import nanquantile
from ..series.calendar import DAY, Calendar

_HOUR = 3600
_ASSUMED_STEP = 300  # seconds, for data without timestamps
_SURPRISE = 14  # minus the logarithm of a run's chance in Poisson counts: about one in a million
_HABIT_DAYS, _FEWEST_HABITUAL = 10, 4  # what a series does this often is its habit
_UNUSUAL_RATIO, _UNUSUAL_SPREADS = 1.5, 5


class Runs(NamedTuple):
    """Stretches of steps, each of one series; ``stop`` is past the last step."""

    series: np.ndarray
    start: np.ndarray
    stop: np.ndarray

    @classmethod
    def of(cls, mask: np.ndarray) -> Runs:
        series, step = np.nonzero(np.diff(mask, prepend=False, append=False))
        return cls(series[::2], step[::2], step[1::2])

    @property
    def length(self) -> np.ndarray:
        return self.stop - self.start

    def where(self, kept: np.ndarray) -> Runs:
        return Runs(*(part[kept] for part in self))

    def sum(self, values: np.ndarray) -> np.ndarray:
        total = np.zeros((len(values), values.shape[1] + 1))
        np.cumsum(values, 1, out=total[:, 1:])
        return total[self.series, self.stop] - total[self.series, self.start]

    def mask(self, shape: tuple[int, ...]) -> np.ndarray:
        marks = np.zeros((shape[0], shape[1] + 1), np.int8)
        marks[self.series, self.start] = 1
        marks[self.series, self.stop] -= 1
        return marks.cumsum(1, dtype=np.int8)[:, :-1] > 0


class Readings:
    """Series beside what they usually read.

    Args:
        values: ``[series, steps]``, with NaN for the missing and the wild.
        usual: The same shape.
        wild: Where the guard has rejected a reading.
        step: In seconds.
        silence_ends_runs: Whether an hour without readings ends a run of equal ones.
    """

    def __init__(
        self,
        values: np.ndarray,
        usual: np.ndarray,
        wild: np.ndarray,
        step: int,
        silence_ends_runs: bool = True,
    ) -> None:
        self.values, self.usual, self.wild, self.step = values, usual, wild, step
        self.hour, self.present = shortest_fault(step), ~np.isnan(values)
        gaps = Runs.of(~self.present & ~wild)
        # One lost reading is no outage, unless it stands for a day.
        self.silent = gaps.where(gaps.length >= max(self.hour, 2 * (step < DAY)))
        # A short gap does not end a run of equal readings.
        kept = self.present | wild | (silence_ends_runs and self.silent.mask(values.shape))
        self.held = held(values, kept)
        self.change = np.abs(np.diff(self.held, prepend=np.float32(np.nan)))
        self.resolution = np.where(self.change > 0, self.change, np.inf).min(1)

    def faults(self, past: Readings) -> dict[str, Runs]:
        """The counters' faults by kind; ``past`` shows their habits."""
        unit = np.nan_to_num(np.minimum(self.resolution, past.resolution), posinf=1)
        has_counter = self.present.any(1) | past.present.any(1)
        found = {
            "silent": self.silent.where(has_counter[self.silent.series]),
            "wild": Runs.of(self.wild),
        }
        frozen = self.frozen(unit, past.limits(unit))
        return found | {kind: runs.where(runs.length >= self.hour) for kind, runs in frozen.items()}

    def limits(self, unit: np.ndarray) -> list[np.ndarray]:
        """How surprising a run of zeros, and one of repeats, must be to be a fault."""
        habits = self._habit(*self._zeros(unit)), self._habit(*self._repeats(unit))
        return [np.maximum(_SURPRISE, 2 * habit) for habit in habits]

    def frozen(self, unit: np.ndarray, limits: Sequence[np.ndarray]) -> dict[str, Runs]:
        """The runs of zeros and of repeats whose surprise reaches their ``limits``."""
        found = {"zero": self._zeros(unit), "stuck": self._repeats(unit)}
        return {
            kind: runs.where(surprise >= limit[runs.series])
            for (kind, (runs, surprise)), limit in zip(found.items(), limits, strict=True)
        }

    def unusual(self, past: Readings, faults: dict[str, Runs]) -> dict[str, Runs]:
        """Hours far from the usual flow, by the measure of the series' own hours in ``past``."""
        sound = self.present.copy()
        for runs in faults.values():
            sound &= ~runs.mask(sound.shape)
        flow, usual = self._hourly(sound)
        before = (flow, usual) if past is self else past._hourly(past.present)
        # Square roots give large and small counts the same noise. 1.28 is the normal's 80% bound.
        spread = (
            nanquantile(np.abs(_root(before[0]) - _root(before[1])).T[:: self.hour], 0.8) / 1.28
        )
        unit = np.minimum(self.resolution, past.resolution)
        noise = np.fmax(spread, np.sqrt(unit / self.hour) / 2)[:, None]
        far = np.abs(_root(flow) - _root(usual)) > _UNUSUAL_SPREADS * noise
        larger = np.maximum(np.abs(flow), np.abs(usual))
        far &= np.abs(flow - usual) > (1 - 1 / _UNUSUAL_RATIO) * larger
        found, reach = {}, 2 * self.hour + 1
        for kind, mask in (("high", far & (flow > usual)), ("low", far & (flow < usual))):
            runs = Runs.of(minimum_filter1d(maximum_filter1d(mask, reach), reach))  # joins lulls
            found[kind] = runs.where(runs.length >= self.hour)
        return found

    def _zeros(self, unit: np.ndarray) -> tuple[Runs, np.ndarray]:
        """Runs of zeros, and the count that each has missed."""
        runs = Runs.of(self.held == 0)
        missed = runs.sum(np.abs(self.usual) * self.present) / unit[runs.series]
        # A long outage can make zero the usual flow, so a whole day of it is never taken as usual.
        mean = np.nansum(np.abs(self.values), 1) / self.present.sum(1).clip(1) / unit
        length = runs.length
        by_mean = np.where(mean > 0, mean, _SURPRISE)[runs.series] * length
        return runs, np.maximum(missed, by_mean * (length * self.step >= DAY))

    def _repeats(self, unit: np.ndarray) -> tuple[Runs, np.ndarray]:
        """Runs of one value other than zero, and how unlikely each is for a count of that size."""
        runs = Runs.of((self.change == 0) & (self.held != 0))
        count = np.abs(self.held[runs.series, runs.start]) / unit[runs.series]
        return runs._replace(start=runs.start - 1), runs.sum(self.present) * repeat_surprise(count)

    def _habit(self, runs: Runs, surprise: np.ndarray) -> np.ndarray:
        """The surprise that each series reaches now and then."""
        days = self.present.sum(1) * self.step // DAY
        rank = np.maximum(days // _HABIT_DAYS, _FEWEST_HABITUAL)
        count = np.bincount(runs.series, minlength=len(self.values))
        ordered = np.r_[surprise[np.lexsort((surprise, runs.series))], 0]
        return ordered[np.where(count >= rank, count.cumsum() - rank, -1)]

    def _hourly(self, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean flow and usual flow of the hour around each valid step."""
        share = uniform_filter1d(valid.astype(np.float32), self.hour, mode="constant")
        share[~valid | (share < 0.5)] = np.nan
        flow, usual = (
            uniform_filter1d(np.where(valid, part, 0), self.hour, mode="constant") / share
            for part in (self.values, self.usual)
        )
        return flow, usual


def held(values: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Each step that is not ``kept`` takes the value of the latest that is, or else the first."""
    latest = np.maximum.accumulate(kept * np.arange(values.shape[1], dtype=np.int32), 1)
    return np.take_along_axis(values, latest, 1)


def repeat_surprise(count: np.ndarray) -> np.ndarray:
    """Minus the logarithm of the chance that a Poisson count of this size comes again."""
    return np.log(2 * np.pi * count.clip(1)) / 2


def step_seconds(calendar: Calendar | None) -> int:
    return _ASSUMED_STEP if calendar is None else calendar.step_seconds


def shortest_fault(step: int) -> int:
    """The steps in an hour: no episode but a wild one is shorter."""
    return -(-_HOUR // step)


def _root(values: np.ndarray) -> np.ndarray:
    return np.copysign(np.sqrt(np.abs(values)), values)
