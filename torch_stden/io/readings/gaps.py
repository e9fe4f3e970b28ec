"""Numbers that are no readings, and readings that are not written down."""

import numpy as np

from ...errors import InputError, option
from ..channels import blank, per_channel
from ..messages import notice
from ..options import ReadOptions
from .records import Records

_MARKERS = (-1, -9, -99, -999, -9999)


def blank_negative_markers(records: Records, options: ReadOptions) -> None:
    """Where -1 is a channel's only negative value, it marks a missing reading."""
    given = per_channel(options, "missing_value", records.channels)
    for name, values, markers in zip(records.channels, records.values, given, strict=True):
        lowest = np.fmin.reduce(values)
        if markers or not lowest < 0:
            continue
        negative = values[values < 0]
        if (negative == lowest).all() and (lowest in _MARKERS or len(negative) >= 10):
            notice(
                f"{records.where(int(np.argmax(values == lowest)))}: {lowest:g} is the only "
                f"negative value of {name!r}, and was read as missing. "
                f"{option('missing_value', 'none')} keeps it."
            )
            blank(values, np.array([lowest]))


def refuse_omitted_zeros(name: str, flow: np.ndarray, present: np.ndarray) -> None:
    """Counts with many ones, no zeros and holes are likely to leave out their zero rows."""
    ones = flow == 1
    if np.count_nonzero(ones) < 5 or np.fmin.reduce(flow, axis=None) != 1:
        return
    begun, goes_on = np.maximum.accumulate(present), np.maximum.accumulate(present[::-1])[::-1]
    holes = begun & goes_on & ~present
    if np.count_nonzero(holes) < 3:
        return
    are_low = np.nanmedian(flow[:-1][holes[1:] & present[:-1]]) <= 3
    if are_low or np.count_nonzero(ones) > 0.02 * np.count_nonzero(present):
        raise InputError(
            f"{name}: no count is 0, but many are 1, and {np.count_nonzero(holes):,} rows are "
            f"absent. If the table leaves out its zeros, give {option('absent', 'zero')}; if the "
            f"counters were out, give {option('absent', 'missing')}."
        )


def blank_cut_numbers(records: Records, flow: np.ndarray, cell: np.ndarray) -> None:
    """Blank a 2 that may be the start of 219, in ``flow``, ``[steps, series, channels]``.

    A complete file may lack its last line end too. So the number must also have fallen by far more
    than its series usually moves, and the other files must end properly.
    """
    if len(records.unfinished) > max(len(records.file_ends) // 2, 1):
        return
    for reading, channel in records.unfinished:
        step, column = divmod(int(cell[reading]), flow.shape[1])
        own = flow[: step + 1, column, channel] if step < len(flow) else np.zeros(0)
        own = own[own > 0]
        if len(own) < 3 or not records.values[channel, reading] > 0:
            continue
        *moves, fall = -np.diff(np.log(own))
        if fall > max(np.log(4), 6 * np.median(np.abs(moves))):
            flow[step, column, channel] = np.nan
            notice(
                f"{records.where(reading)}: the file stops at "
                f"{records.values[channel, reading]:g}, "
                f"after a reading of {own[-2]:g}, so the number was taken for half-written and "
                "left missing. If it is complete, end the line."
            )
