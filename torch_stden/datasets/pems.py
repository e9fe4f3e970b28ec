"""The Caltrans PeMS flow benchmarks, as cut by Guo et al."""

from typing import Any

from ..data import FlowDataset
from ..io import read_flows
from .benchmark import SWITCH_DRIVE, Benchmark


class _PeMS(Benchmark):
    start: str

    def read(self, *paths: str, **options: Any) -> FlowDataset:
        flows, links, *ids = paths
        usual = {"start": self.start, "step": "5min", "split": (0.6, 0.2), "ids": ids}
        return read_flows(flows, links, **{**usual, **options})


class PEMS03(_PeMS):
    """Flows in Caltrans District 3 from September 2018. See :class:`Benchmark`."""

    url = SWITCH_DRIVE.format("z4cMrY19EMN7AZA")
    files = (("pems03.npz",), ("distances.csv", "pems03.csv"), ("index.txt", "pems03.txt"))
    start = "2018-09-01"


class PEMS04(_PeMS):
    """Flows in Caltrans District 4 from January 2018. See :class:`Benchmark`."""

    url = SWITCH_DRIVE.format("6nMenRqUe0i6nt8")
    files = (("pems04.npz",), ("distance.csv", "pems04.csv"))
    start = "2018-01-01"


class PEMS07(_PeMS):
    """Flows in Caltrans District 7 from May 2017. See :class:`Benchmark`."""

    url = SWITCH_DRIVE.format("rLQzOhOFF2jIBAk")
    files = (("pems07.npz",), ("distance.csv", "pems07.csv"))
    start = "2017-05-01"


class PEMS08(_PeMS):
    """Flows in Caltrans District 8 from July 2016. See :class:`Benchmark`."""

    url = SWITCH_DRIVE.format("X0nkiDgb8oacOD0")
    files = (("pems08.npz",), ("distance.csv", "pems08.csv"))
    start = "2016-07-01"
