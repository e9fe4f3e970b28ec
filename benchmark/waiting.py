"""The times that users wait for, each beside its rival in the same run.

    STDEN_DATA=folder python benchmark/waiting.py fit --against CHECKOUT   # another release
    STDEN_DATA=folder python benchmark/waiting.py lightgbm chronos sparse

The peers need benchmark/requirements-peers.txt.
"""

import argparse
import statistics
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import torch
from lightning.pytorch import Callback


def timed(job, *args):
    started = time.perf_counter()
    result = job(*args)
    return time.perf_counter() - started, result


def default_fit(checkout):
    """Seconds and test MAE. The package is imported late, so that a checkout can replace it."""
    sys.path[:0] = [checkout] if checkout else []
    from real_data import load

    from torch_stden import Forecaster

    seconds, forecaster = timed(Forecaster(enable_progress_bar=False).fit, load("taiwan"))
    return seconds, forecaster.metrics["test"]["mae"]


def fit(args):
    for checkout in (args.against, None) if args.against else (None,):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            seconds, mae = pool.submit(default_fit, checkout).result()
        print(f"{checkout or 'This checkout'}: a fit on Taiwan {seconds:.0f} s, test MAE {mae:.3f}")


class Race(Callback):
    """Stops at the first validation at which ``error`` meets ``goal``; that score is not timed."""

    def __init__(self, error, goal):
        self.error, self.goal, self.started = error, goal, time.perf_counter()

    def on_validation_end(self, trainer, module):
        paused = time.perf_counter()
        error = self.error(module.predictor)
        print(f"  ours after {paused - self.started:.1f} s: {error:.3f}", flush=True)
        trainer.should_stop |= bool(error <= self.goal)
        self.started += time.perf_counter() - paused


def lightgbm(args):
    import peers

    from torch_stden import Forecaster

    dataset = peers.load("taiwan")
    sample = peers.draw(dataset, "test", 20_000)
    actual, fitted = peers.targets(dataset, *sample), dataset.fitted()
    seconds, rival = timed(peers.LightGBM, dataset, ["huber"])
    goal = np.nanmean(abs(rival(*sample) - actual))
    print(f"LightGBM on Taiwan after {seconds:.1f} s: MAE {goal:.3f}")
    dataset = peers.load("taiwan")
    race = Race(lambda model: np.nanmean(abs(peers.ours(model, fitted, *sample) - actual)), goal)
    Forecaster(enable_progress_bar=False, callbacks=race, val_check_interval=0.5).fit(dataset)


def chronos(args):
    """From new readings to tomorrow's forecast of every series, with the model loaded."""
    import peers

    from torch_stden import Forecaster

    forecaster = Forecaster(enable_progress_bar=False, epochs=1).fit(peers.load("taiwan-day"))
    feeds = [peers.load("taiwan-day") for _ in range(7)]
    ours = statistics.median(timed(forecaster.predict, feed)[0] for feed in feeds)
    rival, columns = peers.Chronos(feeds[0]), np.arange(len(feeds[0].ids))
    last = np.full_like(columns, len(feeds[0].flow) - 1)
    rival(last[:2], columns[:2])
    theirs, _ = timed(rival, last, columns)
    print(f"A day ahead: Chronos-2 {theirs:.1f} s, ours {ours:.4f} s, {theirs / ours:.0f}x")


def sparse(args):
    """Two simulated weeks on 40 links of a city of 6,000, with the other links and without."""
    from torch_stden import Forecaster
    from torch_stden.data import FlowDataset
    from torch_stden.datasets import simulate_city

    city = simulate_city(size=40, days=14)
    columns = np.sort(np.random.default_rng(0).choice(len(city.ids), 40, replace=False))
    whole = city.replace(flow=city.flow[:, columns], observed=city.observed[columns])
    ends = city.network.edge_index[:, whole.observed].unique(return_inverse=True)[1]
    for dataset in (FlowDataset(whole.flow, ends, time=city.time), whole):
        seconds, forecaster = timed(Forecaster(enable_progress_bar=False).fit, dataset)
        mae = forecaster.metrics["test"]["mae"]
        print(f"40 counters on {dataset.network.num_edges:,} links: {seconds:.1f} s, MAE {mae:.3f}")


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (fit, lightgbm, chronos, sparse)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", nargs="+", choices=tasks)
    parser.add_argument("--against", help="a checkout whose fit is timed too")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads")
    for name in arguments.tasks:
        tasks[name](arguments)
