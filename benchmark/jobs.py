"""Graphs and steps to time. They use only public names, so any release can run them."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from torch_stden.data import FlowDataset, Network
from torch_stden.io import read_graph
from torch_stden.nn import STDEN, DiffusionConv

FILES = {
    "Sioux Falls": "networks/SiouxFalls_net.tntp",
    "Taiwan": "taiwan/flow.npz",
    "Aarhus": "aarhus/flow.npz",
    "Piedmont": "formats/osmnx/piedmont.graphml",
    "Chicago Sketch": "networks/ChicagoSketch_net.tntp",
}
Job = Callable[[], Any]


@cache
def graph(name: str) -> torch.Tensor:
    """A real graph's edges, or a made-up one's: "ring N", or "hub N" with half of them at a hub."""
    if name in FILES:
        path = Path(os.environ["STDEN_DATA"]) / FILES[name]
        npz = path.suffix == ".npz"
        return torch.tensor(np.load(path)["edge_index"]) if npz else read_graph(path).edge_index
    kind, edges = name.split()
    node = torch.arange(int(edges) // 4)
    others = [node.roll(1), node.roll(50) if kind == "ring" else torch.zeros_like(node)]
    one_way = torch.cat([torch.stack([node, other]) for other in others], 1)
    return torch.cat([one_way, one_way.flip(0)], 1)


def training_step(model: torch.nn.Module, loss: Job) -> Job:
    optimizer = torch.optim.Adam(model.parameters(), lr=0, fused=True)  # the weights stay equal

    def step() -> torch.nn.Module:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
        return model

    return step


def noise_dataset(name: str) -> FlowDataset:
    flow = torch.rand(300, graph(name).size(1))
    time = pd.date_range("2024-01-01", periods=len(flow), freq="5min")
    return FlowDataset(flow, Network(graph(name)), time=time)


def model_step(preset: str, name: str) -> Job:
    """A training step on 32 windows of noise."""
    torch.manual_seed(0)
    dataset = noise_dataset(name)
    batch, model = (
        dataset.scaler(dataset.batch(range(32))),
        STDEN(preset=preset, **dataset.model_sizes),
    )

    def loss() -> torch.Tensor:
        flow, widths = model.decode(batch)[:2]
        return (flow - batch.edge_target).abs().mean() + (0 if widths is None else widths.mean())

    return training_step(model, loss)


def conv_pass(sizes: tuple[int, int], name: str) -> Job:
    """A forward and a backward pass of ``DiffusionConv`` on a batch of 32."""
    conv, edges = DiffusionConv(*sizes), graph(name)
    x, grad = (torch.randn(32, int(edges.max()) + 1, size) for size in sizes)
    return lambda: conv(x.requires_grad_(), edges).backward(grad)
