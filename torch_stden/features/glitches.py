"""Finds the readings that a broken counter gave, although each alone is plausible.

Later readings are the evidence, so unlike the guard's, this verdict is given anew in each window.
Flows are ``[windows, steps, columns, channels]``.
"""

import numpy as np

from ..ops.order import nanquantile
from .episodes import Readings, Runs, repeat_surprise

_LARGE_JUMP, _JUMP_MARGIN = 0.99, 2  # a quantile of a series' jumps, and a factor on it
_FEW_REPEATS, _FEW_HOURS, _MANY_SERIES = 8, 4, 10
_CLEAR_SHARE = 0.5  # of the usual flow
_FEW_CHANGES = 0.1  # a series that changes at fewer of its steps is constant by nature


def fit_habits(values: np.ndarray, usual: np.ndarray, step: int) -> np.ndarray:
    """Each series' resolution, and its limits for zeros, repeats and jumps, ``[4, ...]``.

    They are learnt from ``values`` and their ``usual`` flows, ``[steps, columns, channels]``.
    """
    past = _readings([part.reshape(len(part), -1).T.copy() for part in (values, usual)], step)
    unit = np.nan_to_num(past.resolution, posinf=1)
    jumps = abs(np.diff(values - usual, axis=0))
    large = nanquantile(np.where(jumps > 0, jumps, np.nan), _LARGE_JUMP).flatten()
    varies = (past.change > 0).sum(1) > _FEW_CHANGES * past.present.sum(1)
    limits = np.where(varies, [*past.limits(unit), _JUMP_MARGIN * large], np.nan)
    return np.stack([unit, *limits], dtype=np.float32).reshape(4, *values.shape[1:])


def glitches(
    flow: np.ndarray, usual: np.ndarray, habits: np.ndarray, step: int, *, as_inputs: bool
) -> np.ndarray:
    """Marks blackouts, stuck readings and improbable zeros.

    In inputs, zeros that last until now stay, since the road may be closed. Lone jumps are marked
    there too, but not in targets, since an interval must allow for the real ones.
    """
    found, suspect = _blackouts(flow, usual, habits), _may_be_frozen(flow, usual, habits)
    if as_inputs:
        suspect |= np.fmax.reduce(abs(flow - usual), 1) > habits[3]
    if suspect.any():
        now = _readings([np.moveaxis(part, 1, -1)[suspect] for part in (flow, usual)], step)
        unit, *limits, jump = habits[:, *np.nonzero(suspect)[1:]]
        (zeros, stuck), shape = now.frozen(unit, limits).values(), now.values.shape
        marks = (_ended(zeros, now) if as_inputs else zeros).mask(shape) | stuck.mask(shape)
        if as_inputs:
            marks |= _lone_jumps(np.where(marks, np.nan, now.values), now.usual, jump)
        np.moveaxis(found, 1, -1)[suspect] |= marks & now.present
    return found


def is_stuck(readings: np.ndarray, habits: np.ndarray) -> np.ndarray:
    """Whether readings that repeat are no habit of their series, nor too small to tell."""
    unit, _, limit, _ = habits
    return _FEW_REPEATS * repeat_surprise(abs(readings) / unit) >= limit


def never_idles(daily_flow: np.ndarray, habits: np.ndarray) -> np.ndarray:
    """Whether a few hours of zeros would be a fault, so that no number of days makes them usual."""
    return _FEW_HOURS / 24 * daily_flow >= habits[0] * habits[1]


def _blackouts(flow: np.ndarray, usual: np.ndarray, habits: np.ndarray) -> np.ndarray:
    """The steps at which all series read zero, though many should not: the feed has failed."""
    found, (unit, limit) = np.zeros(flow.shape, bool), habits[:2]
    window, step, channel = np.nonzero(np.fmax.reduce(abs(flow), 2) == 0)
    at = window, step, slice(None), channel
    zero, missed = flow[at] == 0, abs(usual[at]) / (unit * limit).T[channel]
    surprised = np.nansum(missed.clip(max=1) * zero, 1, keepdims=True)
    found[at] = zero & (surprised >= _MANY_SERIES)
    return found


def _may_be_frozen(flow: np.ndarray, usual: np.ndarray, habits: np.ndarray) -> np.ndarray:
    """Most series would not reach a limit even if all their zeros, or repeats, were one run."""
    (unit, zero_limit, repeat_limit, _), zero = habits, flow == 0
    repeats = (flow[:, 1:] == flow[:, :-1]) & ~zero[:, 1:]
    repeats = (repeats[:, 1:] & repeats[:, :-1]).sum(1, np.int16) + 1
    surprise = repeats * repeat_surprise(np.fmax.reduce(abs(flow), 1) / unit)
    return (surprise >= repeat_limit) | ((abs(usual) * zero).sum(1) >= zero_limit * unit)


def _ended(zeros: Runs, now: Readings) -> Runs:
    """The zeros after which the flow has come back. The others may be a closed road."""
    since = Runs(zeros.series, zeros.stop, np.full_like(zeros.stop, now.values.shape[1]))
    flow, usual = (since.sum(np.fmax(abs(v), 0) * now.present) for v in (now.values, now.usual))
    # The reading that ends an outage may be a part of a step, or all that was held back.
    return zeros._replace(stop=zeros.stop + 1).where(flow > _CLEAR_SHARE * usual)


def _lone_jumps(flow: np.ndarray, usual: np.ndarray, limit: np.ndarray) -> np.ndarray:
    """Readings that leap away from both the usual flow and the readings beside them."""
    deviation, edge = flow - usual, np.full_like(flow[:, :1], np.nan)
    padded, side = np.hstack([edge, deviation, edge]), np.sign(deviation)
    leap = np.fmin(side * (deviation - padded[:, :-2]), side * (deviation - padded[:, 2:]))
    return np.minimum(leap, abs(deviation)) > np.maximum(limit[:, None], _CLEAR_SHARE * abs(usual))


def _readings(series: list[np.ndarray], step: int) -> Readings:
    values, usual = series
    return Readings(values, usual, np.zeros(values.shape, bool), step)
