"""The real data sets of the benchmarks, read from the folder that STDEN_DATA names."""

import os
from pathlib import Path

from torch_stden.data import FlowDataset
from torch_stden.io import read_flows

NAMES = ("taiwan", "aarhus", "pems08")  # five-minute steps, an hour ahead
DAY_AHEAD = ("taiwan-day", "aarhus-day", "entsoe-day")  # hourly steps
WEEK_AHEAD = ("aarhus-week", "entsoe-week")
ALL = (*NAMES, *DAY_AHEAD, *WEEK_AHEAD)


def load(name: str) -> FlowDataset:
    """The default history and split; PEMS08 is split 60/20/20, as in the literature."""
    if not os.environ.get("STDEN_DATA"):
        raise SystemExit(f"Set STDEN_DATA to the folder that holds {', '.join(NAMES)} and hourly.")
    root, (place, _, ahead) = Path(os.environ["STDEN_DATA"]), name.partition("-")
    if ahead:
        return read_flows(root / "hourly" / f"{place}.npz", horizon={"day": 24, "week": 168}[ahead])
    if name != "pems08":
        return read_flows(root / name / "flow.npz")
    return read_flows(
        root / name / "PEMS08.npz",
        graph=root / name / "PEMS08.csv",
        start="2016-07-01",
        step="5min",
        missing_value=0,
        split=(0.6, 0.2),
    )


def stretch_of(dataset: FlowDataset, start: int, stop: int, **changes) -> FlowDataset:
    return dataset.replace(flow=dataset.flow[start:stop], time=dataset.time[start:stop], **changes)


def without_test_part(dataset: FlowDataset) -> FlowDataset:
    """The steps before the test part, split anew. Settings are chosen on this."""
    return stretch_of(dataset, 0, dataset.windows("test").start + dataset.history)
