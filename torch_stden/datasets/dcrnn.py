"""The speed benchmarks of Li et al.'s DCRNN."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..data import FlowDataset, Network
from ..io import ReadOptions, read_flows
from ..io.formats.hdf import read_hdf
from ..io.tables.numbers import read_numbers
from ..io.tables.sources import load_table
from .benchmark import SWITCH_DRIVE, Benchmark


def kernel_graph(distances: str | Path, sensors: list[str], threshold: float = 0.1) -> Network:
    r"""DCRNN's links: the weight is :math:`\exp(-d^2 / \sigma^2)`, and small ones are dropped."""
    plain = ReadOptions()
    table = load_table(Path(distances), plain, {"from"})  # from, to, distance; a header is optional
    place = np.stack([pd.Index(sensors).get_indexer(table.texts(end)) for end in (0, 1)])
    among = (place >= 0).all(0)
    distance = read_numbers(table, [2], plain)[0, among]
    weight = np.exp(-np.square(distance / distance.std()))
    strong = weight >= threshold
    return Network(place[:, among][:, strong], sensors, edge_weight=weight[strong])


class _DCRNN(Benchmark):
    def read(self, *paths: str, **options: Any) -> FlowDataset:
        speeds = read_hdf(Path(paths[0]), None)
        graph = kernel_graph(paths[1], list(speeds.columns))
        options = {"value_col": "speed", "kind": "sensors", "split": (0.7, 0.1), **options}
        return read_flows(speeds, graph, **options)


class METRLA(_DCRNN):
    """METR-LA: speeds on Los Angeles highways. See :class:`Benchmark`."""

    url = SWITCH_DRIVE.format("Z8cKHAVyiDqkzaG")
    files = (("metr_la.h5", "metr-la.h5"), ("distances_la.csv", "distances_la_2012.csv"))


class PEMSBAY(_DCRNN):
    """PEMS-BAY: speeds in the San Francisco Bay Area. See :class:`Benchmark`."""

    url = SWITCH_DRIVE.format("5NPcgGFAIJ4oFcT")
    files = (("pems_bay.h5", "pems-bay.h5"), ("distances_bay.csv", "distances_bay_2017.csv"))
