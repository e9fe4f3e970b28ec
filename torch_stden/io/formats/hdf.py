"""A DataFrame in pandas' fixed HDF5 format, as DCRNN ships its data.

``pandas.read_hdf`` unpickles whatever the file's attributes hold, so h5py reads the arrays.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ..messages import listing, reading, require


def read_hdf(path: Path, key: str | None) -> pd.DataFrame:
    h5py = require("h5py", "hdf5")
    with reading(path, "HDF5"), h5py.File(path, "r") as file:
        frames = [
            name for name in file if isinstance(file[name], h5py.Group) and "axis1" in file[name]
        ]
        if not frames:
            raise InputError(f"{path}: no DataFrame in it. Save one with to_hdf(format='fixed').")
        if (key := key or (frames[0] if len(frames) == 1 else None)) not in frames:
            raise InputError(f"{path}: choose one of the keys {listing(frames)} with --sheet.")
        group = file[key]
        blocks = [
            pd.DataFrame(
                _numbers(path, group[f"block{i}_values"]), columns=_labels(group[f"block{i}_items"])
            )
            for i in range(group.attrs["nblocks"])
        ]
        frame = pd.concat(blocks, axis=1)[_labels(group["axis0"])]
        return frame.set_axis(_index(path, group["axis1"]))


def _numbers(path: Path, array: Any) -> np.ndarray:
    if array.dtype.kind not in "fiu" or "value_type" in array.attrs:
        raise InputError(f"{path}: it must hold numbers only, a column per sensor.")
    return array[()]


def _labels(array: Any) -> list[str]:
    return [item.decode() if isinstance(item, bytes) else str(item) for item in array[()]]


def _index(path: Path, array: Any) -> pd.Index:
    kind = re.fullmatch(r"datetime64(?:\[(\w+).*)?", array.attrs["kind"].decode())
    if not kind:
        return pd.Index(_labels(array), name="time")
    index = pd.DatetimeIndex(array[()].astype(f"datetime64[{kind[1] or 'ns'}]"), name="time")
    zone = array.attrs.get("tz", b"N.")  # a pickled None
    if zone == b"N.":
        return index
    # Zoned times are stored in UTC. A zone that is pickled, not named, is left unread.
    named = re.fullmatch(rb"[\w/+-]+", zone)
    return index.tz_localize("UTC").tz_convert(zone.decode() if named else "UTC")
