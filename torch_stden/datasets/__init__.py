"""The simulated city and the public benchmarks."""

from .benchmark import Benchmark
from .city import simulate_city, simulate_flows
from .dcrnn import METRLA, PEMSBAY
from .pems import PEMS03, PEMS04, PEMS07, PEMS08

__all__ = [
    "METRLA",
    "PEMS03",
    "PEMS04",
    "PEMS07",
    "PEMS08",
    "PEMSBAY",
    "Benchmark",
    "simulate_city",
    "simulate_flows",
]
