"""Puts a window's usual flows at one level during and after a large, lasting change.

Each time of day and kind of day takes it up once its own past days show it. Between steps that
have and steps that have not, a model would count the change twice, or not at all.
"""

from typing import Any

import numpy as np

from .declared import CONTEXTS

_SMALL_CHANGE, _LARGE_CHANGE, _ENDED_CHANGE = 1.25, 1.4, 1.6  # factors, up or down
_OTHER_SHAPE, _SAME_SHAPE = 0.15, 0.3  # misfits of the usual flows, and of the noisier readings
_YESTERDAY = list(CONTEXTS).index("yesterday")
_OWN_PROFILE = list(CONTEXTS).index("day before")  # the others are relative to the window's


def keep_one_level(
    flow: np.ndarray,
    usual: tuple[np.ndarray, np.ndarray],
    contexts: list[np.ndarray],
    seasonal: np.ndarray,
    weeks_before: np.ndarray,
    allowed: np.ndarray,
) -> None:
    """Where ``usual`` is at a wrong level, or at two, overwrites it with ``seasonal``, rescaled.

    Args:
        flow: The latest readings. Like the others, it is ``[windows, steps, columns, channels]``.
        usual: At their steps, and at those of the window. The two overlap in its history.
        contexts: At the window's steps. One at another level is rescaled too, or blanked.
        seasonal: The training profile, from the first reading to the end of the window.
        weeks_before: The readings at those steps, stacked for some earlier weeks.
        allowed: The series that may be changed, ``[columns, channels]``.
    """
    past, span = flow.shape[1], usual[1].shape[1]
    lately, ahead = seasonal[:, :past], seasonal[:, past:]
    history = span - ahead.shape[1]
    parts = flow, usual[0], usual[1][:, history:]
    levels = np.stack(list(map(_ratio, parts, (lately, lately, ahead), strict=True)))
    window, *series = suspect = np.nonzero(allowed & _differ(levels, 1, _LARGE_CHANGE).any(0))
    if not len(window):
        return
    at: Any = window, slice(None), *series
    shape, whole = seasonal[at], np.concatenate([part[at] for part in parts[1:]], 1)
    yesterday = (usual[1][at] + contexts[_YESTERDAY][at])[:, :history]
    level, is_settled, fits = _present_level(flow[at], yesterday, lately[at])
    # Until then, the lower level does least harm.
    level = np.where(is_settled, level, levels[1:].min(0)[suspect])
    is_caught = fits & (level > 0) & (is_settled | (_misfit(whole, shape) > _OTHER_SHAPE))
    if is_caught.any():
        weeks = np.moveaxis(weeks_before, 0, -1)[at]
        is_caught &= ~_is_borne_out(whole, shape, flow[at], weeks)
    if not is_caught.any():
        return

    at = window[is_caught], slice(None), *(part[is_caught] for part in series)
    level, shape, is_settled = level[is_caught, None], shape[is_caught], is_settled[is_caught, None]
    even, shape = level * shape, shape[:, -span:]
    for number, context in enumerate(contexts):
        values = context[at] + usual[1][at]
        early, own = (_ratio(values[:, :n], shape[:, :n])[:, None] for n in (history, span))
        is_outdated = is_settled & _differ(early, level) & _differ(own, level)
        values = np.where(is_outdated, np.where(_differ(own, 1), np.nan, values * level), values)
        context[at] = np.nan if number == _OWN_PROFILE else values - even[:, -span:]
    usual[0][at], usual[1][at] = even[:, :past], even[:, -span:]


def blank_ended_changes(
    contexts: list[np.ndarray], flow: np.ndarray, usual: np.ndarray, allowed: np.ndarray
) -> None:
    """Blanks each context that was far from ``usual`` in a history whose ``flow`` was not."""
    history = flow.shape[1]
    level = _ratio(flow, usual[:, :history])
    is_normal = allowed & (level > 0) & ~_differ(level, 1)
    total = np.where(is_normal, usual[:, :history].sum(1), np.nan)
    for context in contexts:
        is_far = _differ(total + context[:, :history].sum(1), total, _ENDED_CHANGE)
        window, *series = np.nonzero(is_far)
        context[window, :, *series] = np.nan


def _present_level(
    flow: np.ndarray, yesterday: np.ndarray, shape: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The multiple of ``shape`` that ``flow`` is, whether it will last, and whether it fits.

    It will last if it is near 1, or far below, as ``yesterday`` was. A rise is left to the model,
    whose errors are then small beside the flow.
    """
    quarter = _last_quarter(flow.shape[1])
    level, newest = _ratio(flow, shape), _ratio(flow[:, quarter], shape[:, quarter])
    before = _ratio(yesterday, shape[:, -yesterday.shape[1] :])
    is_moving = _differ(newest, level)
    is_back = is_moving & ~_differ(newest, 1)
    stays_low = ~is_moving & (np.maximum(before, level) < 1 / _LARGE_CHANGE)
    is_settled = is_back | ~_differ(level, 1, _LARGE_CHANGE) | stays_low
    misfit = np.where(is_back, _misfit(flow[:, quarter], shape[:, quarter]), _misfit(flow, shape))
    return np.where(is_back, 1, level), is_settled, misfit < _SAME_SHAPE


def _is_borne_out(
    usual: np.ndarray, rival: np.ndarray, flow: np.ndarray, weeks: np.ndarray
) -> np.ndarray:
    """Whether ``flow`` and a week keep to ``usual``, whose shape fits better than ``rival``."""
    past = flow.shape[1]
    lately, newest, ahead = slice(past), _last_quarter(past), slice(past, None)
    usual, rival, flow = usual[..., None], rival[..., None], flow[..., None]  # beside the weeks
    slack = rival / 5  # so that a closed road agrees with a profile of nearly nothing
    padded = usual + slack

    def agrees(values: np.ndarray, parts: tuple[slice, slice], factor: float) -> np.ndarray:
        levels = np.stack([_ratio(values[:, p] + slack[:, p], padded[:, p]) for p in parts])
        return ((levels > 0) & ~_differ(levels, 1, factor)).all(0)

    witnesses = agrees(weeks, (lately, ahead), _SMALL_CHANGE)
    witnesses &= _misfit(weeks, usual) < _misfit(weeks, rival)
    return (witnesses & agrees(flow, (lately, newest), _LARGE_CHANGE)).any(1)


def _last_quarter(steps: int) -> slice:
    return slice(steps - max(steps // 4, 1), steps)


def _differ(level: np.ndarray, other: Any, factor: float = _SMALL_CHANGE) -> np.ndarray:
    return (level > other * factor) | (other > level * factor)


def _ratio(values: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Of the sums over the steps that have values; NaN if those of ``shape`` are not positive."""
    known = values == values
    total = (shape * known).sum(1)
    return np.where(known, values, 0).sum(1) / np.where(total > 0, total, np.nan)


def _misfit(values: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """How far ``values`` lie from a multiple of ``shape``, as a share of it."""
    fitted = _ratio(values, shape)[:, None] * shape
    return _ratio(abs(values - fitted), abs(fitted))
