"""Writing tables atomically, with text that a spreadsheet cannot take for a formula."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

import pandas as pd

from ..utils import InputError
from .files import existing, open_bytes, suffix
from .messages import reading, require

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_SHEET_ROWS = 1_048_575
_FORMULA = re.compile(r"'*(?:\s*[=+\-@]|[\t\r])")
_NUMBER = re.compile(r"[+-]?[0-9]+(?:\.[0-9]+)?")
_ID_COLUMNS = ("edge", "source", "target", "sensor", "channel")


@contextmanager
def atomic_path(path: str | os.PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces ``path`` if the block ends without an error."""
    path = Path(path)
    partial = path.with_name(f".{uuid4().hex[:8]}.{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error}). Choose another path.") from error


def write_table(frame: pd.DataFrame, path: str | os.PathLike) -> None:
    """Write ``frame``, without its index, in the format that the suffix names.

    In CSV and TSV, text that a spreadsheet would run as a formula gets a leading apostrophe.
    Numbers are left alone. Parquet and xlsx hold all text unchanged.

    Args:
        frame: The table.
        path: A ``.csv``, ``.tsv`` (either may end in ``.gz``), ``.parquet`` or ``.xlsx`` file.
    """
    kind = _kind(Path(path))
    if kind == ".xlsx" and len(frame) > _SHEET_ROWS:
        raise InputError(f"{path}: {len(frame):,} rows do not fit a sheet. Use .csv or .parquet.")
    with atomic_path(path) as partial:
        if kind == ".parquet":
            frame.to_parquet(partial, index=False)
        elif kind == ".xlsx":
            _write_workbook(frame, partial)
        else:
            safe = _map_text(frame, _escape).rename(columns=_escape)
            with open_bytes(partial, "wb") as file:
                safe.to_csv(file, sep=_SEPARATORS[kind], index=False)


def read_forecast(path: str | os.PathLike) -> pd.DataFrame:
    """Read a forecast or backtest that :func:`write_table` wrote, with its ids as they were."""
    path = existing(path)
    kind = _kind(path)
    as_written = {
        "dtype": dict.fromkeys(_ID_COLUMNS, str),
        "keep_default_na": False,
        "na_values": [""],
    }
    with reading(path, "a forecast"):
        if kind == ".parquet":
            return pd.read_parquet(path)
        if kind == ".xlsx":
            require("openpyxl", "excel")
            frame = pd.read_excel(path, engine="openpyxl", **as_written)
        else:
            frame = _map_text(pd.read_csv(path, sep=_SEPARATORS[kind], **as_written), _unescape)
        for name in frame.columns.intersection(["time", "issued_at"]):
            if pd.api.types.is_string_dtype(frame[name]):
                offsets = frame[name].str.extract(r"([+-]\d\d:\d\d)$")[0].nunique()
                frame[name] = pd.to_datetime(frame[name], format="ISO8601", utc=offsets > 1)
    return frame


def _kind(path: Path) -> str:
    if suffix(path) not in _SEPARATORS and path.suffix.lower() not in (".parquet", ".xlsx"):
        raise InputError(f"{path}: unknown format. End the name in .csv, .tsv, .parquet or .xlsx.")
    return suffix(path)


def _escape(value: Any) -> Any:
    risky = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if risky else value


def _unescape(value: Any) -> Any:
    return value[1:] if isinstance(value, str) and value == _escape(value[1:]) else value


def _map_text(frame: pd.DataFrame, change: Callable[[Any], Any]) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for name in frame.select_dtypes(["object", "string", "category"]):
        changed = {old: new for old in frame[name].dropna().unique() if (new := change(old)) != old}
        if changed:
            column = frame[name].astype(object)
            frame[name] = column.map(changed).fillna(column)
    return frame


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    require("openpyxl", "excel")
    zoned = frame.select_dtypes("datetimetz").columns  # a cell cannot hold a time zone
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        frame.astype(dict.fromkeys(zoned, str)).to_excel(writer, index=False)
        for row in writer.book.active.iter_rows():
            for cell in row:
                if cell.data_type in ("f", "e"):  # openpyxl takes "=A1" and "#N/A" at their word
                    cell.data_type = "s"
