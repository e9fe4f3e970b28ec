"""What dirty feeds do to a trained forecaster, and how well its intervals hold."""

import numpy as np
import pandas as pd

from torch_stden.evaluation.batching import spread_out

SAMPLE_ROWS = 3_000_000


def edited(dataset, where, value=None, factor=None):
    flow = dataset.flow.copy()
    flow[where] = value if factor is None else flow[where] * factor
    return dataset.replace(flow=flow)


def stride(dataset):
    """An odd one, which visits every time of day."""
    rows = len(dataset.windows("test")) * len(dataset.ids) * dataset.horizon
    return next(n for n in range(rows // SAMPLE_ROWS + 1, 10**6) if n % 2 and n % 3)


def covered(table):
    table = table.dropna(subset="actual")
    return table, table.actual.between(table.q05, table.q95)


def intervals(forecaster, dataset):
    """Coverage of the 90% interval by hour of the day, by series, of totals and after a rise."""
    every, day = stride(dataset), pd.Timedelta(days=1) // dataset.step
    table, inside = covered(forecaster.backtest(every=every))
    by_hour = inside.groupby(table.time.dt.hour).mean()
    by_series = inside.groupby(table.iloc[:, 3], observed=True).mean()
    total = "1D" if dataset.horizon >= day else "1h"
    first = dataset.windows("test").start + dataset.history
    risen = forecaster.backtest(edited(dataset, slice(first, None), factor=1.5), every=every)
    age = risen.issued_at - dataset.time[first]
    return {
        "worst_hour": by_hour.min(),
        "best_hour": by_hour.max(),
        "series_over_80": (by_series >= 0.8).mean(),
        "totals": covered(forecaster.backtest(total=total))[1].mean(),
        "mean_bias": table["mean"].sum() / table.actual.sum() - 1,
        "risen": covered(risen[age.between(pd.Timedelta(days=3), pd.Timedelta(days=4))])[1].mean(),
    }


def faults(forecaster, dataset):
    """Whether a wild reading acts as a missing one, and how far a day of zeros moves a total.

    Each of six forecasts is repeated with zeros on one of the days from two to eight days before.
    A series counts if it averages 10 or more, in the data and over that forecast.
    """
    day, same, moves = pd.Timedelta(days=1) // dataset.step, [], []
    large = np.nanmean(dataset.flow[..., 0], 0) >= 10
    for window in spread_out(dataset.windows("test"), 6):
        last = window + dataset.history - 1

        def forecast(feed, last=last):
            table = forecaster.predict(feed, dataset.time[last])
            return table.forecast.to_numpy().reshape(len(dataset.ids), -1)

        clean, midnight = (
            forecast(dataset).sum(1),
            last + 1 - dataset.time[last + 1].hour * day // 24,
        )
        midnight -= dataset.time[last + 1].minute * day // 1440
        for back in range(2, 9):
            dark = forecast(
                edited(dataset, slice(midnight - back * day, midnight - (back - 1) * day), 0)
            )
            counts = large & (clean >= 10 * dataset.horizon)
            moves.append(abs(dark.sum(1)[counts] / clean[counts] - 1))
        where = ([last, last - 5, last - day + 2], [0, 17, 33])
        same.append(np.array_equal(*(forecast(edited(dataset, where, v)) for v in (65535, np.nan))))
    moves = np.concatenate(moves)
    return {
        "wild_as_missing": np.mean(same),
        "zeros_within_5": (moves <= 0.05).mean(),
        "zeros_median": np.median(moves),
        "zeros_worst": moves.max(),
    }


def thin_feeds(forecaster, dataset):
    """The change in MAE with 30% of the readings gone."""
    every, fitted = stride(dataset), forecaster.dataset
    lost = np.random.default_rng(0).random(dataset.flow.shape) < 0.3
    thinned = edited(fitted, lost, np.nan)

    def error(transform):
        return forecaster.evaluate(every=every, transform=transform)["test"]["mae"]

    return {"missing_30": error(lambda batch: thinned.batch(batch.window)) / error(None) - 1}
