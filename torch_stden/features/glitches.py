"""Finds the readings that a broken counter gave, although each alone is plausible.

Later readings are the evidence, so unlike the guard's, this verdict is given anew in each window.
Flows are ``[windows, steps, columns, channels]``.
"""

from typing import NamedTuple

import numpy as np

from ..ops.order import nanquantile
from ..series.calendar import DAY
from .episodes import Readings, Runs, held, repeat_surprise

_LARGE_JUMP, _JUMP_MARGIN = 0.99, 2  # a quantile of a series' jumps, and a factor on it
_FEW_REPEATS, _MANY_SERIES, _ENOUGH_READINGS = 8, 10, 200
_CLEAR_SHARE, _NEAR_SHARE = 0.5, 0.25  # of the usual flow
_NEARLY_ALL, _CLEAR_RISE = 0.9, 1.25
_CONFIRMING_FALLS = 4
_IDLE_SECONDS = 4 * 3600  # in a series that often idles this long, no zero is a fault
_FEW_CHANGES = 0.1  # a series that changes at fewer of its steps is constant by nature


class Habits(NamedTuple):
    """What is too rare in each series to be traffic. A limit of NaN is never reached.

    Args:
        unit: The series' resolution.
        zeros, repeats: How surprising a run of them must be; see :class:`.Readings`.
        jump: How far a reading must leap from the usual flow.
    """

    unit: np.ndarray
    zeros: np.ndarray
    repeats: np.ndarray
    jump: np.ndarray

    def select(self, *series: np.ndarray) -> Habits:
        return Habits(*(part[series] for part in self))

    @property
    def idles(self) -> np.ndarray:
        """Whether a series is known or feared to switch off and on."""
        return np.isnan(self.zeros)

    @property
    def least_missed(self) -> np.ndarray:
        """Zeros in place of this much flow are a fault."""
        return self.zeros * self.unit

    def are_stuck(self, readings: np.ndarray) -> np.ndarray:
        """Whether readings that repeat are no habit of their series, nor too small to tell."""
        return _FEW_REPEATS * repeat_surprise(abs(readings) / self.unit) >= self.repeats


def fit_habits(values: np.ndarray, usual: np.ndarray, step: int) -> np.ndarray:
    """The fields of :class:`Habits`, stacked.

    They are learnt from ``values`` and their ``usual`` flows, ``[steps, columns, channels]``.
    """
    past = _readings([part.reshape(len(part), -1).T.copy() for part in (values, usual)], step)
    unit = np.nan_to_num(past.resolution, posinf=1)
    jumps = abs(np.diff(values - usual, axis=0))
    large = nanquantile(np.where(jumps > 0, jumps, np.nan), _LARGE_JUMP).flatten()
    (zeros, repeats), count = past.limits(unit), past.present.sum(1)
    idles = zeros * unit > abs(past.usual).mean(1) * max(_IDLE_SECONDS / step, 1)
    is_new = count < min(_ENOUGH_READINGS, 7 * DAY / step)  # too new to show what is rare
    zeros[idles | is_new], large[is_new] = np.nan, np.nan
    varies = (past.change > 0).sum(1) > _FEW_CHANGES * count
    limits = np.where(varies, [zeros, repeats, _JUMP_MARGIN * large], np.nan)
    return np.stack([unit, *limits], dtype=np.float32).reshape(4, *values.shape[1:])


def glitches(
    flow: np.ndarray, usual: np.ndarray, habits: Habits, step: int, *, as_inputs: bool
) -> np.ndarray:
    """Marks a failed or frozen feed, stuck readings and improbable zeros.

    In inputs, zeros that last until now stay, since the road may be closed. Excursions, surges
    and a miscounted step are marked there too, but not in targets: intervals must allow for real
    ones.
    """
    change = abs(np.diff(flow, axis=1))
    found, suspect = _blackouts(flow, usual, habits), _may_be_frozen(flow, change, usual, habits)
    found[:, 1:] |= _is_stale(flow, change, habits)
    if as_inputs:
        found[:, -1] |= _is_miscounted(flow[:, -2:], usual[:, -2:])
        suspect |= np.fmax.reduce(abs(flow - usual), 1) > habits.jump
    if suspect.any():
        now = _readings([np.moveaxis(part, 1, -1)[suspect] for part in (flow, usual)], step)
        own, shape = habits.select(*np.nonzero(suspect)[1:]), now.values.shape
        zeros, stuck = now.frozen(own.unit, [own.zeros, own.repeats]).values()
        marks = (_ended(zeros, now) if as_inputs else zeros).mask(shape) | stuck.mask(shape)
        if as_inputs:
            rest = np.where(marks, np.nan, now.values)
            marks |= _excursions(rest, now.usual, own.jump) | _surges(rest, now.usual, own)
        np.moveaxis(found, 1, -1)[suspect] |= marks & now.present
    return found


def blank_past_surges(
    contexts: list[np.ndarray], flow: np.ndarray, usual: np.ndarray, habits: Habits
) -> None:
    """Blanks the deviations of past days that dwarf both the usual and the latest flows."""
    top = np.fmax(np.fmax.reduce(abs(flow), 1), abs(usual).max(1))
    farthest = np.maximum(top, habits.jump)[:, None]
    for context in contexts:
        context[abs(context) > farthest] = np.nan


def _blackouts(flow: np.ndarray, usual: np.ndarray, habits: Habits) -> np.ndarray:
    """The steps at which all series read zero, though many should not: the feed has failed."""
    found = np.zeros(flow.shape, bool)
    window, step, channel = np.nonzero(np.fmax.reduce(abs(flow), 2) == 0)
    at = window, step, slice(None), channel
    zero, missed = flow[at] == 0, abs(usual[at]) / habits.least_missed.T[channel]
    surprised = np.nansum(missed.clip(max=1) * zero, 1, keepdims=True)
    found[at] = zero & (surprised >= _MANY_SERIES)
    return found


def _is_stale(flow: np.ndarray, change: np.ndarray, habits: Habits) -> np.ndarray:
    """Whether all series repeat the step before, though many should not: the feed has frozen."""
    is_stale = np.fmax.reduce(change, 2, keepdims=True) == 0
    if not is_stale.any():
        return is_stale
    telling = (change == 0) & (flow[:, 1:] != 0) & np.isfinite(habits.repeats)
    is_stale &= telling.sum(2, keepdims=True) >= _MANY_SERIES
    # A feed that is renewed less often than it is read freezes again and again.
    spells = (np.diff(is_stale, axis=1, prepend=False) & is_stale).sum(1, keepdims=True)
    return is_stale & (spells == 1)


def _is_miscounted(flow: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Whether nearly all series move at once in the second step: it is unfinished, or doubled."""
    before, now = flow[:, 0] * usual[:, 1], flow[:, 1] * usual[:, 0]
    compared = (before > 0) & (usual > 0).all(1) & (now >= 0)
    moves = now < _NEARLY_ALL * before, now > _CLEAR_RISE * before
    moved = (compared & moves).sum(2, keepdims=True).max(0)
    return moved >= np.maximum(_NEARLY_ALL * compared.sum(1, keepdims=True), _MANY_SERIES)


def _may_be_frozen(
    flow: np.ndarray, change: np.ndarray, usual: np.ndarray, habits: Habits
) -> np.ndarray:
    """Most series would not reach a limit even if all their zeros, or repeats, were one run."""
    zero = flow == 0
    repeats = ~((change > 0) | zero[:, 1:])  # or gaps
    repeats = ((repeats[:, 1:] & repeats[:, :-1]).sum(1, np.int16) + 1) * (change == 0).any(1)
    surprise = repeats * repeat_surprise(np.fmax.reduce(abs(flow), 1) / habits.unit)
    return (surprise >= habits.repeats) | ((abs(usual) * zero).sum(1) >= habits.least_missed)


def _ended(zeros: Runs, now: Readings) -> Runs:
    """The zeros after which the flow has come back, and all if it has twice."""
    is_over = np.zeros(len(zeros.stop), bool)
    for steps in (1, now.values.shape[1]):
        flow, usual = _totals_after(zeros, steps, now.values, now.usual)
        is_over |= flow > _CLEAR_SHARE * usual
    flickers = np.bincount(zeros.series, is_over, len(now.values)) > 1
    return zeros.where(is_over | flickers[zeros.series])


def _excursions(flow: np.ndarray, usual: np.ndarray, limit: np.ndarray) -> np.ndarray:
    """Readings far from the usual flow: a lone one, and those after which it has come back."""
    deviation, far = flow - usual, np.maximum(limit[:, None], _CLEAR_SHARE * abs(usual))
    latest, side = np.nan_to_num(held(deviation, deviation == deviation)), np.sign(deviation)
    leap = np.minimum(abs(deviation), side * np.diff(latest, prepend=np.float32(0)))
    leap[:, :-1] = np.fmin(leap[:, :-1], -side[:, :-1] * np.diff(deviation))
    runs = Runs.of(abs(latest) > far)
    since, expected = _totals_after(runs, flow.shape[1], flow, usual)
    is_over = abs(since - expected) < _NEAR_SHARE * expected
    return (leap > far) | runs.where(is_over).mask(flow.shape)


def _surges(flow: np.ndarray, usual: np.ndarray, habits: Habits) -> np.ndarray:
    """Rises to twice the highest usual flow, until they go down as well as up, as traffic does."""
    size, top = held(abs(flow), flow == flow), abs(usual).max(1)
    is_raised = (size > 2 * held(abs(usual), flow == flow)) & ~habits.idles[:, None]
    falls = (is_raised[:, 1:] & (np.diff(size) < 0)).sum(1, keepdims=True)
    runs = Runs.of(is_raised & (falls < _CONFIRMING_FALLS))
    far = size > (top + np.maximum(top, habits.jump))[:, None]
    return runs.where(runs.sum(far) > 0).mask(flow.shape)


def _totals_after(runs: Runs, steps: int, flow: np.ndarray, usual: np.ndarray) -> list[np.ndarray]:
    """The sum of the readings in the ``steps`` after each run, and that of their usual flows."""
    after = Runs(runs.series, runs.stop, np.minimum(runs.stop + steps, flow.shape[1]))
    return [after.sum(np.fmax(abs(part), 0) * (flow == flow)) for part in (flow, usual)]


def _readings(series: list[np.ndarray], step: int) -> Readings:
    values, usual = series
    return Readings(values, usual, np.zeros(values.shape, bool), step, silence_ends_runs=False)
