"""The step between readings: its spelling, and finding it from their times."""

import re

import numpy as np
import pandas as pd

from ...errors import InputError, option
from ...series.calendar import DAY
from ..options import ReadOptions

HOUR, WEEK = 3600, 7 * DAY
_ROUND_MINUTES = (1, 2, 3, 5, 10, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720, 1440)
_ROUND_STEPS = np.array([10, 20, 30, *(60 * minutes for minutes in _ROUND_MINUTES)])


def parse_step(text: str, keyword: str = "step") -> int:
    """A duration such as ``5min``, in seconds."""
    spelt = re.sub(r"(?<![a-z])[dw]$", lambda unit: unit[0].upper(), text.strip().lower())
    try:
        step = pd.Timedelta(spelt if spelt[:1].isdigit() else f"1{spelt}").total_seconds()
    except ValueError:
        step = 0
    if not ((1 <= step <= DAY and step % 1 == 0) or step == WEEK):
        raise InputError(
            f"{option(keyword, text)}: give whole seconds up to a day, such as 5min or 1h, or 7D."
        )
    return int(step)


def spell_step(step: int) -> str:
    size, unit = next(
        u for u in ((DAY, "D"), (HOUR, "h"), (60, "min"), (1, "s")) if step % u[0] == 0
    )
    return f"{step // size}{unit}"


def step_of(time: pd.DatetimeIndex) -> int:
    return int(pd.Timedelta(time.freq).total_seconds())


def regular_times(start: pd.Timestamp, step: int, count: int) -> pd.DatetimeIndex:
    return pd.date_range(start, periods=count, freq=f"{step}s", unit="us")


def find_step(gaps: np.ndarray, distinct: np.ndarray, options: ReadOptions, place: str) -> int:
    """The step, from the ``gaps`` within each series and the ``distinct`` times of all."""
    given = parse_step(options.step) if options.step else None
    gaps = gaps if len(gaps) else np.diff(distinct)
    found = _usual_gap(gaps) if len(gaps) else None
    if given is None:
        if found is None:
            raise InputError(
                f"{place}: the times show no regular step. Give it with {option('step')}."
            )
        if found > DAY and found != WEEK:
            raise InputError(
                f"{place}: the times are {spell_step(found)} apart; a step is a week, or up to a "
                f"day. If day and month are swapped, see {option('date_order')}."
            )
        return found
    if found is None or abs(found / given - 1) < 0.1:
        return given
    # Wide gaps beside right ones, or a single gap, may be a feed that skipped some steps.
    is_gappy = found > given and (len(distinct) < 3 or (np.abs(gaps / given - 1) < 0.1).any())
    is_staggered = found < 30 < given and options.aggregate  # lanes that report seconds apart
    if is_gappy or is_staggered:
        return given
    remedy = (
        f"{option('resample', spell_step(given))} converts it"
        if found < given
        else "Check the file"
    )
    raise InputError(
        f"{place}: the data has a step of {spell_step(found)}, not {spell_step(given)}. {remedy}."
    )


def _usual_gap(gaps: np.ndarray) -> int | None:
    values, counts = np.unique(gaps, return_counts=True)
    for exact in values[counts >= 0.1 * len(gaps)]:
        if (gaps % exact == 0).mean() > 0.9 and (exact >= 10 or values[-1] == exact):
            return int(exact)
    # Jitter spreads the gaps on both sides of the step, so their mean finds it.
    guess = float(np.quantile(gaps, 0.3, method="nearest"))
    for _ in range(5):
        guess = gaps[(gaps > 0.4 * guess) & (gaps < 1.6 * guess)].mean()
    step = _ROUND_STEPS[np.abs(np.log(_ROUND_STEPS / guess)).argmin()]
    if guess > 1.5 * DAY:
        return round(guess / DAY) * DAY
    close = np.abs(gaps / step - np.maximum(np.round(gaps / step), 1)) < 0.35
    return int(step) if abs(guess / step - 1) < 0.1 and close.mean() > 0.55 else None
