"""A DataFrame in pandas' fixed HDF5 format, as DCRNN and LargeST ship their data.

``pandas.read_hdf`` unpickles whatever the file's attributes hold, so h5py reads the arrays.
"""

import re
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError, option
from ..files import File
from ..messages import listing, notice, reading, require
from ..options import ReadOptions
from ..tables.names import Quantity
from .pickles import read_offset

SUFFIXES = {".h5", ".hdf5", ".hdf"}


def read_flows(path: File, options: ReadOptions) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The frame, and the name of its channel: LargeST's files hold flows, and DCRNN's speeds."""
    is_flow = re.search("(?i)_his|flow|volume|count", path.name)
    return read_hdf(path, options.sheet), {"value_col": "flow" if is_flow else "speed"}


def quantity(path: File, channel: str) -> dict[str, Quantity | None]:
    """The channel's name is a guess, unless the file's name bears it out."""
    is_evident = channel == "flow" or re.search("(?i)speed|metr|bay", path.name)
    return {} if is_evident else {channel: None}


def read_hdf(path: File, key: str | None) -> pd.DataFrame:
    h5py = require("h5py", "hdf5")
    with reading(path, "HDF5"), path.open("rb") as content, h5py.File(content, "r") as file:
        frames = [
            name for name in file if isinstance(file[name], h5py.Group) and "axis1" in file[name]
        ]
        if not frames:
            raise InputError(f"{path}: no DataFrame in it. Save one with to_hdf(format='fixed').")
        if (key := key or (frames[0] if len(frames) == 1 else None)) not in frames:
            raise InputError(
                f"{path}: choose one of the keys {listing(frames)} with {option('sheet')}."
            )
        group = file[key]
        blocks = [
            pd.DataFrame(
                _numbers(path, group[f"block{i}_values"]), columns=_labels(group[f"block{i}_items"])
            )
            for i in range(group.attrs["nblocks"])
        ]
        frame = pd.concat(blocks, axis=1)[_labels(group["axis0"])]
        return frame.set_axis(_index(path, group["axis1"]))


def _numbers(path: File, array: Any) -> np.ndarray:
    if array.dtype.kind not in "fiu" or "value_type" in array.attrs:
        raise InputError(f"{path}: it must hold numbers only, a column per sensor.")
    return array[()]


def _labels(array: Any) -> list[str]:
    return [item.decode() if isinstance(item, bytes) else str(item) for item in array[()]]


def _index(path: File, array: Any) -> pd.Index:
    kind = re.fullmatch(r"datetime64(?:\[(\w+).*)?", array.attrs["kind"].decode())
    if not kind:
        return pd.Index(_labels(array), name="time")
    index = pd.DatetimeIndex(array[()].astype(f"datetime64[{kind[1] or 'ns'}]"), name="time")
    zone = array.attrs.get("tz", b"N.")  # a pickled None
    if zone == b"N.":
        return index
    # Zoned times are stored in UTC, with the zone's name or its pickle.
    local = zone.decode() if re.fullmatch(rb"[\w/+-]+", zone) else read_offset(zone)
    if local is None:
        notice(
            f"{path}: its zone is unreadable, so its times are in UTC. See {option('timezone')}."
        )
    return index.tz_localize("UTC").tz_convert(local or "UTC")
