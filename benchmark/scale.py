"""Measures training and forecasting on large networks.

    python benchmark/scale.py flow              # the full flow against k_hop_subgraph
    python benchmark/scale.py step              # a sampled step, 10,000 against a million edges
    python benchmark/scale.py sydney            # peak memory of a fit, and forecast time
    python benchmark/scale.py halo RUN          # a saved run's error against halo width
    python benchmark/scale.py taiwan            # sampled against whole-graph training

`sydney` and `taiwan` read the folder that STDEN_DATA names.
"""

import argparse
import os
import resource
import statistics
import tempfile
import time
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from real_data import load
from timing import interleaved
from torch_geometric.data import Data
from torch_geometric.utils import k_hop_subgraph

from torch_stden import Forecaster
from torch_stden.data import FlowDataset
from torch_stden.datasets import simulate_flows
from torch_stden.io import read_graph
from torch_stden.loader import PatchLoader, dataflow
from torch_stden.nn import STDEN
from torch_stden.training import Recipe


def street_grid(edges):
    """A square of two-way streets with at least that many edges, numbered at random."""
    side = int((edges / 4) ** 0.5) + 2
    node = torch.randperm(side**2).view(side, side)
    across, along = (torch.stack([n[:-1].flatten(), n[1:].flatten()]) for n in (node, node.T))
    streets = torch.cat([across, along, across.flip(0), along.flip(0)], dim=1)
    return streets[:, streets[0].argsort()]


def flow(args):
    edge_index = street_grid(args.edges)
    nodes = int(edge_index.max()) + 1
    started = time.perf_counter()
    full = dataflow("full", Data(edge_index=edge_index, num_nodes=nodes), num_hops=2)
    print(f"{edge_index.size(1):,} edges, indexed once in {time.perf_counter() - started:.2f} s")

    def theirs(seeds):
        return k_hop_subgraph(seeds, 2, edge_index, relabel_nodes=True, num_nodes=nodes)[0]

    seeds = [torch.randperm(nodes)[:1024] for _ in range(args.repeats + 1)]
    assert torch.equal(full(seeds[0])[0].n_id.sort().values, theirs(seeds[0]))
    first, second = iter(seeds), iter(seeds)
    ours, pyg = interleaved(
        [lambda: full(next(first)), lambda: theirs(next(second))], 0, args.repeats
    )
    print(f"two hops from 1,024 seeds: full flow {ours:.2f} ms, ", end="")
    print(f"k_hop_subgraph {pyg:.2f} ms, {pyg / ours:.1f}x")


def sampled_step(edges, args):
    """Returns a call that samples a subgraph and trains on it."""
    edge_index, steps = street_grid(edges), 144
    series = np.random.default_rng(0).random((steps, edge_index.size(1)), np.float32)
    times = pd.date_range("2024-01-01", periods=steps, freq="h")
    dataset = FlowDataset(series, edge_index, time=times)
    started = time.perf_counter()
    loader = PatchLoader(
        dataset, dataset.windows("train"), patch_edges=args.patch_edges, batch_size=args.batch_size
    )
    print(f"{edge_index.size(1):,} edges: {len(loader.patches)} patches, ", end="")
    print(f"made once in {time.perf_counter() - started:.2f} s")
    model = STDEN(**{**dataset.model_sizes, "num_edges": None})
    recipe, scaler = Recipe.for_model(model), dataset.scaler
    optimizer, _ = recipe.optimizer(model, args.repeats)
    batches = (b for _ in count() for b in loader if len(b.window) == args.batch_size)

    def call():
        optimizer.zero_grad()
        recipe.loss(model, scaler(next(batches)), scaler).backward()
        optimizer.step()

    return call


def step(args):
    calls = [sampled_step(edges, args) for edges in (10_000, args.edges)]
    small, large = interleaved(calls, 0, args.repeats)
    print(f"a step with sampling: {small:.1f} ms and {large:.1f} ms, {large / small:.2f}x")


def sydney(args):
    path = args.network or Path(os.environ["STDEN_DATA"]) / "networks" / "Sydney_net.tntp"
    with tempfile.TemporaryDirectory() as folder:
        dataset = simulate_flows(read_graph(path), args.days, out=Path(folder) / "flow.npy")
        print(dataset)
        started = time.perf_counter()
        limits = {"limit_train_batches": args.steps} if args.steps else {}
        forecaster = Forecaster(accelerator="cpu", epochs=1, **limits).fit(dataset)
        print(f"fit of {args.steps or 'all'} steps, validation and calibration: ", end="")
        print(f"{time.perf_counter() - started:.0f} s, batch {forecaster.training['batch_size']}")
        last = len(dataset.flow) - dataset.history
        calls = [
            lambda: forecast(forecaster, dataset.batch([last])),
            lambda: forecaster.predict(dataset),
        ]
        tensor, table = (ms / 1e3 for ms in interleaved(calls, 0))
        print(f"forecast of every link: {tensor:.2f} s as a tensor, {table:.2f} s by predict()")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"peak resident memory, with the simulation and the mapped series: {peak:.2f} GB")


@torch.no_grad()
def forecast(forecaster, batch):
    """The first target in real units, unclipped."""
    scaler = forecaster.dataset.scaler
    return scaler.inverse(forecaster.model.eval()(scaler(batch)))[..., 0]


def halo(args):
    forecaster = Forecaster.load(args.run)
    dataset = forecaster.dataset
    windows = dataset.windows("test")[:: args.every]
    batch = dataset.batch(windows)
    whole, actual = forecast(forecaster, batch), batch.edge_target[..., 0]
    print(f"{len(windows)} test windows; whole-graph MAE {(whole - actual).abs().nanmean():.4f}")
    print("halo  edges per seed edge      MAE  mean change  largest change")
    for width in range(args.widest + 1):
        loader = PatchLoader(dataset, windows, patch_edges=args.patch_edges, halo=width)
        stitched, edges = torch.full_like(whole, torch.nan), 0
        for patch in loader.patches:
            part = loader.subgraph(windows, patch)
            rows = part.get("edge_observed", slice(None))
            seed, column = part.edge_seed[rows], part.edge_embedding_id[rows]
            stitched[:, column[seed]] = forecast(forecaster, part)[:, seed]
            edges += part.num_edges
        change, mae = (stitched - whole).abs(), (stitched - actual).abs().nanmean()
        ratio = edges / sum(map(len, loader.patches))
        print(f"{width:4} {ratio:20.2f} {mae:8.4f} {change.mean():12.1e} {change.max():15.1e}")


def taiwan(args):
    dataset, scores = load("taiwan"), {}
    epochs = {} if args.epochs is None else {"epochs": args.epochs}
    sampled = {"patch_edges": args.patch_edges, "halo": args.halo}
    for name, options in [("whole graph", {}), ("sampled", sampled)]:
        for seed in range(args.seeds):
            started = time.perf_counter()
            forecaster = Forecaster(accelerator=args.device, seed=seed, **epochs, **options)
            mae = forecaster.fit(dataset).evaluate(dataset)["test"]["mae"]
            scores.setdefault(name, []).append(mae)
            print(
                f"{name}, seed {seed}: test MAE {mae:.3f} in {time.perf_counter() - started:.0f} s"
            )
    whole, part = map(statistics.mean, scores.values())
    print(f"mean: whole graph {whole:.3f}, sampled {sampled} {part:.3f}, {part / whole - 1:+.2%}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(required=True)

    def command(run, *required, **defaults):
        sub = commands.add_parser(run.__name__)
        sub.set_defaults(command=run)
        for name in required:
            sub.add_argument(name)
        for name, default in defaults.items():
            kind = int if default is None else type(default)
            sub.add_argument(f"--{name.replace('_', '-')}", type=kind, default=default)

    command(flow, edges=1_000_000, repeats=50)
    command(step, edges=1_000_000, patch_edges=2048, batch_size=8, repeats=40)
    command(sydney, network="", days=7, steps=50)
    command(halo, "run", patch_edges=64, widest=8, every=10)
    command(taiwan, device="cpu", patch_edges=128, halo=2, seeds=1, epochs=None)
    args = parser.parse_args()
    torch.manual_seed(0)
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads")
    args.command(args)


if __name__ == "__main__":
    main()
