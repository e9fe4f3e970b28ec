"""Finding the header among a table's first rows, below any titles and notes."""

from collections.abc import Collection, Sequence

from ...errors import InputError, option
from . import names

HEAD_ROWS = 100


def find_header(
    name: str, rows: list[list[str]], known: Collection[str], given: Sequence[str] | None
) -> tuple[list[str] | None, int]:
    """The column names, or None if there are none, and the index of the first data row.

    Args:
        name: The file, for messages.
        rows: The first rows, as clean text.
        known: Keys of column names that mark a header.
        given: The user's names for the columns.
    """
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        raise InputError(f"{name}: the file is empty. Export it again.")
    full = [i for i, count in enumerate(filled) if count >= min(2, max(filled))]
    plain = [i for i in full if not rows[i][0].startswith("#")] or full
    if given:
        for i in full:
            if set(map(names.key, given)) <= set(map(names.key, rows[i])):
                return rows[i], i + 1
        data = [i for i in plain if any(map(_is_datum, rows[i])) and 2 * filled[i] >= len(given)]
        first = (data or plain)[0]
        if len(rows[first]) < len(given) or any(rows[first][len(given) :]):
            raise InputError(
                f"{name}: {option('columns')} gives {len(given)} names, but the rows have "
                f"{len(rows[first])} cells. Give a name for each."
            )
        return list(given), first
    widest = max(filled[i] for i in plain)
    undated = [
        i for i in full if not any(map(names.looks_like_date, rows[i])) or _is_dates(rows[i])
    ]
    hits = {i: sum(names.bare_key(cell) in known for cell in rows[i]) for i in undated}
    if headers := [i for i in undated if hits[i] and 2 * filled[i] >= widest]:

        def rank(i: int) -> tuple:
            leads_data = any(map(_data_cells, rows[i + 1 : i + 2]))
            return leads_data, min(hits[i], 2), filled[i], -_data_cells(rows[i])

        first = max(headers, key=rank)
        # A note such as "Site, 12" may stand above a wider header that has no usual name.
        lower = (i for i in undated if first < i < first + 20 and not _data_cells(rows[i]))
        first = next((i for i in lower if filled[i] > filled[first]), first)
        return rows[first], first + 1
    # Titles are narrower than the rows, whose cells may be empty.
    widest = max(filled[i] for i in plain[len(plain) // 2 :])
    first = next(
        i for i in plain if 4 * filled[i] >= 3 * widest or names.looks_like_date(rows[i][0])
    )
    cells = rows[first]
    numeric = bool(cells[0]) and all(names.looks_like_number(cell) for cell in cells if cell)
    return (None, first) if numeric or first not in undated else (cells, first + 1)


def _is_dates(row: list[str]) -> bool:
    """Whether a row could head a column per time."""
    return 2 * sum(map(names.looks_like_date, row)) > max(len(row), 4) and not any(
        map(names.looks_like_number, row)
    )


def _data_cells(row: list[str]) -> int:
    return sum(map(_is_datum, row))


def _is_datum(cell: str) -> bool:
    return names.looks_like_number(cell) or names.looks_like_date(cell)
