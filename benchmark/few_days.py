"""The default model's test MAE over its best baseline's, with two to seven days of data.

    STDEN_DATA=folder python benchmark/few_days.py [--names taiwan ...] [--week 0]

The stretches of three and six days end on a weekend that training has not seen.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from real_data import DAY_AHEAD, NAMES, load, stretch_of

from torch_stden import Forecaster

FIRST_WEEKDAYS = {2: 1, 3: 3, 6: 0, 7: 2}  # by the number of days; Monday is 0


def ratio(dataset, days, week):
    starts = (dataset.time.day_of_week == FIRST_WEEKDAYS[days]) & (
        dataset.time == dataset.time.normalize()
    )
    start, day = np.flatnonzero(starts)[week], pd.Timedelta(days=1) // dataset.step
    short = stretch_of(dataset, start, start + days * day, split=None, horizon=min(12, day // 4))
    metrics = Forecaster(enable_progress_bar=False).fit(short).metrics
    return metrics[metrics["part"]]["mae"] / min(s["mae"] for s in metrics["baselines"].values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--names", nargs="+", default=NAMES + DAY_AHEAD)
    parser.add_argument("--days", nargs="+", type=int, default=list(FIRST_WEEKDAYS))
    parser.add_argument("--week", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in args.names:
        dataset = load(name)
        print(
            name,
            *(f"{days} days {ratio(dataset, days, args.week):.3f}" for days in args.days),
            sep="; ",
            flush=True,
        )
