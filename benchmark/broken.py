"""What a counter that has just broken does to its own forecast, and to those of the others.

STDEN_DATA=folder python benchmark/broken.py RESULTS [--names taiwan ...]

RESULTS holds the runs of accuracy.py. Each fault hits one series in twenty, before nine test
forecasts, which are scored against the readings without the fault.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from real_data import load

from torch_stden import Forecaster
from torch_stden.evaluation.batching import spread_out


def faults(hour, high, rng):
    """Each fault's length and its distance from now, in steps, and what it makes of the flow."""
    return {
        "None": (1, 0, lambda flow: flow),
        "Silent for six hours": (6 * hour, 0, lambda flow: np.nan),
        "Stuck for six hours": (6 * hour, 0, lambda flow: flow[0]),
        "Stuck for three days": (72 * hour, 0, lambda flow: flow[0]),
        "Random numbers of 30,000 to 65,535 for six hours": (
            6 * hour,
            0,
            lambda flow: rng.integers(30_000, 65_536, flow.shape),
        ),
        "A newest reading of three times the 95th percentile": (1, 0, lambda flow: 3 * high),
        "Two such readings": (2, 0, lambda flow: 3 * high),
        "A running total for two days": (48 * hour, 0, lambda flow: np.nancumsum(flow, 0)),
        "Half of a day's readings zero": (
            24 * hour,
            0,
            lambda flow: flow * (rng.random(flow.shape) < 0.5),
        ),
        "A day of zeros, until three hours ago": (24 * hour, 3 * hour, lambda flow: 0),
        "Ten days of zeros, until six hours ago": (240 * hour, 6 * hour, lambda flow: 0),
        "Ten days at a third of the flow, until six hours ago": (
            240 * hour,
            6 * hour,
            lambda flow: flow / 3,
        ),
        "Four days at three times the flow, until a day ago": (
            96 * hour,
            24 * hour,
            lambda flow: flow * 3,
        ),
        "Six hours of zeros, until now": (6 * hour, 0, lambda flow: 0),
    }


def scores(forecaster, dataset):
    rng, count = np.random.default_rng(0), len(dataset.ids)
    hour, rows = pd.Timedelta(hours=1) // dataset.step, []
    high = np.nanquantile(dataset.flow, 0.95, 0)
    for last in spread_out(dataset.windows("test"), 9) + dataset.history - 1:
        hit = rng.permutation(count) < max(count // 20, 6)
        actual = dataset.flow[last + 1 : last + 1 + dataset.horizon, :, 0].T.flatten()
        for name, (length, ago, edit) in faults(hour, high[hit], rng).items():
            flow, steps = dataset.flow.copy(), slice(last + 1 - ago - length, last + 1 - ago)
            flow[steps, hit] = edit(flow[steps, hit])
            table = forecaster.predict(dataset.replace(flow=flow), dataset.time[last])
            rows.append(table.assign(fault=name, hit=hit.repeat(dataset.horizon), actual=actual))
    table = pd.concat(rows).dropna(subset="actual")
    table["error"] = (table.forecast - table.actual).abs()
    table["covered"] = table.actual.between(table.q05, table.q95)
    own, others = (
        table[table.hit == hit].groupby("fault", sort=False)[["error", "covered"]].mean()
        for hit in (True, False)
    )
    ratios = {"own": own.error / own.error["None"], "others": others.error / others.error["None"]}
    return pd.DataFrame(ratios | {"covered": own.covered})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("results", type=Path)
    parser.add_argument("--names", nargs="+", default=["taiwan", "taiwan-day", "aarhus-day"])
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    tables = {
        name: scores(Forecaster.load(args.results / f"default-{name}-0"), load(name))
        for name in args.names
    }
    print(pd.concat(tables, axis=1).round(2).to_string())
