"""Writing tables atomically, with text that a spreadsheet cannot take for a formula."""

from __future__ import annotations  # or a signature would fail on the unimported Network

import glob
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from ..errors import InputError
from .files import existing, open_bytes, suffix
from .messages import reading, require
from .write_geojson import check_geojson, write_geojson

if TYPE_CHECKING:
    from ..data import Network

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_ABANDONED_SECONDS = 3600
_SHEET_ROWS = 1_048_575
_FORMULA = re.compile(r"'*(?:\s*[=+\-@]|[\t\r])")
_NUMBER = re.compile(r"[+-]?[0-9]+(?:\.[0-9]+)?")
_ID_COLUMNS = ("edge", "source", "target", "sensor", "node", "channel")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write into a plain message."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written ({error.strerror or error}). Check that the disk is not "
            "full and that the folder can be written, or choose another path."
        ) from error


@contextmanager
def atomic_path(path: str | os.PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces ``path`` if the block ends without an error."""
    path = Path(path).expanduser()
    partial = path.parent / f".{uuid4().hex[:8]}.{path.name}"
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        for other in partial_files(path):
            with suppress(OSError):  # another user's, or just removed
                if time.time() - other.stat().st_mtime > _ABANDONED_SECONDS:
                    other.unlink()
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def partial_files(path: Path) -> Iterator[Path]:
    """The temporary files of those who are writing ``path``, or were killed doing so."""
    return path.parent.glob(f".{'[0-9a-f]' * 8}.{glob.escape(path.name)}")


def check_output(path: str | os.PathLike, network: Network | None = None, times: int = 1) -> None:
    """Fail now if :func:`write_table` would refuse the name, or a map of that many times."""
    if network is not None and _is_geojson(path):
        check_geojson(network, times)
    else:
        _kind(Path(path))


def write_table(
    frame: pd.DataFrame, path: str | os.PathLike, network: Network | None = None
) -> None:
    """Write ``frame``, without its index, in the format that the suffix names.

    In CSV and TSV, text that a spreadsheet would run as a formula gets a leading apostrophe.
    Numbers are left alone. Parquet and xlsx hold all text unchanged.

    Args:
        frame: The table.
        path: A ``.csv``, ``.tsv`` (either may end in ``.gz``), ``.parquet`` or ``.xlsx`` file;
            for a forecast or an estimate, also ``.geojson``.
        network: The graph, whose coordinates GeoJSON needs.
    """
    if network is not None and _is_geojson(path):
        with atomic_path(path) as partial:
            write_geojson(frame, network, partial)
        return
    kind = _kind(Path(path))
    if kind == ".xlsx" and len(frame) > _SHEET_ROWS:
        raise InputError(f"{path}: {len(frame):,} rows do not fit a sheet. Use .csv or .parquet.")
    with atomic_path(path) as partial:
        if kind == ".parquet":
            frame.to_parquet(partial, index=False)
        elif kind == ".xlsx":
            _write_workbook(frame, partial)
        else:
            _write_text(frame, partial, _SEPARATORS[kind])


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
            frame = pd.read_csv(path, sep=_SEPARATORS[kind], **as_written)
            for name in frame.columns.intersection(_ID_COLUMNS):
                quoted = frame[name][frame[name].str.startswith("'")].unique()
                frame[name] = frame[name].replace({text: _unescape(text) for text in quoted})
        for name in frame.columns.intersection(["time", "issued_at", "start", "end"]):
            if pd.api.types.is_string_dtype(frame[name]):
                codes, texts = pd.factorize(frame[name])
                offsets = texts.str.extract(r"([+-]\d\d:\d\d)$")[0].nunique()
                frame[name] = pd.to_datetime(texts, format="ISO8601", utc=offsets > 1)[codes]
    return frame


def _is_geojson(path: str | os.PathLike) -> bool:
    return Path(path).suffix.lower() == ".geojson"


def _kind(path: Path) -> str:
    if suffix(path) not in _SEPARATORS and path.suffix.lower() not in (".parquet", ".xlsx"):
        fault = "unknown format"
        if _is_geojson(path):
            fault = "GeoJSON is only written, for one forecast or estimate with its network"
        raise InputError(f"{path}: {fault}. End the name in .csv, .tsv, .parquet or .xlsx.")
    return suffix(path)


def _escape(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _unescape(text: str) -> str:
    return text[1:] if text == _escape(text[1:]) else text


def _write_text(frame: pd.DataFrame, path: Path, separator: str) -> None:
    """Arrow writes many times faster than pandas, once each distinct label has been spelt."""
    header = [_escape(str(name)) for name in frame.columns]
    columns, labels = [], list(header)
    for _, column in frame.items():
        if column.dtype.kind in "fiu":
            columns.append(pa.array(column, from_pandas=True))
            continue
        codes, distinct = pd.factorize(column)
        texts = [_escape(text) for text in distinct.astype(str)]
        indices = pa.array(codes, pa.int32(), mask=codes < 0)
        columns.append(pa.DictionaryArray.from_arrays(indices, pa.array(texts, pa.string())))
        labels += texts
    quoting = "needed" if re.search(f'["\r\n{separator}]', "".join(labels)) else "none"
    style = pyarrow.csv.WriteOptions(
        batch_size=2**16, delimiter=separator, quoting_style=quoting, quoting_header=quoting
    )
    with open_bytes(path, "wb") as file:
        pyarrow.csv.write_csv(pa.table(columns, header), file, style)


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    require("openpyxl", "excel")
    zoned = frame.select_dtypes("datetimetz").columns  # a cell cannot hold a time zone
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        frame.astype(dict.fromkeys(zoned, str)).to_excel(writer, index=False)
        for row in writer.book.active.iter_rows():
            for cell in row:
                if cell.data_type in ("f", "e"):  # openpyxl takes "=A1" and "#N/A" at their word
                    cell.data_type = "s"
