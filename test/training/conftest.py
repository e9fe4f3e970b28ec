import numpy as np
import pandas as pd
import pytest

from torch_stden import Forecaster
from torch_stden.data import FlowDataset, Network


@pytest.fixture(scope="session")
def hourly():
    """Makes hourly counts on five edges, with a daily wave and a few gaps."""

    def make(days=20, **options):
        rng = np.random.default_rng(0)
        wave = 1.05 + np.sin(np.arange(24 * days) * np.pi / 12)
        flow = rng.poisson(wave[:, None] * [40, 30, 20, 10, 1]).astype(np.float32)
        flow[rng.random(flow.shape) < 0.03] = np.nan
        network = Network(
            [[0, 1, 2, 3, 1], [1, 2, 3, 0, 0]], "abcd", edge_id=["007", "=A1", "x", "y", "z"]
        )
        time = pd.date_range("2024-03-18", periods=len(flow), freq="h")
        return FlowDataset(flow, network, **{"time": time, "history": 4, "horizon": 3, **options})

    return make


@pytest.fixture(scope="session")
def quick():
    """Makes a forecaster that trains in a moment."""

    def make(*model, **options):
        small = {"epochs": 1, "batch_size": 64, "accelerator": "cpu", "enable_progress_bar": False}
        return Forecaster(*model, **{**small, **options})

    return make


@pytest.fixture(scope="session")
def data(hourly):
    return hourly()


@pytest.fixture(scope="session")
def trained(quick, data):
    return quick(epochs=3).fit(data)
