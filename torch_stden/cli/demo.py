from itertools import count
from pathlib import Path

from ..datasets import simulate_city
from ..forecasting import Forecaster
from . import plot
from .scores import print_metrics


def main(overwrite: bool, out: Path | None = None, epochs: int = 5, seed: int = 0) -> None:
    if out is None:  # a new folder each time, so that the demo can be run again
        names = (Path("stden-demo" + (f"-{n}" if n > 1 else "")) for n in count(1))
        out = next(name for name in names if overwrite or not name.exists())
    city = simulate_city(seed=seed)
    print(
        f"Training on a simulated (synthetic) city: {city.network.num_edges} one-way links, "
        f"{len(city.flow):,} five-minute counts each",
        flush=True,
    )
    forecaster = Forecaster(epochs=epochs, seed=seed).fit(city, out, overwrite=overwrite)
    print_metrics(forecaster.metrics)
    print(f"\nSaved the run in {out}")
    plot.main(out)
