"""The real course of each link, from a column of well-known text."""

import re

import numpy as np

from ...errors import InputError
from ..tables import names
from ..tables.table import Table, is_text

_LINE = re.compile(r"(?:SRID=(\d+);)?\s*(?:MULTI)?LINESTRING[ ZM]*\((.*)\)", re.I | re.S)


def shape_column(links: Table) -> int | None:
    usable = (i for i, kind in enumerate(links.data.schema.types) if is_text(kind))
    found = [i for i in usable if _LINE.match(links.first(i))]
    named = (i for i in found if names.key(links.header[i]) == "geometry")
    return next(named, found[0] if found else None)


def read_lines(links: Table, column: int) -> tuple[list[np.ndarray], str | None]:
    """Each row's points, ``[P, 2]``, with none if it has no line; and the system that they name."""
    lines, crs = [], None
    for row, text in enumerate(links.texts(column)):
        match = _LINE.match(text)
        points = re.sub("[()]", " ", match[2]).split(",") if match else []
        try:
            xy = np.array([point.split()[:2] for point in points], float)
            lines.append(xy.reshape(len(points), 2))
        except ValueError:
            raise InputError(
                f"{links.where(row)}: {text[:40]!r} is not a line of x y points. Correct it."
            ) from None
        crs = f"EPSG:{match[1]}" if match and match[1] else crs
    return lines, crs


def along_edges(
    lines: list[np.ndarray], index: np.ndarray, pos: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The lines as :class:`Network` keeps them, each drawn from its source to its target.

    A node that ``pos`` lacks is put where its first line ends.
    """
    drawn = []
    for line, ends in zip(lines, index.T, strict=True):
        if len(line):
            tips = line[[0, -1]]
            if np.nansum((tips[::-1] - pos[ends]) ** 2) < np.nansum((tips - pos[ends]) ** 2):
                line, tips = line[::-1], tips[::-1]
            pos[ends] = np.where(np.isnan(pos[ends]), tips, pos[ends])
        drawn.append(line)
    return np.concatenate(drawn), np.cumsum([0, *map(len, drawn)])
