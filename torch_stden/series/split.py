"""Splits the windows of a series in time order, so that no two parts share a target step."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

from ..errors import InputError, option
from .calendar import Calendar

DEFAULT_SHARES = (0.7, 0.1)
PARTS = ("train", "val", "test", "all")


class Split(NamedTuple):
    """The validation windows, from which the other parts follow, and the steps they predict."""

    val: range
    horizon: int

    def windows(self, part: str, count: int, shift: int = 0) -> range:
        """The part's windows among ``count`` that start ``shift`` steps into the series."""
        if part not in PARTS:
            raise InputError(f"{option('part')} must be one of {list(PARTS)} (got {part!r})")
        gap, val, end = self.horizon - 1, self.val, shift + count
        bounds = {
            "train": (shift, val.start - gap),
            "val": (val.start, val.stop),
            "test": (val.stop + gap, end),
            "all": (shift, end),
        }
        return range(*(min(max(bound - shift, 0), count) for bound in bounds[part]))


def split_windows(
    count: int, history: int, horizon: int, split: Sequence[Any] | None, calendar: Calendar | None
) -> Split:
    """Splits ``count`` windows by two shares or two times; by default, as the data allows."""
    gap = horizon - 1
    if split is None:
        val_start, test_start = _by_default(count, gap)
    elif len(split) != 2:
        raise InputError(f"{option('split')} takes two fractions or two times (got {split!r})")
    elif all(isinstance(value, Real) for value in split):
        val_start, test_start = _by_fractions(count, *split)
    else:
        val_start, test_start = (
            min(max(step - history, 0), count) for step in _by_times(split, calendar)
        )
    if val_start == count:  # all is training
        return Split(range(count + gap, count + gap), horizon)
    return Split(range(val_start, count if test_start == count else test_start - gap), horizon)


def longest_horizon(steps: int, history: int) -> int:
    """The longest horizon for which the default split has a training and a validation window."""
    return (steps - history) // 2


def _by_default(count: int, gap: int) -> tuple[int, int]:
    """70/10/20, unless a long horizon leaves validation too few windows.

    Validation then starts earlier. If that leaves too little for training, there is no test part.
    """
    val_start, test_start = _by_fractions(count, *DEFAULT_SHARES)
    fewest = max(min(gap + 1, count // 20), 1)
    val_start = min(val_start, test_start - gap - fewest)
    if val_start - gap >= 2 * fewest or count < gap + 2:
        return (val_start, test_start) if val_start > gap else (count, count)
    return count - max((count - gap) // 5, 1), count


def _by_fractions(count: int, train: float, val: float) -> tuple[int, int]:
    if not (train > 0 and val >= 0 and train + val <= 1 + 1e-9):
        raise InputError(
            f"{option('split')} takes the shares for training and validation, which add up to at "
            f"most 1 (got {train} and {val})"
        )
    val_start = round(count * train)
    return val_start, max(count - round(count * (1 - train - val)), val_start)


def _by_times(split: Sequence[Any], calendar: Calendar | None) -> list[int]:
    if calendar is None:
        raise InputError("a split by dates needs timestamps; give fractions, or a start and step")
    hint = (
        f"{option('split')} takes the starts of validation and test, as YYYY-MM-DD (got {split!r})"
    )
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
