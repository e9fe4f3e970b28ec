"""SUMO networks and edgeData output."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, iterparse

import numpy as np
import pandas as pd

from ...errors import InputError
from ..files import open_bytes
from ..messages import reading

_COUNTS = ("entered", "left", "departed", "arrived", "sampledSeconds")


def read_net(path: Path) -> tuple[pd.DataFrame, pd.DataFrame, str | None]:
    """The edges, junctions and coordinate system of a network, without lanes inside junctions."""
    edges, nodes, crs, offset = [], [], None, np.zeros(2)

    def points(text: str) -> np.ndarray:
        return np.array([point.split(",")[:2] for point in text.split()], float) - offset

    with reading(path, "a SUMO network"):
        for element in _elements(path, ("location", "edge", "junction")):
            facts: dict[str, Any] = dict(element.attrib)
            if element.tag == "location" and len(facts.get("projParameter", "")) > 1:
                # SUMO shifts projected coordinates to start near 0. One character means none.
                crs, offset = facts["projParameter"], points(facts["netOffset"])[0]
            elif element.tag == "junction" and facts.get("type") != "internal":
                nodes.append((facts["id"], *points("{x},{y}".format(**facts))[0]))
            elif element.tag == "edge" and facts.get("function", "normal") == "normal":
                lanes = element.findall("lane")
                facts |= {key: lanes[-1].get(key) for key in ("length", "speed") if lanes}
                if "shape" in facts:
                    line = ",".join(f"{x} {y}" for x, y in points(facts["shape"]))
                    facts["shape"] = f"LINESTRING ({line})"
                edges.append({**facts, "lanes": str(len(lanes))})
    if not edges or "from" not in edges[0]:
        raise InputError(f"{path}: not a SUMO network. Give the .net.xml file as the graph.")
    return pd.DataFrame(edges), pd.DataFrame(nodes, columns=["id", "x", "y"]), crs


def read_edge_data(path: Path) -> tuple[pd.DataFrame, float]:
    """A long table of ``time``, ``edge`` and SUMO's attributes, and the interval in seconds."""
    with reading(path, "SUMO edgeData"):
        intervals = [
            (
                _seconds(interval.attrib["begin"]),
                _seconds(interval.attrib["end"]),
                pd.DataFrame([edge.attrib for edge in interval.iter("edge")]),
            )
            for interval in _elements(path, ("interval",))
        ]
    if not any(len(edges) for *_, edges in intervals):
        raise InputError(f"{path}: no <interval> with edges. Give SUMO's edgeData output.")
    step = max(end - begin for begin, end, _ in intervals)
    # The run may stop in the middle of its last interval, which would read low.
    whole = {begin: edges for begin, end, edges in intervals if end - begin > 0.999 * step}
    if len(whole) < len(intervals) - 1 or len({i[0] for i in intervals}) < len(intervals):
        raise InputError(
            f"{path}: its intervals differ in length or repeat. Write one edgeData each."
        )
    frame = pd.concat(whole, names=["time", None]).droplevel(1).set_index("id", append=True)
    frame = frame[~frame.index.get_level_values("id").str.startswith(":")]
    if "sampledSeconds" in frame:  # a run's output, which may leave out the edges that were empty
        every = [list(whole), frame.index.get_level_values("id").unique()]
        frame = frame.reindex(pd.MultiIndex.from_product(every, names=frame.index.names))
        frame = frame.fillna(dict.fromkeys(_COUNTS, "0"))
    frame = frame.rename_axis(["time", "edge"]).reset_index()
    return frame.assign(time=pd.to_timedelta(frame["time"], unit="s")), step


def _elements(path: Path, tags: tuple[str, ...]) -> Iterator[Element]:
    with open_bytes(path) as file:
        for _, element in iterparse(file):
            if element.tag in tags:
                yield element
                element.clear()


def _seconds(text: str) -> float:
    """SUMO writes seconds, or ``[days:]hours:minutes:seconds``."""
    parts = map(float, reversed(text.split(":")))
    return sum(part * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))
