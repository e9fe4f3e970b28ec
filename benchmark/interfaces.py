"""Times the Forecaster and each `stden` command, and an epoch's share outside the model.

    python benchmark/interfaces.py                  # a small city and a Taiwan-sized one
    python benchmark/interfaces.py --sizes 140 --days 2 --steps 10 --no-commands   # 73,000 edges

The data is simulated. Commands start cold, in a new process, and read an npz file.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from lightning.pytorch import Callback
from torch.optim.optimizer import register_optimizer_step_post_hook

from torch_stden import Forecaster
from torch_stden.datasets import simulate_city
from torch_stden.evaluation.predictor import Predictor
from torch_stden.loader import WindowLoader
from torch_stden.training import Recipe
from torch_stden.visualization import write_report


class EpochShares(Callback):
    """Splits the last epoch's wall time. "model" is loss, backward, update and validation."""

    def on_train_epoch_start(self, trainer, module):
        self.spent, self.patches = Counter(), ExitStack()
        for owner, name in (Recipe, "loss"), (torch.Tensor, "backward"), (Predictor, "outlook"):
            self.watch(owner, name, "model")
        self.watch(WindowLoader, "cut", "loader")
        self.patches.enter_context(register_optimizer_step_post_hook(self.after_update))

    def watch(self, owner, name, label):
        original = getattr(owner, name)

        def timed(*args, **kwargs):
            start = time.perf_counter()
            result = original(*args, **kwargs)
            self.spent[label] += time.perf_counter() - start
            return result

        self.patches.enter_context(patch.object(owner, name, timed))

    def on_before_optimizer_step(self, *args):
        self.update_started = time.perf_counter()

    def after_update(self, *args):
        self.spent["model"] += time.perf_counter() - self.update_started

    def on_train_epoch_end(self, trainer, module):
        self.patches.close()
        self.steps = trainer.num_training_batches


def show(label, job, *args, **kwargs):
    start = time.perf_counter()
    result = job(*args, **kwargs)
    print(f"  {label:<44}{time.perf_counter() - start:8.2f} s", flush=True)
    return result


def time_forecaster(city, folder, steps):
    shares = EpochShares()
    options = {"accelerator": "cpu", "enable_progress_bar": False, "limit_train_batches": steps}
    forecaster = Forecaster(epochs=2, callbacks=shares, **options)
    show("fit, 2 epochs and calibration", forecaster.fit, city)
    epoch = forecaster.history.seconds.iloc[-1]
    print(
        f"    an epoch of {shares.steps} steps of {forecaster.training['batch_size']} windows: "
        f"{epoch:.2f} s, {1 - shares.spent['model'] / epoch:.1%} outside the model "
        f"(loader {shares.spent['loader'] / epoch:.1%})"
    )
    show(f"evaluate, {len(city.windows('test')):,} windows", lambda: forecaster.metrics)
    show("predict", forecaster.predict, city)
    show("potentials", forecaster.potentials, city)
    last = min(len(city.windows("test")), 10**7 // (len(city.ids) * city.horizon))
    show(f"backtest, {last:,} windows", forecaster.backtest, city, last=last)
    show("check", forecaster.check, city)
    show("report", write_report, forecaster, folder / "report.html", city)
    show("save", forecaster.save, folder / "run")
    show("load", Forecaster.load, folder / "run")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"  peak memory so far, data included: {peak:.2f} GB")


def stden(line, folder):
    command = [sys.executable, "-m", "torch_stden", *line.split()]
    show(line, subprocess.run, command, cwd=folder, check=True, capture_output=True)


def time_commands(city, folder):
    ids = {"node_id": city.network.node_id, "edge_index": city.network.edge_index}
    ids["pos"] = city.network.pos / 100 + torch.tensor([10.2, 56.1])  # degrees, for GeoJSON
    flow = np.full((len(city.flow), city.network.num_edges), np.nan, np.float32)
    flow[:, city.observed] = city.flow[..., 0]
    np.savez(folder / "flow.npz", flow=flow, time=city.time.to_numpy(), **ids)
    flow[:, ::5] = np.nan
    np.savez(folder / "sparse.npz", flow=flow, time=city.time.to_numpy(), **ids)
    stden("inspect flow.npz", folder)
    stden("fit flow.npz --out cli --epochs 1", folder)
    stden("predict cli flow.npz --out forecast.csv", folder)
    stden("predict cli flow.npz --out forecast.geojson", folder)
    stden("check cli flow.npz --out faults.csv", folder)
    stden("evaluate cli", folder)
    stden("evaluate cli --out backtest.csv", folder)
    stden("plot cli", folder)
    stden("report cli flow.npz", folder)
    stden("estimate sparse.npz --out flows.parquet", folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", type=int, nargs="+", default=[4, 11], help="junctions a side")
    parser.add_argument("--days", type=int, default=31)
    parser.add_argument("--steps", type=int, help="the most training steps in an epoch")
    parser.add_argument("--commands", action=argparse.BooleanOptionalAction, default=True)
    args = parser.parse_args()
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads")
    for size in args.sizes:
        city = simulate_city(size, args.days)
        print(city)
        with tempfile.TemporaryDirectory() as folder:
            time_forecaster(city, Path(folder), args.steps)
            if args.commands:
                time_commands(city, Path(folder))
    if args.commands:
        print("Without data")
        with tempfile.TemporaryDirectory() as folder:
            stden("--help", folder)
            stden("demo", folder)


if __name__ == "__main__":
    main()
