"""LibCity's ``.rel`` and ``.geo`` files, as tables of links and nodes."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from ..options import ReadOptions
from ..tables import names
from ..tables.numbers import read_numbers
from ..tables.sources import from_frame
from ..tables.table import Table


def links_of(rel: Table) -> Table:
    """Some sets list every pair of sensors, with a weight of 0 or a cost of inf for no link."""
    keep = np.ones(len(rel), bool)
    if (weight := rel.find(names.WEIGHT)) is not None:
        keep &= read_numbers(rel, [weight], ReadOptions())[0] != 0
    if (cost := rel.named("cost")) is not None:
        keep &= np.char.lower(rel.texts(cost)) != "inf"
    return replace(rel.filter(keep), data=rel.data.filter(keep).drop_columns(rel.header[:2]))


def nodes_of(geo: Table) -> Table:
    """Coordinates are GeoJSON's: a point, or a line or polygon, whose middle is taken."""
    ids = geo.texts(geo.require("geo_id", "the file"))
    places = geo.texts(geo.require("coordinates", "the file"))
    pairs = [re.findall(r"\[\s*(-?[\d.]+)\s*,\s*(-?[\d.]+)", place) for place in places]
    middles = [np.array(own or [["nan", "nan"]], float).mean(0) for own in pairs]
    return from_frame(pd.DataFrame(middles, columns=["x", "y"]).assign(node_id=ids), geo.name)
