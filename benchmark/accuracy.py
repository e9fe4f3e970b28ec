"""Fits the default model and its ablations on the real data sets, and prints the error tables.

STDEN_DATA=folder python benchmark/accuracy.py RESULTS [--variants default ...] [--seeds 0 1 2]

Each fit leaves a JSON file in the folder RESULTS and is not repeated. The results of stid.py,
saved there as stid-NAME-SEED.json, join the tables.
"""

import argparse
import itertools
import json
import multiprocessing
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from real_data import NAMES, load

from torch_stden import Forecaster
from torch_stden.data import Profile
from torch_stden.evaluation.baselines import baselines
from torch_stden.nn import STDEN

LARGER = {"latent_dim": 32, "gen_dim": 64, "step_size": 0.25}
VARIANTS = {  # the model's options, and the training options
    "default": ({}, {}),
    "no-ode": ({}, {}),
    "no-potentials": ({}, {}),
    "no-context": ({"context_dim": 0}, {}),
    "no-profile": ({"context_dim": 0}, {}),
    **{name: ({"filter_type": name}, {}) for name in ("IncP", "unkP", "continuity")},
    "larger": (LARGER, {"epochs": 20, "weight_decay": 0.15}),
    "published": ({"preset": "published"}, {"epochs": 1}),
}


class Constant(torch.nn.Module):
    def forward(self, x, edge_index, edge_weight=None):
        return torch.zeros_like(x)


def build(variant, dataset):
    options = {**dataset.model_sizes, **VARIANTS[variant][0]}
    if variant in ("no-ode", "no-potentials"):
        options["ode_func"] = Constant()
    model = STDEN(**options)
    if variant == "no-potentials":
        model.encoder.register_forward_hook(lambda _, __, out: out._replace(mean=0 * out.mean))
    if variant in ("no-context", "no-profile"):
        model.encoder.register_forward_pre_hook(
            lambda _, inputs: inputs[0].__delitem__("edge_trend")
        )
    if variant == "no-profile":
        flat = torch.zeros_like(dataset.profile.smooth) + dataset.scaler.mean
        dataset = dataset.replace(profile=Profile(dataset.profile.median, flat))
    return model, dataset


def dark_edges(forecaster, dataset, rng):
    """The MAE on a tenth of the edges that have no inputs of their own, and the profile's."""
    dark = rng.permutation(len(dataset.ids))[: len(dataset.ids) // 10]

    def darken(batch):
        for key in ("edge_flow", "edge_trend", "edge_context"):
            batch[key][:, dark] = torch.nan
        return batch

    errors = []
    for batch, forecast in forecaster.predictor.run(dataset, dataset.windows("test"), None, darken):
        usual = baselines(dataset, batch.window.numpy())["seasonal_profile"]
        errors.append((torch.stack([forecast.mean, usual]) - batch.edge_target)[:, :, dark].abs())
    return torch.cat(errors, 1).flatten(1).nanmean(1).tolist()


def stress(forecaster, dataset, seed):
    """Test MAE with inputs removed, and with half the solver's step."""
    rng = np.random.default_rng(seed)
    result = dict(zip(("dark", "dark_profile"), dark_edges(forecaster, dataset, rng), strict=True))
    thinned = dataset.replace(
        flow=np.where(rng.random(dataset.flow.shape) < 0.3, np.nan, dataset.flow),
        profile=dataset.profile,
    )

    def thin(batch):  # a reading is gone from every input that uses it, and stays a target
        return thinned.batch(batch.window.numpy())

    def shorten(batch):
        del batch.edge_context
        batch.edge_trend = (batch.edge_flow - batch.edge_profile[:, :, :12]).nanmean(2, True)
        return batch

    for name, transform in (("missing", thin), ("short", shorten)):
        result[name] = forecaster.evaluate(transform=transform)["test"]["mae"]
    forecaster.model.ode.step_size /= 2
    return {**result, "half_step": forecaster.evaluate()["test"]["mae"]}


def fit(job, folder, device, threads):
    variant, seed, name = job
    torch.set_num_threads(threads)
    torch.manual_seed(seed)
    started = time.perf_counter()
    model, dataset = build(variant, load(name))
    options = {"accelerator": device, "enable_progress_bar": False, **VARIANTS[variant][1]}
    forecaster = Forecaster(model, seed=seed, **options).fit(dataset)
    metrics, history = forecaster.metrics, forecaster.history
    result = {"variant": variant, "name": name, "seed": seed, "device": device, "threads": threads}
    result |= {key: value for key, value in metrics["test"].items() if key != "horizon"}
    result |= {key: scores["mae"] for key, scores in metrics["baselines"].items()}
    result |= {"val_mae": history.val_mae.min(), "seconds": time.perf_counter() - started}
    if variant == "default":
        result |= stress(forecaster, dataset, seed)
    print(result, flush=True)
    path = folder / f"{variant}-{name}-{seed}.json"
    path.write_text(json.dumps({**result, "history": history.to_dict("records")}))


def summarise(folder):
    rows = [json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))]
    for row in rows:
        if "best" in row:
            row.update(variant="stid", mae=row["test_mae"], val_mae=row["best"]["val_mae"])
    table = pd.DataFrame(rows)
    errors = table.groupby(["variant", "name"]).agg(
        test=("mae", "mean"), spread=("mae", "std"), val=("val_mae", "mean"), seeds=("seed", "size")
    )
    print(errors.round(4).to_string(), end="\n\n")
    default = table[table.variant == "default"].dropna(axis=1)
    print(default.groupby("name").mean(numeric_only=True).T.round(4).to_string(), end="\n\n")
    for name, runs in table[table.variant == "stid"].groupby("name"):
        reached = [
            next((row["epoch"] for row in history if row["val_mae"] <= runs.val_mae.mean()), None)
            for history in default[default.name == name].history
        ]
        best = [row["epoch"] for row in runs.best]
        print(f"{name}: STID is at its best after {best} epochs; we are as good after {reached}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("results", type=Path)
    parser.add_argument("--variants", nargs="*", default=list(VARIANTS), choices=VARIANTS)
    parser.add_argument("--names", nargs="+", default=NAMES, choices=NAMES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int, default=1, help="fits to run at once")
    args = parser.parse_args()
    args.results.mkdir(parents=True, exist_ok=True)
    jobs = [
        (variant, seed, name)
        for variant, seed, name in itertools.product(args.variants, args.seeds, args.names)
        if not (args.results / f"{variant}-{name}-{seed}.json").exists()
    ]
    threads = max(torch.get_num_threads() // args.jobs, 1)
    run = partial(fit, folder=args.results, device=args.device, threads=threads)
    with multiprocessing.get_context("spawn").Pool(args.jobs) as pool:
        list(pool.imap_unordered(run, jobs))
    summarise(args.results)
