"""The links, nodes and flows of Transportation Networks for Research."""

import re
from typing import Any

import pandas as pd

from ...errors import InputError
from ..files import File
from ..messages import reading
from ..options import ReadOptions
from ..tables import names
from ..tables.text import read_text

LINKS = "init_node term_node capacity length free_flow_time b power speed toll link_type"
FLOWS = "from to volume cost"
NODES = "node x y"


def read_tntp(path: File, options: ReadOptions, usual: str) -> pd.DataFrame:
    """The file's rows. Their columns are the ``usual`` ones unless a line above names them."""
    with reading(path, "TNTP"):
        lines = [line.strip() for line in read_text(path, options).splitlines()]
    header, rows = usual.split(), []
    for line in lines:
        if re.match(r"\d", line):
            rows.append(re.sub("[:;]", " ", line.partition("~")[0]).split())
        elif not rows:
            cells = re.split(r"[\s:]*\t[\s:]*" if "\t" in line else r"[\s:]+", line.strip("~; \t"))
            keys = [*map(names.key, cells), ""]
            header = cells if keys[0] in names.SOURCE and keys[1] in names.TARGET else header
        elif line and not line.startswith("~") and line.strip(";\x1a"):
            raise InputError(f"{path}: {line[:40]!r} is neither a row nor a ~ comment. Remove it.")
    declared = re.search(r"<NUMBER OF LINKS>\s*(\d+)", "\n".join(lines))
    if declared and usual != NODES and int(declared[1]) != len(rows):
        raise InputError(
            f"{path}: it declares {declared[1]} links, but lists {len(rows)}. Check that the file "
            "is complete, or correct <NUMBER OF LINKS>."
        )
    return pd.DataFrame(rows, dtype="str").rename(columns=dict(enumerate(header)))


def read_link_flows(path: File, options: ReadOptions) -> tuple[pd.DataFrame, dict[str, Any]]:
    """A ``*_flow.tntp``. Parallel links get the ids that their order gives them in the graph."""
    frame = read_tntp(path, options, FLOWS)
    if frame.shape[1] < 3:
        raise InputError(f"{path}: expected rows of from, to and volume. Give the _flow file.")
    ids = frame.iloc[:, 0] + "->" + frame.iloc[:, 1]
    number = ids.groupby(ids).cumcount() + 1
    return frame.assign(link_id=ids.mask(number > 1, ids + "#" + number.astype("str"))), {}
