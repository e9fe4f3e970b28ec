"""What files' paths say about their rows: a site, a date, or the keys of a partition."""

import re
from pathlib import PurePath
from urllib.parse import unquote

from ..files import stem
from ..options import ReadOptions
from ..tables.table import Origin, Table

FILE, FILE_DATE = "file", "the file's name"

_YEAR, _PAIR = r"(?:19|20)\d\d", r"[0-3]\d"
_DATE = re.compile(
    rf"(?<!\d)(?:({_YEAR})([-_./]?)([01]\d)\2({_PAIR})|({_PAIR})[-_.]({_PAIR})[-_.]({_YEAR}))(?!\d)"
)
_PERIOD = re.compile(rf"[-_ ]*(?:{_DATE.pattern}|(?<!\d){_YEAR}[-_][01]\d(?!\d))")


def with_path_columns(table: Table, options: ReadOptions) -> Table:
    """The table with its partitions' keys, and with its files' names if an option asks for them."""
    partitions = [_partition(origin) for origin in table.origins]
    for name in dict.fromkeys(name for keys in partitions for name in keys):
        if name not in table.header:
            table = table.with_column(name, [keys.get(name, "") for keys in partitions])
    named = f"{options.sensor_col},{options.edge_col}".replace(" ", "").split(",")
    if FILE in named and table.named(FILE) is None:
        table = table.with_column(FILE, site_names(table))
    return table


def site_names(table: Table) -> list[str]:
    """Each file's name, without a date that tells one site's files apart."""
    stems = [stem(origin.file) if origin.file else "" for origin in table.origins]
    return [_PERIOD.sub("", name).strip("-_ ") or "series" for name in stems]


def with_file_dates(table: Table) -> Table | None:
    """The table with a last column of the dates in its files' paths, if each has one."""
    dates = []
    for origin in table.origins:
        # A folder counts only where it is part of the date: 2024/05/31.csv, 2024-05-31/flows.csv.
        found = list(_DATE.finditer("/".join(PurePath(str(origin.file)).parts[-3:])))
        if not found:
            return None
        year, _, month, day, *year_last = found[-1].groups()
        dates.append(f"{year}-{month}-{day}" if year else "/".join(year_last))
    return table.with_column(FILE_DATE, dates)


def _partition(origin: Origin) -> dict[str, str]:
    keys = {}
    for folder in PurePath(origin.name).parts[-2::-1] if "=" in origin.name else ():
        name, is_key, value = folder.partition("=")
        if not is_key:
            break
        keys[unquote(name)] = unquote(value)
    return dict(reversed(keys.items()))
