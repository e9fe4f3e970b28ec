from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from ..data import FlowDataset
from ..datasets import simulate_city
from ..forecasting import Forecaster
from . import plot, report
from .scores import print_metrics

DAYS, UNCOUNTED_SHARE = 42, 1 / 6
EPOCH_STEPS = 10  # far fewer than a default fit takes, so that the demo is quick


def main(
    overwrite: bool, out: Path | None = None, epochs: int | None = None, seed: int = 0
) -> None:
    if out is None:  # a new folder each time, so that the demo can be run again
        names = (Path("stden-demo" + (f"-{n}" if n > 1 else "")) for n in count(1))
        out = next(name for name in names if overwrite or not name.exists())
    city = simulate_city(days=DAYS, seed=seed)
    counted = _counted_links(city, seed)
    print(
        f"Training on a simulated (synthetic) city: {len(counted)} one-way links, "
        f"{counted.sum()} of them with {len(city.flow):,} five-minute counts each",
        flush=True,
    )
    counts = city.replace(flow=city.flow[:, counted], observed=np.flatnonzero(counted))
    forecaster = Forecaster(seed=seed, all_edges=True, epochs=epochs, epoch_steps=EPOCH_STEPS)
    forecaster.fit(counts, out, overwrite=overwrite)
    print_metrics(forecaster.metrics)
    _print_uncounted_score(forecaster, city, counted)
    print(f"\nSaved the run in {out}")
    plot.main(out)
    report.main(out)


def _counted_links(city: FlowDataset, seed: int) -> np.ndarray:
    """Leaves some streets without a counter in either direction."""
    streets, street = city.network.edge_index.sort(0).values.unique(dim=1, return_inverse=True)
    rank = np.random.default_rng(seed).permutation(streets.size(1))
    return rank[street.numpy()] >= UNCOUNTED_SHARE * len(rank)


def _print_uncounted_score(forecaster: Forecaster, city: FlowDataset, counted: np.ndarray) -> None:
    ids = pd.Index(city.ids)
    table = forecaster.backtest(every=city.horizon, ids=list(ids[~counted]))
    steps = pd.Index(city.time).get_indexer(table["time"])
    table["actual"] = city.flow[steps, ids.get_indexer(table["edge"]), 0]
    table = table.dropna()
    wape = (table["forecast"] - table["actual"]).abs().sum() / table["actual"].sum()
    covered = table["actual"].between(table["q05"], table["q95"]).mean()
    print(
        f"\nOn the {(~counted).sum()} links without a counter, against the simulation's own flows: "
        f"WAPE {wape:.1%}; the 90% interval covers {covered:.1%}."
    )
