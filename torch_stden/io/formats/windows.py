"""The series that overlapping windows were cut from, as STDEN and DCRNN ship them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...errors import InputError, option
from ..messages import notice

PARTS = ("train", "val", "test")


def unwindow(name: str, archive: Mapping[str, np.ndarray]) -> tuple[np.ndarray, dict]:
    """The series that ``x_*`` and ``y_*``, ``[windows, steps, edges, channels]``, were cut from."""
    pieces: list[np.ndarray] = []
    starts: dict[str, int] = {}
    steps = breaks = 0
    previous: Any = None
    for part in (part for part in PARTS if f"x_{part}" in archive):
        past, future = archive[f"x_{part}"], archive[f"y_{part}"]
        if past.ndim != 4 or future.ndim != 4:
            raise InputError(f"{name}: 'x_{part}' must be [windows, steps, edges, channels].")
        history, horizon, channels = past.shape[1], future.shape[1], future.shape[3]
        for x, y in zip(past, future, strict=True):
            window = np.concatenate([x[..., :channels], y], dtype=np.float32)
            shifts = range(1, len(window)) if previous is not None else ()
            same = (s for s in shifts if np.array_equal(previous[s:], window[:-s], equal_nan=True))
            shift = next(same, len(window))
            if previous is not None and shift == len(window):
                # Missing steps keep any window from bridging two unrelated ones.
                pieces.append(np.full_like(window[: max(history, horizon)], np.nan))
                steps, breaks = steps + len(pieces[-1]), breaks + 1
            pieces.append(window[-shift:].copy())
            steps, previous = steps + shift, window
            starts.setdefault(part, steps - len(window))
    if breaks:
        notice(
            f"{name}: at {breaks} places a window does not continue the one before. Missing steps "
            f"were put between them, so {option('start')} and {option('step')} would give wrong "
            "times."
        )
    count = steps - history - horizon + 1
    test = starts.get("test", count)
    val = starts.get("val", test)
    split = (val / count, (test - val) / count)
    return np.concatenate(pieces), {"history": history, "horizon": horizon, "split": split}
