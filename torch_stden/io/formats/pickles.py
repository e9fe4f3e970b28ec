"""Pickles of lists, dicts, arrays and UTC offsets. Nothing else in them is imported or run."""

import io
import pickle
from datetime import timedelta, timezone
from typing import Any

import numpy as np

from ...errors import InputError
from ..files import File, open_bytes
from ..messages import reading


class _Array:
    """Stands in for an array, since NumPy's own ``__setstate__`` trusts what it is given."""

    def __init__(self, *_: Any) -> None:
        self.values = np.empty(0)

    def __setstate__(self, state: tuple) -> None:
        shape, dtype, is_fortran, data = state[-4:]
        self.values = _from_buffer(data, dtype, shape, "F" if is_fortran else "C").values


class _Dtype:
    def __init__(self, code: str, *_: Any) -> None:
        self.dtype = np.dtype(str(code))

    def __setstate__(self, state: tuple) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


def _from_buffer(data: Any, dtype: _Dtype, shape: tuple, order: Any) -> _Array:
    array = _Array()
    raw = _encode(data) if isinstance(data, str) else data  # Python 2 wrote bytes as text
    array.values = np.frombuffer(raw, dtype.dtype).reshape(shape, order=order).copy()
    return array


def _encode(text: str, *_: Any) -> bytes:
    return text.encode("latin1")


_STAND_INS = {
    "ndarray": _Array,
    "_reconstruct": _Array,
    "_frombuffer": _from_buffer,
    "dtype": _Dtype,
    "scalar": lambda dtype, data: _from_buffer(data, dtype, (), "C").values.item(),
    "encode": _encode,
}

_ZONE_PARTS = {
    ("datetime", "timezone"): timezone,
    ("datetime", "timedelta"): timedelta,
    ("pytz", "FixedOffset"): lambda minutes: timezone(timedelta(minutes=minutes)),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] in ("numpy", "_codecs") and name in _STAND_INS:
            return _STAND_INS[name]
        if (module, name) in _ZONE_PARTS:
            return _ZONE_PARTS[module, name]
        raise pickle.UnpicklingError(f"it asks for {module}.{name}; only plain arrays are loaded")


def read_offset(pickled: bytes) -> timezone | None:
    """A pickled fixed UTC offset; None for anything else."""
    try:
        zone = _Unpickler(io.BytesIO(pickled)).load()
    except pickle.UnpicklingError:
        return None
    return zone if isinstance(zone, timezone) else None


def read_adjacency_pickle(path: File) -> tuple[np.ndarray, list[str] | None]:
    """The matrix and sensor ids of DCRNN's ``[ids, index by id, matrix]``, or a bare matrix."""
    with reading(path, "an adjacency pickle"), open_bytes(path) as file:
        match _Unpickler(file, encoding="latin1").load():
            case _Array(values=matrix):
                return matrix, None
            case [list(ids), dict(), _Array(values=matrix)]:
                return matrix, [i.decode() if isinstance(i, bytes) else str(i) for i in ids]
    raise InputError(
        f"{path}: expected [sensor ids, index by id, matrix]. Save it as .npy instead."
    )
