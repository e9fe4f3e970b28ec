import numpy as np
import pandas as pd
import pytest

from torch_stden.evaluation.agreement import agreement, geh, hourly_volumes

QUARTER = pd.Timedelta("15min")


def backtest(horizon, issues, step=QUARTER):
    """Forecasts that follow one another, of 275 a step where 250 are counted."""
    time = pd.date_range("2024-05-01", periods=horizon * issues, freq=step)
    ahead = np.arange(len(time)) % horizon + 1
    table = {"time": time, "issued_at": time - ahead * step, "step": ahead, "edge": "007"}
    return pd.DataFrame(table).assign(forecast=275.0, actual=250.0)


def test_geh_of_worked_examples():
    # 2 * 100^2 / 2100 = 9.5238, and 2 * 50^2 / 200 = 25
    values = geh(np.array([1100, 75, 0]), np.array([1000, 125, 0]))
    assert values == pytest.approx([3.0861, 5, 0], abs=1e-4)


@pytest.mark.parametrize(("horizon", "issues"), [(4, 3), (6, 3), (12, 1), (1, 12), (3, 4)])
def test_volumes_are_whole_hours_without_a_missing_reading(horizon, issues):
    table = backtest(horizon, issues)
    table.loc[1, "actual"] = np.nan
    volumes = hourly_volumes(table, "edge", QUARTER)
    assert volumes.to_numpy().tolist() == [["007", 1100, 1000]] * 2


def test_a_long_step_gives_its_mean_hour_and_the_mean_is_what_adds_up():
    step = pd.Timedelta("2h")
    volumes = hourly_volumes(backtest(1, 1, step).assign(mean=300.0), "edge", step)
    assert volumes.to_numpy().tolist() == [["007", 150, 125]]


def test_rmse_and_bias_are_shares_of_the_mean_count():
    table = pd.DataFrame({"forecast": [1100, 75, 5], "actual": [1000, 125, 0]})
    scores = agreement(table, np.array(["a", "a", "closed"]), with_geh=True)
    expected = [562.5, 75, np.sqrt(6250) / 562.5, 25 / 562.5, (3.0861 + 5) / 2, 0.5]
    assert scores.loc["a"].tolist() == pytest.approx(expected, abs=1e-4)
    assert scores.loc["closed", ["rmse", "bias"]].isna().all()
