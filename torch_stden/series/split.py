from collections.abc import Sequence
from numbers import Real
from typing import Any

from ..errors import InputError
from .calendar import Calendar


def split_windows(
    steps: int, history: int, horizon: int, split: Sequence[Any], calendar: Calendar | None
) -> dict[str, range]:
    """Splits the windows of a series in time order, so that no two parts share a target step."""
    count = max(steps - history - horizon + 1, 0)
    if len(split) != 2:
        raise InputError(f"'split' takes two fractions or two times (got {split!r})")
    if all(isinstance(value, Real) for value in split):
        val_start, test_start = _by_fractions(count, *split)
    else:
        val_start, test_start = (
            min(max(step - history, 0), count) for step in _by_times(split, calendar)
        )

    def before(start: int) -> int:
        return count if start == count else max(start - horizon + 1, 0)

    return {
        "train": range(before(val_start)),
        "val": range(val_start, max(before(test_start), val_start)),
        "test": range(test_start, count),
    }


def _by_fractions(count: int, train: float, val: float) -> tuple[int, int]:
    if not (train > 0 and val >= 0 and train + val <= 1 + 1e-9):
        raise InputError(
            "'split' takes the shares for training and validation, which add up to at most 1 "
            f"(got {train} and {val})"
        )
    val_start = round(count * train)
    return val_start, max(count - round(count * (1 - train - val)), val_start)


def _by_times(split: Sequence[Any], calendar: Calendar | None) -> list[int]:
    if calendar is None:
        raise InputError("a split by dates needs timestamps; give fractions, or a start and step")
    hint = f"'split' takes the starts of validation and test, as YYYY-MM-DD (got {split!r})"
    # Any other spelling could be day-first or month-first.
    if not all(str(value)[:4].isdigit() for value in split):
        raise InputError(hint)
    try:
        starts = [calendar.first_step_from(value) for value in split]
    except ValueError as error:
        raise InputError(hint) from error
    if starts[0] > starts[1]:
        raise InputError(hint)
    return starts
