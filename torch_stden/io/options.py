"""The reading options, shared by the CLI and the Python API. Imports neither pandas nor torch."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from os import PathLike
from typing import Any

from ..errors import InputError, option


def _one(text: str, choices: tuple[str, ...] = ()) -> Any:
    return field(default=None, metadata={"help": text, "many": False, "choices": choices})


def _many(text: str, split: str | None = ",") -> Any:
    return field(default=None, metadata={"help": text, "many": True, "split": split})


@dataclass(frozen=True)
class ReadOptions:
    """How to read a data set. Each field is a keyword of ``read_flows`` and a CLI option.

    Values are kept as text, so a run can store them. A list may be given as one comma-separated
    string, and a setting per channel as a mapping.
    """

    time_col: tuple[str, ...] | None = _many("Column of the time, or the columns of its parts.")
    source_col: str | None = _one("Column of an edge's start node, in the flows or the graph.")
    target_col: str | None = _one("Column of an edge's end node, in the flows or the graph.")
    edge_col: str | None = _one("Column of the edge id, or the columns of its parts.")
    sensor_col: str | None = _one(
        "Column of the sensor id, or the columns of its parts; file is the file's name."
    )
    sensor_id: str | None = _one("Id of a table that has no id column. Default: the file's name.")
    value_col: tuple[str, ...] | None = _many(
        "Columns to read, one per channel. Default: the flow."
    )
    where: tuple[str, ...] | None = _many(
        "Rows to keep: lane=Total, or status!=bad.", split=r",(?=[^,=]+=)"
    )
    layout: str | None = _one(
        "Whether numbered columns are series or times of day, if both fit.", ("wide", "day-rows")
    )
    columns: tuple[str, ...] | None = _many(
        "Names for the columns of a table without a header, or for an array's channels."
    )
    header_pattern: str | None = _one(
        "Takes the nodes out of a wide table's headers, such as '{source}_to_{target}'."
    )
    targets: tuple[str, ...] | None = _many("Channels to forecast. Default: all.")
    missing_value: tuple[str, ...] | None = _many(
        "Value that means missing: 0, or per channel: speed=0."
    )
    aggregate: tuple[str, ...] | None = _many(
        "How to merge rows for one edge and time: sum, first, last, mean or mean:WEIGHT; "
        "per channel: volume=sum,speed=mean:volume."
    )
    absent: str | None = _one("What a row that is not there means.", ("zero", "missing"))
    resample: str | None = _one("Coarser step to convert to, such as 15min.")
    resample_by: tuple[str, ...] | None = _many(
        "How to resample, written as for aggregate. Default: sum for counts, mean for rates."
    )
    start: str | None = _one("Time of the first step, for data without timestamps.")
    step: str | None = _one("Time between steps, such as 5min. Default: from the timestamps.")
    stamp: str | None = _one("Which end of its period a timestamp marks.", ("start", "end"))
    clock: str | None = _one(
        "Unit of a time of day written as one number: 1h, 1min, 1s, 15min, hhmm or hhmmss."
    )
    timezone: str | None = _one("Zone of the local clock, such as Europe/Copenhagen.")
    date_order: str | None = _one("Order of dates such as 01/02/24.", ("dmy", "mdy", "ymd"))
    time_format: str | None = _one("strptime format, for a spelling that is not recognised.")
    decimal: str | None = _one("Decimal mark, where 1.234 could be either.", (".", ","))
    separator: str | None = _one("Separator in the flow files. Default: detected.")
    encoding: str | None = _one("Text encoding, such as cp1250. Default: detected.")
    sheet: str | None = _one("Sheet of a workbook, or key in an HDF5 file, that holds the flows.")
    ids: tuple[str, ...] | None = _many(
        "File that lists the ids of an array's columns.", split=None
    )
    kind: str | None = _one("What the series belong to, if both fit.", ("edges", "sensors"))
    unknown: str | None = _one(
        "Ids that the graph lacks: an error (default), or kept as isolated edges.",
        ("error", "keep"),
    )
    graph_edge_col: str | None = _one("Column of the edge id in the graph, if named differently.")
    weight_col: str | None = _one("Graph column of connection strengths (not distances), or none.")
    edge_attr: tuple[str, ...] | None = _many(
        "Graph columns to use as static edge features, or none. Default: the usual road attributes."
    )
    nodes: str | None = _one("Table of node coordinates.")
    crs: str | None = _one("Coordinate system of the graph, such as EPSG:25832, if it names none.")
    holidays: tuple[str, ...] | None = _many(
        "A country or region such as DK or AU-VIC, dates, or a file that lists dates."
    )
    covariates: str | None = _one("Table of a time column and numbers known in advance.")

    def __post_init__(self) -> None:
        for own in fields(self):
            if (value := getattr(self, own.name)) is None:
                continue
            value = _as_text(value, own.metadata)
            if (choices := own.metadata.get("choices")) and value not in choices:
                raise InputError(
                    f"{option(own.name)} takes one of {list(choices)} (got {value!r})."
                )
            object.__setattr__(self, own.name, value)

    def with_defaults(self, **defaults: Any) -> ReadOptions:
        """These options, with ``defaults`` for those that are not set."""
        return replace(self, **{k: v for k, v in defaults.items() if getattr(self, k) is None})

    def to_dict(self) -> dict[str, Any]:
        """The options that are set, as JSON-able keywords for ``read_flows``."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        return {name: list(v) if isinstance(v, tuple) else v for name, v in given.items()}


def _as_text(value: Any, facts: Mapping[str, Any]) -> str | tuple[str, ...] | None:
    if isinstance(value, Mapping):
        value = [f"{name}={setting}" for name, setting in value.items()]
    elif isinstance(value, str | PathLike) or not isinstance(value, Iterable):
        value = [value]
    items = [str(item) for item in value]
    if not facts["many"]:
        return ",".join(items)
    if facts["split"]:
        items = [part.strip() for item in items for part in re.split(facts["split"], item)]
    return tuple(items) or None
