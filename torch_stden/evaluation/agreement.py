"""The measures by which traffic engineers judge volumes against counts: GEH, %RMSE and bias."""

from typing import Any

import numpy as np
import pandas as pd

HOUR = pd.Timedelta(hours=1)
GOOD_GEH = 5


def geh(forecast: Any, observed: Any) -> Any:
    """``sqrt(2 (f - o)^2 / (f + o))`` for volumes per hour; 0 where both are 0."""
    return np.abs(forecast - observed) * np.sqrt(2 / np.maximum(forecast + observed, 1e-30))


def steps_per_hour(step: pd.Timedelta) -> int:
    return max(round(HOUR / step), 1)


def hourly_volumes(backtest: pd.DataFrame, key: str, step: pd.Timedelta) -> pd.DataFrame:
    """``key``, ``forecast`` and ``actual`` per hour, for the hours that lack no reading.

    An hour is cut from one forecast. Forecasts shorter than that must follow one another without
    overlap, and are joined. A step of several hours gives its mean hour. ``mean`` is summed where
    the table has it, since medians do not add up.
    """
    size = steps_per_hour(step)
    if backtest["step"].max() >= size:
        hour = [backtest["issued_at"], (backtest["step"] - 1) // size]
    else:
        hour = [(backtest["time"] - backtest["time"].min()) // (size * step)]
    flows = {"forecast": backtest.get("mean", backtest["forecast"]), "actual": backtest["actual"]}
    sums = pd.DataFrame(flows).groupby([backtest[key], *hour], observed=True).sum(min_count=size)
    return (sums.dropna() * (HOUR / (size * step))).reset_index(key).reset_index(drop=True)


def agreement(table: pd.DataFrame, groups: Any, with_geh: bool = False) -> pd.DataFrame:
    """For each group of rows: the mean ``actual``, ``mae``, and as shares of that mean, ``rmse``
    and ``bias``. ``with_geh`` adds the mean ``geh`` and the share below 5, ``good``.
    """
    actual = table["actual"].astype(float)
    error = table["forecast"] - actual
    terms = {"actual": actual.abs(), "mae": error.abs(), "rmse": error**2, "bias": error}
    if with_geh:
        terms["geh"] = geh(table["forecast"].clip(lower=0), actual.clip(lower=0))
        terms["good"] = terms["geh"] < GOOD_GEH
    means = pd.DataFrame(terms).groupby(groups, observed=True).mean()
    level = means["actual"].where(means["actual"] > 0)
    return means.assign(rmse=np.sqrt(means["rmse"]) / level, bias=means["bias"] / level)
