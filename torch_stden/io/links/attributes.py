"""Static features of links: the usual road attributes, or the columns that the user names."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from ...errors import option
from ..options import ReadOptions
from ..tables import names
from ..tables.numbers import holds_numbers, read_numbers
from ..tables.table import Table

MOST_CLASSES = 24
_KM_PER_MILE = 1.609344


def usual_attributes(header: Iterable[str]) -> dict[str, str]:
    """For each attribute of :data:`names.ATTRIBUTES` in ``header``, the name that it has there."""
    spelt = {names.unitless_key(name): name for name in reversed(list(header))}
    found = {
        attribute: next((spelt[key] for key in keys if key in spelt), "")
        for attribute, keys in names.ATTRIBUTES.items()
    }
    return {attribute: name for attribute, name in found.items() if name}


def read_attributes(links: Table, options: ReadOptions) -> pd.DataFrame:
    """A row per link and a column per feature. A class gives columns such as ``class=primary``."""
    features: dict[str, np.ndarray] = {}
    if options.edge_attr is None:
        for attribute, name in usual_attributes(links.header).items():
            column = links.header.index(name)
            if attribute == "class":
                features |= _one_hot(links, column, attribute)
            elif not np.isnan(values := _quantities(links, column)).all():
                features[attribute] = values
    elif options.edge_attr != ("none",):
        for name in options.edge_attr:
            column = links.require(name, option("edge_attr"))
            if not holds_numbers(links, column):
                features |= _one_hot(links, column, name)
            elif usual_attributes([name]) or name == "width":
                features[name] = _quantities(links, column)
            else:
                features[name] = read_numbers(links, [column], options)[0]
    return pd.DataFrame(features)


def _quantities(links: Table, column: int) -> np.ndarray:
    """Numbers, also from OpenStreetMap's ``30 mph`` (as km/h) and ``['2', '3']`` (the first)."""
    try:
        return read_numbers(links, [column], ReadOptions())[0]
    except ValueError:
        codes, texts = links.labels(column)
    parts = pd.Series(texts, dtype="str").str.extract(r"(?i)(\d+(?:[.,]\d+)?) ?(mph)?")
    values = parts[0].str.replace(",", ".").astype(float)
    return values.mask(parts[1].notna(), values * _KM_PER_MILE).to_numpy(np.float32)[codes]


def _one_hot(links: Table, column: int, name: str) -> dict[str, np.ndarray]:
    # OpenStreetMap lists the classes of a link that joins several ways.
    classes = pd.Series(links.texts(column), dtype="str").str.replace(
        r"^\['([^']*)'.*", r"\1", regex=True
    )
    common = classes[classes != ""].value_counts().index[:MOST_CLASSES]
    return {f"{name}={kind}": (classes == kind).to_numpy(np.float32) for kind in sorted(common)}
