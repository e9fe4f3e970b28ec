"""Fits the default model and its variants on the real data sets, and prints the error tables.

STDEN_DATA=folder python benchmark/accuracy.py RESULTS [--variants default ...] [--seeds 0 1 2]

Each fit leaves a JSON file in the folder RESULTS and is not repeated; a default fit leaves its run
too. `--tune` hides the test part, and splits the rest anew.
"""

import argparse
import itertools
import json
import multiprocessing
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import stress
import torch
from real_data import ALL, load, without_test_part

from torch_stden import Forecaster
from torch_stden.nn import STDEN

VARIANTS = (
    "default",
    "no-ode",
    "no-potentials",
    "longer",
    "wild",
    "rescaled",
    "sparse",
    "published",
)


class Constant(torch.nn.Module):
    def forward(self, x, edge_index, edge_weight=None):
        return torch.zeros_like(x)


def sizes(dataset):
    return np.random.default_rng(0).permutation(np.geomspace(0.01, 1000, len(dataset.ids)))


def build(variant, dataset):
    """The model, the training options and the data."""
    if variant in ("no-ode", "no-potentials"):
        model = STDEN(**dataset.model_sizes, ode_func=Constant())
        if variant == "no-potentials":
            model.encoder.register_forward_hook(lambda _, __, out: out._replace(mean=0 * out.mean))
        return model, {}, dataset
    if variant == "longer":
        return "default", {"epoch_steps": 800}, dataset
    if variant == "published":
        return "published", {"epochs": 1}, dataset
    if variant == "wild":
        dataset = stress.edited(dataset, (dataset.train_steps // 2, 5), 999999)
    if variant == "rescaled":
        dataset = dataset.replace(flow=dataset.flow * sizes(dataset)[:, None])
    if variant == "sparse":  # each vehicle is kept with a chance that leaves 80% zeros
        chance = (0.25 / np.nanmean(dataset.flow, 0)).clip(0, 1)
        kept = np.random.default_rng(0).binomial(np.nan_to_num(dataset.flow).astype(int), chance)
        dataset = dataset.replace(flow=kept + 0 * dataset.flow)
    return "default", {}, dataset


def fit(job, args, threads):
    variant, seed, name = job
    warnings.simplefilter("ignore")
    torch.set_num_threads(threads)
    torch.manual_seed(seed)
    model, options, dataset = build(
        variant, without_test_part(load(name)) if args.tune else load(name)
    )
    started = time.perf_counter()
    forecaster = Forecaster(
        model, seed=seed, accelerator=args.device, enable_progress_bar=False, **options
    )
    stem = args.results / f"{variant}-{name}-{seed}"
    forecaster.fit(dataset, stem if variant == "default" else None, overwrite=True)
    metrics, history = forecaster.metrics, forecaster.history
    result = {
        "variant": variant,
        "name": name,
        "seed": seed,
        "seconds": time.perf_counter() - started,
    }
    result |= {key: metrics["test"][key] for key in ("mae", "bias", "coverage_90")}
    result |= {key: scores["mae"] for key, scores in metrics["baselines"].items()}
    result |= {"val_mae": history.val_mae.min(), "best_epoch": int(history.val_mae.argmin()) + 1}
    if variant in ("default", "sparse") and not name.endswith("week"):
        result |= stress.intervals(forecaster, dataset)
    if variant == "default" and seed == 0 and not name.endswith("week"):
        result |= stress.faults(forecaster, dataset) | stress.thin_feeds(forecaster, dataset)
    print(
        {
            k: round(float(v), 4) if isinstance(v, float | np.floating) else v
            for k, v in result.items()
        },
        flush=True,
    )
    errors = np.array(metrics["edges"]["mae"], float) / (
        sizes(dataset) if variant == "rescaled" else 1
    )
    result |= {"by_series": errors.tolist(), "by_step": metrics["test"]["horizon"]["mae"]}
    stem.with_suffix(".json").write_text(json.dumps(result, default=float))


def summarise(folder):
    table = pd.DataFrame(json.loads(path.read_text()) for path in sorted(folder.glob("*.json")))
    errors = table.groupby(["variant", "name"]).mae.agg(["mean", "std", "size"])
    print(errors.round(4).to_string(), end="\n\n")
    default = table[table.variant == "default"]
    print(default.groupby("name").mean(numeric_only=True).T.round(4).to_string(), end="\n\n")
    pairs = table[table.variant == "rescaled"].merge(default, on=["name", "seed"])
    for name, mixed, plain in zip(pairs.name, pairs.by_series_x, pairs.by_series_y, strict=True):
        ratio = pd.Series(mixed) / pd.Series(plain).replace(0, np.nan)
        print(f"{name}, rescaled: a series' MAE grows by {ratio.max() - 1:.1%} at most")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("results", type=Path)
    parser.add_argument("--variants", nargs="*", default=["default"], choices=VARIANTS)
    parser.add_argument("--names", nargs="+", default=ALL, choices=ALL)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int, default=1, help="fits to run at once")
    args = parser.parse_args()
    args.results.mkdir(parents=True, exist_ok=True)
    jobs = [
        (variant, seed, name)
        for variant, seed, name in itertools.product(args.variants, args.seeds, args.names)
        if not (args.results / f"{variant}-{name}-{seed}.json").exists()
    ]
    run = partial(fit, args=args, threads=max(torch.get_num_threads() // args.jobs, 1))
    with multiprocessing.get_context("spawn").Pool(args.jobs) as pool:
        list(pool.imap_unordered(run, jobs))
    summarise(args.results)
