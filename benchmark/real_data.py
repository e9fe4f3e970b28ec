"""The real data sets of the benchmarks, read from the folder that STDEN_DATA names."""

import os
from pathlib import Path

from torch_stden.data import FlowDataset
from torch_stden.io import read_flows

NAMES = ("taiwan", "aarhus", "pems08")


def load(name: str) -> FlowDataset:
    """12 steps in and 12 out, split 70/10/20 in time order; 60/20/20 for PEMS08."""
    if not os.environ.get("STDEN_DATA"):
        raise SystemExit(f"Set STDEN_DATA to the folder that holds {', '.join(NAMES)}.")
    folder = Path(os.environ["STDEN_DATA"]) / name
    if name != "pems08":
        return read_flows(folder / "flow.npz")
    return read_flows(
        folder / "PEMS08.npz",
        graph=folder / "PEMS08.csv",
        start="2016-07-01",
        step="5min",
        missing_value=0,
        split=(0.6, 0.2),
    )
