"""A :class:`Table` from text, a workbook, Parquet or a DataFrame."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, groupby

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from ..files import File, open_bytes, size, suffix
from ..messages import notice, reading
from ..options import ReadOptions
from . import names, text
from .table import TEXT, Origin, Table
from .workbook import ENGINES, read_workbook

_PARQUET = (".parquet", ".pq")
_NOT_READ = (".ods", ".zip", ".7z", ".json", ".geojson", ".npy", ".npz")


def load_table(
    source: File | pd.DataFrame,
    options: ReadOptions,
    known: Collection[str],
    advance: Callable[[int], object] = int,
) -> Table:
    """Read a table whose header has some of the ``known`` column keys."""
    if isinstance(source, pd.DataFrame):
        return from_frame(source, "the DataFrame", options.columns)
    if suffix(source) in _NOT_READ:
        raise InputError(f"{source}: this is not read as a table. Unpack it, or save it as .csv.")
    if _is_text(source):
        with reading(source, "a text table"):
            file = text.TextFile(source, options, known)
            return _tidy(file.read(advance), file.header)
    advance(size(source))
    if suffix(source) in _PARQUET:
        with reading(source, "Parquet"), source.open("rb") as content:
            return from_frame(pd.read_parquet(content), source, options.columns)
    with reading(source, "a workbook"):
        return _tidy(*read_workbook(source, options, known))


def load_tables(
    files: list[File],
    options: ReadOptions,
    known: Collection[str],
    advance: Callable[[int], object],
) -> Iterator[Table]:
    """Read many tables. Small text files are parsed a batch at a time, and may be unfinished."""
    sizes = {file: size(file) for file in files}
    ends = dict(zip(files, accumulate(map(sizes.__getitem__, files)), strict=True))
    for _, group in groupby(files, lambda file: ends[file] // text.BLOCK):
        batch = list(group)
        if len(files) > 1:
            batch = [file for file in batch if sizes[file] > 4096 or not _is_unfinished(file)]
        small = [file for file in batch if _is_text(file) and sizes[file] < text.BLOCK]
        if len(small) == len(batch) > 1:
            with reading(batch[0], "a text table"):
                first = text.TextFile(batch[0], options, known)
                table = first.read_alike(batch)
            if table is not None:
                advance(sum(sizes[file] for file in batch))
                yield _tidy(table, first.header)
                continue
        yield from (load_table(file, options, known, advance) for file in batch)


def from_frame(
    frame: pd.DataFrame, source: File | str, given: Iterable[str] | None = None
) -> Table:
    """The frame's columns, after its index if that holds more than row numbers."""
    header = ["->".join(map(str, n)) if isinstance(n, tuple) else str(n) for n in frame.columns]
    if (given := list(given or ())) and header == [str(i) for i in range(len(given))]:
        header = given
    columns = [column for _, column in frame.items()]
    for level in reversed(range(frame.index.nlevels)):
        index = frame.index.get_level_values(level)
        if index.name not in frame.columns and (index.name or index.dtype.kind not in "iu"):
            header.insert(0, str(index.name or ""))
            columns.insert(0, index.to_series())
    data = pa.table([_to_arrow(column) for column in columns], [names.clean(n) for n in header])
    file = None if isinstance(source, str) else source
    origin = Origin(str(source), "row", range(1, len(frame) + 1), file)
    return _tidy(Table(data, [origin]), data.column_names)


def joined(tables: Iterable[Table]) -> Iterator[Table]:
    """Neighbours with the same columns as one table, so that they are understood alike."""
    for _, group in groupby(tables, lambda table: (table.data.schema, table.separator)):
        alike = list(group)
        origins = [origin for table in alike for origin in table.origins]
        yield replace(alike[0], data=pa.concat_tables(t.data for t in alike), origins=origins)


def _is_text(file: File) -> bool:
    return suffix(file) not in (*_PARQUET, *ENGINES, *_NOT_READ)


def _is_unfinished(file: File) -> bool:
    """Whether a feed has only just begun to write the file."""
    with reading(file, "a table"), open_bytes(file) as opened:
        content = opened.read().strip(b"\xef\xbb\xbf\xff\xfe\0 \t")
    if content.strip() and (not _is_text(file) or b"\n" in content or b"\r" in content):
        return False
    notice(f"{file} has no finished line, and was skipped.")
    return True


def _to_arrow(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    elif column.dtype == object or column.dtype.kind == "m":  # may mix numbers, text and zones
        column = column.astype("str")
    return pa.array(column, from_pandas=True)


def _tidy(table: Table, header: list[str] | None) -> Table:
    """Name the columns; drop empty rows, repeated headers and empty columns without a name."""
    data = table.data
    titles = [str(i + 1) for i in range(data.num_columns)] if header is None else header
    used = [column.null_count < len(column) for column in data.columns]
    if any(used[len(titles) :]):
        row = pc.index(data[len(titles) + used[len(titles) :].index(True)].is_valid(), True).as_py()
        raise InputError(
            f"{table.where(row)}: more cells than the header has names. Name every column, and put "
            "quotes around a decimal comma between commas."
        )
    keep = [i for i, use in enumerate(used) if use or (header and i < len(header) and header[i])]
    data = data.select(keep).rename_columns([titles[i] for i in keep])
    drop = np.full(data.num_rows, not any(used))
    if table.separator and all(column.null_count for column in data.columns):
        drop |= np.logical_and.reduce([column.is_null().to_numpy() for column in data.columns])
    if header and data.schema.types[:2] == [TEXT, TEXT]:
        # Files joined end to end repeat their header.
        spelt = pa.array([data.column_names[0], f"\ufeff{data.column_names[0]}"])
        if any(pc.is_in(spelt, chunk.dictionary).true_count for chunk in data[0].chunks):
            again = pc.and_(pc.is_in(data[0], spelt), pc.equal(data[1], data.column_names[1]))
            drop |= again.fill_null(False).to_numpy()
    return replace(table, data=data, has_header=header is not None).filter(~drop)
