import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from torch_stden import Forecaster
from torch_stden.data import FlowDataset, Network


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("STDEN_DATA")
    if not folder:
        pytest.skip("set STDEN_DATA to the folder with the real data sets")
    return Path(folder).resolve()


@pytest.fixture(params=["cpu", *(["cuda"] if torch.cuda.is_available() else [])])
def device(request):
    return torch.device(request.param)


@pytest.fixture
def awkward_graph():
    """Makes a weighted graph with parallel edges, a self-loop, two components and a lone node."""

    def make(seed=0, nodes=9, edges=16):
        generator = torch.Generator().manual_seed(seed)
        first = torch.randint(4, (2, edges // 2), generator=generator)
        second = torch.randint(4, nodes - 1, (2, edges - edges // 2 - 2), generator=generator)
        edge_index = torch.cat([first, second, first[:, :1], torch.tensor([[1], [1]])], 1)
        order = torch.randperm(edges, generator=generator)
        weight = 0.5 + torch.rand(edges, generator=generator, dtype=torch.float64)
        return edge_index[:, order], weight, nodes

    return make


@pytest.fixture
def dense():
    """The model's operators as dense matrices, straight from their definitions."""

    class Dense:
        def __init__(self, edge_index, weight, nodes):
            adjacency = torch.zeros(nodes, nodes, dtype=torch.float64)
            self.gradient = torch.zeros(edge_index.size(1), nodes, dtype=torch.float64)
            for edge, (i, j) in enumerate(edge_index.T.tolist()):
                adjacency[i, j] += 1 if weight is None else weight[edge]
                self.gradient[edge, i] += 1
                self.gradient[edge, j] -= 1
            self.forward = (adjacency / adjacency.sum(1, keepdim=True).clamp(min=1e-30)).T
            self.backward = adjacency / adjacency.sum(0, keepdim=True).clamp(min=1e-30)

        def conv(self, layer, x):
            terms = [x]
            for walk in (self.forward, self.backward):
                chain = [x, walk @ x]
                while len(chain) <= layer.K:
                    chain.append(2 * walk @ chain[-1] - chain[-2])
                terms += chain[1 : layer.K + 1]
            out = sum(term @ weight.T for term, weight in zip(terms, layer.weight, strict=True))
            return out if layer.bias is None else out + layer.bias

    return Dense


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
