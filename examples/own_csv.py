"""From a CSV file of counts to a saved run and a table of forecasts.

    python examples/own_csv.py counts.csv [links.csv]

Without arguments, it first writes simulated counts to show the layout. All output goes to a
temporary folder; change `folder` to keep it.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from torch_stden import Forecaster
from torch_stden.datasets import simulate_city
from torch_stden.io import read_flows, write_table


def write_simulated_counts(path):
    city = simulate_city(size=3, days=10)
    steps = len(city.time)
    rows = {
        "time": city.time.repeat(len(city.ids)),
        "from": np.tile(city.network.source_id, steps),
        "to": np.tile(city.network.target_id, steps),
        "count": city.flow.ravel(),
    }
    pd.DataFrame(rows).dropna().to_csv(path, index=False)
    print("Simulated counts:", *path.read_text().splitlines()[:3], sep="\n")
    return path


with tempfile.TemporaryDirectory() as folder:
    files = sys.argv[1:] or [write_simulated_counts(Path(folder, "counts.csv"))]
    dataset = read_flows(*files)

    forecaster = Forecaster() if sys.argv[1:] else Forecaster(epochs=2)
    metrics = forecaster.fit(dataset).metrics
    for name, scores in {"STDEN": metrics["test"], **metrics["baselines"]}.items():
        print(f"{name:<22}MAE {scores['mae']:.2f}")
    forecaster.save(Path(folder, "run"))

    # Later, in the job that forecasts: the run knows the graph and how to read the files.
    forecaster = Forecaster.load(Path(folder, "run"))
    forecast = forecaster.predict(forecaster.read(files[0]))
    write_table(forecast, Path(folder, "forecast.csv"))
    print(forecast.head(3).to_string(index=False))
