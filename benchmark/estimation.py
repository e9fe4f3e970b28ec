"""Errors on links without a counter, and what they cost. docs/estimation.md gives the method.

python benchmark/estimation.py accuracy [--data la taiwan] [--folds 2] [--without routes]
python benchmark/estimation.py forecast
python benchmark/estimation.py scale
"""

import argparse
import contextlib
import os
import resource
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

from torch_stden import Forecaster
from torch_stden.data import FlowDataset, Network
from torch_stden.datasets import simulate_flows
from torch_stden.estimation import FlowEstimator, candidates, sizes, spread
from torch_stden.estimation.baselines import harmonic_interpolation, least_divergence
from torch_stden.io import read_flows, read_graph

FOLDER = Path(os.environ.get("STDEN_DATA", "."))
COUNTED = {
    "la": ("la/flow.npz", 10),
    "twincities": ("twincities/flow.npz", 5),
    "aarhus": ("hourly/aarhus.npz", 5),
    "taiwan": ("hourly/taiwan.npz", 5),
}
MODELLED = {"chicago": "ChicagoSketch", "winnipeg": "Winnipeg"}


def splits(name: str, seed: int) -> Iterator[tuple[FlowDataset, np.ndarray, np.ndarray]]:
    """Each fold's data without its hidden links, those links, and their readings."""
    if name in COUNTED:
        path, count = COUNTED[name]
        data = read_flows(FOLDER / path)
        counted = np.flatnonzero(~np.isnan(data.flow[..., 0]).all(0))
        order = np.random.default_rng(seed).permutation(counted)
        folds = [order[fold::count] for fold in range(count)]
    else:
        stem = FOLDER / "networks" / MODELLED[name]
        data = read_flows(f"{stem}_flow.tntp", f"{stem}_net.tntp")
        order = np.random.default_rng(seed + 1).permutation(data.network.num_edges)
        folds = [order[int(0.3 * len(order)) :]]
    for columns in folds:
        yield hide(data, columns), data.observed.numpy()[columns], data.flow[:, columns, 0]


def hide(data: FlowDataset, columns: np.ndarray) -> FlowDataset:
    kept = np.setdiff1d(np.arange(len(data.ids)), columns)
    return data.replace(flow=data.flow[:, kept], observed=data.observed[kept])


def wape(estimate: np.ndarray, truth: np.ndarray) -> float:
    """A link that gets no estimate counts as an estimate of 0."""
    return np.nansum(abs(np.nan_to_num(estimate) - truth)) / np.nansum(abs(truth))


@contextlib.contextmanager
def leaving_out(part: str) -> Iterator[None]:
    def no_routes(links, trips, time, counts, belief):
        return np.zeros(counts.shape)

    def median_candidate(links, trials, evidence, rng):
        flow = np.stack([np.median(found.candidates, 1) for found in evidence], 1).astype(float)
        return flow, 0.25 * np.sqrt(flow + 0.05)

    class NoSolve:
        def __init__(self, *_):
            self.complete = np.copy

    patches = {
        "nothing": [],
        "routes": [(sizes, "route_flows", no_routes)],
        "prior": [(sizes, "learn_prior", median_candidate)],
        "solve": [
            (sizes, "balance", lambda links, trials, prior, error: prior),
            (spread, "Conservation", NoSolve),
            (candidates, "Conservation", NoSolve),
        ],
    }
    with contextlib.ExitStack() as stack:
        for patch in patches[part]:
            stack.enter_context(mock.patch.object(*patch))
        yield


def score(name: str, seed: int, folds: int | None) -> dict[str, float]:
    results, printed, seconds = [], [], []
    for data, hidden, truth in list(splits(name, seed))[:folds]:
        start = int(0.8 * len(truth))
        clock = time.process_time()
        estimator = FlowEstimator.fit(data, start or None)
        seconds.append(time.process_time() - clock)
        printed.append(estimator.scores[data.targets[0]]["wape"])
        *tables, counted = (table[..., 0] for table in estimator.estimate(data))
        given = np.nan_to_num(tables[0][start:].T) * counted[:, None]
        for baseline in (harmonic_interpolation, least_divergence):
            tables.append(baseline(estimator.links, counted, given).T.clip(0))
        tables = [truth[start:], *(table[start - len(truth) :, hidden] for table in tables)]
        results.append(np.stack(tables).reshape(len(tables), -1))
        largest = max(np.nanmax(data.flow), np.nanmax(truth))
    table = np.concatenate(results, 1)
    truth, flow, lower, upper, harmonic, divergence = table[:, ~np.isnan(table[0])]
    error = (np.nan_to_num(flow) - truth) / largest
    return {
        "WAPE": wape(flow, truth),
        "printed": np.mean(printed),
        "harmonic": wape(harmonic, truth),
        "least divergence": wape(divergence, truth),
        "coverage": np.mean((lower <= truth) & (truth <= upper)),
        "RMSE": np.sqrt(np.mean(error**2)),
        "MAE": np.mean(abs(error)),
        "CPU s a fit": np.mean(seconds),
    }


def accuracy(args: argparse.Namespace) -> None:
    for part in args.without:
        with leaving_out(part):
            rows = {name: score(name, args.seed, args.folds) for name in args.data}
        print(f"Without {part}\n{pd.DataFrame(rows).T.round(4).to_string()}", flush=True)


def forecast(args: argparse.Namespace) -> None:
    """Five-minute Taiwan, a fifth of its counters hidden, an hour ahead."""
    full = read_flows(FOLDER / "taiwan/flow.npz")
    hidden = np.random.default_rng(args.seed).permutation(len(full.ids))[::5]
    data = hide(full, hidden)
    forecaster = Forecaster(all_edges=True)
    table = forecaster.fit(data).backtest(every=7, ids=[full.ids[edge] for edge in hidden])
    step, edge = full.time.get_indexer(table["time"]), pd.Index(full.ids).get_indexer(table["edge"])
    truth = full.flow[step, edge, 0]
    estimator = FlowEstimator.fit(data, data.windows("test").start + data.history)
    from_counts = estimator.estimate(data).flow[step, edge, 0]
    for label, rows in {
        "all 12 steps": step >= 0,
        "step 12": table["step"].to_numpy() == 12,
    }.items():
        ours, best = (
            wape(v[rows], truth[rows]) for v in (table["forecast"].to_numpy(), from_counts)
        )
        print(f"{label}: WAPE {ours:.4f}; from the true counts {best:.4f}; ratio {ours / best:.3f}")
    print(f"coverage {np.mean((table['q05'] <= truth) & (truth <= table['q95'])):.3f}")


def scale(args: argparse.Namespace) -> None:
    """A day of simulated flows on Sydney and on its central tenth, with 5% counted."""
    sydney = read_graph(FOLDER / "networks/Sydney_net.tntp")
    for network in (central(sydney, sydney.num_edges // 10), sydney):
        full = simulate_flows(network, days=1)
        hidden = np.random.default_rng(0).permutation(network.num_edges)[network.num_edges // 20 :]
        data = hide(full, hidden)
        clocks = [(time.perf_counter(), time.process_time())]
        estimator = FlowEstimator.fit(data)
        clocks.append((time.perf_counter(), time.process_time()))
        flow = estimator.estimate(data).flow
        clocks.append((time.perf_counter(), time.process_time()))
        fit, steps = np.diff(clocks, axis=0)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(
            f"{network.num_edges:,} links: fit {fit[0]:.1f} s ({fit[1]:.1f} s of CPU), a step "
            f"{steps[0] / len(flow):.4f} s ({steps[1] / len(flow):.4f}), peak {peak:.2f} GB, WAPE "
            f"{wape(flow[:, hidden], full.flow[:, hidden]):.3f}; {estimator.scores['flow']}"
        )


def central(network: Network, count: int) -> Network:
    middle = network.pos[network.edge_index].mean(0)
    edges = (middle - middle.median(0).values).norm(dim=1).argsort()[:count]
    nodes, index = network.edge_index[:, edges].unique(return_inverse=True)
    attributes = {"edge_attr": network.edge_attr[edges], "edge_attr_names": network.edge_attr_names}
    return Network(index, pos=network.pos[nodes], **attributes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["accuracy", "forecast", "scale"])
    parser.add_argument("--data", nargs="+", default=[*COUNTED, *MODELLED])
    parser.add_argument("--folds", type=int, help="score only the first folds")
    parser.add_argument("--seed", type=int, default=0, help="of the folds; tune on another")
    parser.add_argument(
        "--without", nargs="+", default=["nothing"], choices=["nothing", "solve", "prior", "routes"]
    )
    arguments = parser.parse_args()
    if "STDEN_DATA" not in os.environ:
        raise SystemExit("Set STDEN_DATA to the folder that holds the data sets.")
    warnings.simplefilter("ignore", UserWarning)
    {"accuracy": accuracy, "forecast": forecast, "scale": scale}[arguments.task](arguments)
