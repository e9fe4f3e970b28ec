"""SUMO networks and their output."""

from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element, iterparse

import numpy as np
import pandas as pd

from ...errors import InputError
from ..files import File, open_bytes
from ..messages import reading
from ..options import ReadOptions
from ..side_files import read_time

# By SUMO's documentation: totals of an interval; means over time; means over vehicles.
_TOTALS = [
    *("vehicles", "count", "entered", "left", "departed", "arrived", "teleported", "vaporized"),
    *("laneChangedFrom", "laneChangedTo", "sampledSeconds", "waitingTime", "timeLoss", "distance"),
    *("nVehContrib", "nVehEntered"),
]
_RATES = ["flow", "density", "overlapDensity", "laneDensity", "occupancy"]
_MEANS = [
    "speed",
    "speedRelative",
    "harmonicMeanSpeed",
    "length",
    "traveltime",
    "overlapTraveltime",
]


def read_net(path: File) -> tuple[pd.DataFrame, pd.DataFrame, str | None]:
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


def read_output(path: File, options: ReadOptions) -> tuple[pd.DataFrame, dict[str, Any]]:
    """edgeData, laneData or E1 output as a long table, and the options that read it rightly."""
    with reading(path, "SUMO output"):
        frame = pd.DataFrame(
            row for interval in _elements(path, ("interval",)) for row in _rows(interval)
        )
    if "id" not in frame or frame["id"].isna().all():
        raise InputError(
            f"{path}: no <interval> with readings. Give edgeData, laneData or E1 output."
        )
    step = (frame["end"] - frame["begin"]).max()
    # The run may stop in the middle of its last interval, which would read low.
    is_whole = frame["end"] - frame["begin"] > 0.999 * step
    labels = ["id", "lane"] if "lane" in frame else ["id"]
    if (frame["end"][~is_whole] < frame["end"].max()).any() or frame.duplicated(
        ["begin", *labels]
    ).any():
        raise InputError(
            f"{path}: its intervals differ in length or repeat. Write one output each."
        )
    begins = np.arange(frame["begin"].min(), frame["begin"][is_whole].max() + step / 2, step)
    frame = frame[is_whole & ~frame["id"].fillna(":").str.startswith(":")].drop(columns="end")
    is_detector = "nVehContrib" in frame
    if "sampledSeconds" in frame or "departed" in frame:  # a run may leave out what was empty
        every = frame[labels].drop_duplicates().merge(pd.DataFrame({"begin": begins}), "cross")
        frame = every.merge(frame, "left").fillna(dict.fromkeys(_TOTALS + _RATES, "0"))
    if is_detector:
        frame = frame.replace(
            {name: {"-1.00": None, "-1": None} for name in _MEANS if name in frame}
        )
    elif "entered" in frame:
        frame["vehicles"] = frame.filter(["entered", "departed"]).astype(float).sum(axis=1)
    start = read_time(options.start or "1970-01-01", "start", options)
    frame["time"] = start + pd.to_timedelta(frame.pop("begin"), unit="s")
    usual = "nVehContrib" if is_detector else "vehicles" if "vehicles" in frame else "count"
    frame = frame.rename(columns={"id": "detector" if is_detector else "edge"})
    channels = options.value_col or (usual,)
    return frame, {"value_col": channels, "step": f"{round(step)}s", **_rules(channels, frame)}


def _rows(interval: Element) -> Iterator[dict[str, Any]]:
    span = {name: _seconds(interval.attrib[name]) for name in ("begin", "end")}
    if "nVehContrib" in interval.attrib:
        yield interval.attrib | span
    elif not len(interval):
        yield span
    for edge in interval.iter("edge"):
        for lane in edge.iter("lane"):
            yield lane.attrib | span | {"id": edge.get("id"), "lane": lane.get("id")}
        if edge.find("lane") is None:
            yield edge.attrib | span


def _rules(channels: tuple[str, ...], frame: pd.DataFrame) -> dict[str, list[str]]:
    """How each attribute merges over lanes and over time."""
    weight = next((f":{name}" for name in ("sampledSeconds", "nVehContrib") if name in frame), "")
    over_lanes, over_time = [], []
    for name in channels:
        mean = f"mean{weight}" if name in _MEANS else "mean"
        over_lanes.append(f"{name}={'sum' if name in (*_TOTALS, 'flow', 'density') else mean}")
        over_time.append(f"{name}={'sum' if name in _TOTALS else mean}")
    return {"resample_by": over_time} | ({"aggregate": over_lanes} if "lane" in frame else {})


def _elements(path: File, tags: tuple[str, ...]) -> Iterator[Element]:
    with open_bytes(path) as file:
        for _, element in iterparse(file):
            if element.tag in tags:
                yield element
                element.clear()


def _seconds(text: str) -> float:
    """SUMO writes seconds, or ``[days:]hours:minutes:seconds``."""
    parts = map(float, reversed(text.split(":")))
    return sum(part * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))
