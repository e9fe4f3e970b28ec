"""Keeps a window's usual flows at one level while they take up a large, lasting change.

Each time of day and kind of day takes it up once its own past days show it. Between steps that
have and steps that have not, a model would count the change twice, or not at all. The same holds
when the change has ended.
"""

from typing import Any

import numpy as np

from .declared import CONTEXTS

_LARGE_CHANGE = 1.4  # a factor, up or down
_OTHER_SHAPE, _SAME_SHAPE = 0.15, 0.3  # misfits of the usual flows, and of the noisier readings
_OWN_PROFILE = list(CONTEXTS).index("day before")  # the others are relative to the window's


def keep_one_level(
    flow: np.ndarray,
    usual: tuple[np.ndarray, np.ndarray],
    contexts: list[np.ndarray],
    seasonal: np.ndarray,
    allowed: np.ndarray,
) -> None:
    """Where ``usual`` is caught between levels, overwrites it with a multiple of ``seasonal``.

    Args:
        flow: The latest readings. Like the others, it is ``[windows, steps, columns, channels]``.
        usual: At their steps, and at those of the window. The two overlap in its history.
        contexts: At the window's steps.
        seasonal: The training profile, from the first reading to the end of the window.
        allowed: The series that may be changed, ``[columns, channels]``.
    """
    past, span = flow.shape[1], usual[1].shape[1]
    lately, ahead = seasonal[:, :past], seasonal[:, past:]
    parts = flow, usual[0], usual[1][:, -ahead.shape[1] :]
    levels = np.stack(list(map(_ratio, parts, (lately, lately, ahead), strict=True)))
    has_changed = (levels > _LARGE_CHANGE) | (levels < 1 / _LARGE_CHANGE)
    window, *series = suspect = np.nonzero(allowed & has_changed.any(0))
    if not len(window):
        return
    at: Any = window, slice(None), *series
    goes_on = has_changed[0][suspect]
    shape, whole = seasonal[at], np.concatenate([part[at] for part in parts[1:]], 1)
    # The lower level does least harm while the change goes on.
    level = np.where(goes_on, levels[1:].min(0)[suspect], levels[0][suspect])
    is_caught = ~goes_on | (_misfit(whole, shape) > _OTHER_SHAPE)
    is_caught &= (_misfit(flow[at], lately[at]) < _SAME_SHAPE) & (level > 0)
    at = window[is_caught], slice(None), *(part[is_caught] for part in series)
    even = level[is_caught, None] * shape[is_caught]
    for number, context in enumerate(contexts):
        context[at] += np.nan if number == _OWN_PROFILE else usual[1][at] - even[:, -span:]
    usual[0][at], usual[1][at] = even[:, :past], even[:, -span:]


def _ratio(values: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Of the sums over the steps that have values; NaN if those of ``shape`` are not positive."""
    total = (shape * (values == values)).sum(1)
    return np.nansum(values, 1) / np.where(total > 0, total, np.nan)


def _misfit(values: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """How far ``values`` lie from a multiple of ``shape``, as a share of it."""
    fitted = _ratio(values, shape)[:, None] * shape
    return _ratio(abs(values - fitted), abs(fitted))
