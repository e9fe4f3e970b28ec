import numpy as np
import pandas as pd
import pytest
import torch

from torch_stden.evaluation.baselines import LAST_VALUE_REACH, baselines
from torch_stden.io import read_flows
from torch_stden.training import ForecastErrors
from torch_stden.utils import InputError


def test_scores_equal_their_definitions_whatever_the_batches():
    target, forecast = torch.randn(2, 9, 4, 3, 2).mul(3).round().double()
    target[torch.rand(target.shape) < 0.2] = torch.nan
    lower, upper = forecast - 4, forecast + 2
    errors = ForecastErrors(4, 3, 2, intervals=True)
    for rows in (slice(0, 1), slice(1, 1), slice(1, 9)):
        errors.update(forecast[rows], target[rows], lower[rows], upper[rows])

    def pinball(bound, level):
        return torch.maximum(level * (target - bound), (level - 1) * (target - bound))

    error = (forecast - target).abs()
    inside = ((lower <= target) & (target <= upper)) + 0 * target
    for level, axes in {"overall": (0, 1, 2), "horizon": (0, 1), "edge": (0, 2)}.items():
        expected = {
            "mae": error.nanmean(axes),
            "rmse": error.square().nanmean(axes).sqrt(),
            "mape": (error / target.abs()).masked_fill(target == 0, torch.nan).nanmean(axes),
            "wape": error.nansum(axes) / target.abs().nansum(axes),
            "bias": (forecast - target).nansum(axes) / target.abs().nansum(axes),
            "coverage_90": inside.nanmean(axes),
            "pinball": (pinball(lower, 0.05) + pinball(upper, 0.95)).nanmean(axes) / 2,
        }
        torch.testing.assert_close(errors.compute()[level], expected)


def test_baselines_read_only_the_past(hourly):
    data = hourly(horizon=30)
    flow = data.flow[..., 0]
    flow[50:400, 0] = np.nan
    windows = np.arange(30, 420, 7)
    found = baselines(data, windows)
    for row, last in enumerate(windows + data.history - 1):
        usual = data.seasonal(last + np.arange(1, 31))[..., 0].numpy()
        latest = pd.DataFrame(flow[: last + 1][-LAST_VALUE_REACH:]).ffill().to_numpy()[-1]
        before = flow[[last + h - (24 if h <= 24 else 48) for h in range(1, 31)]]
        weeks = pd.DataFrame(flow).reindex(
            (last + np.arange(1, 31) - 168 * np.arange(1, 5)[:, None]).ravel()
        )
        weekday = weeks.groupby(np.tile(np.arange(30), 4)).mean().to_numpy()
        simple = {"last_value": latest, "same_time_yesterday": before, "same_weekday_mean": weekday}
        for name, value in simple.items():
            expected = np.where(np.isnan(value), usual, value).T
            np.testing.assert_allclose(found[name][row, ..., 0], expected, 1e-6)


@pytest.mark.parametrize(("name", "expected"), [("taiwan", 17.165), ("aarhus", 1.645)])
def test_last_value_equals_the_protocols_figure(real_data, name, expected):
    data = read_flows(real_data / name / "flow.npz")
    errors = ForecastErrors(len(data.ids), 12, 1)
    for windows in np.array_split(np.asarray(data.windows("test")), 40):
        errors.update(baselines(data, windows)["last_value"], data.batch(windows).edge_target)
    assert errors.compute()["overall"]["mae"].item() == pytest.approx(expected, abs=5e-4)


def test_evaluation_agrees_with_the_backtest_at_any_batch_size(trained, data):
    table = trained.backtest(data)
    table["error"] = (table.forecast - table.actual).abs()
    for size in (1, 7, None):
        metrics = trained.evaluate(data, batch_size=size)
        assert metrics["windows"] == len(data.windows("test"))
        assert metrics["test"]["mae"] == pytest.approx(table.error.mean(), 1e-5)
    by_step = table.groupby("step").error.mean()
    assert metrics["test"]["horizon"]["mae"] == pytest.approx(by_step.tolist(), 1e-5)
    by_edge = table.groupby("edge", observed=True).error.mean()[metrics["edges"]["edge"]]
    assert metrics["edges"]["mae"] == pytest.approx(by_edge.tolist(), 1e-5)


def test_a_transform_changes_the_inputs_but_not_the_baselines_or_targets(trained, data):
    def darken(batch):
        batch.edge_flow.fill_(torch.nan)
        batch.edge_target.zero_()
        return batch

    plain, dark = trained.evaluate(data), trained.evaluate(data, transform=darken)
    assert dark["baselines"] == plain["baselines"]
    assert plain["test"]["mae"] != dark["test"]["mae"] < 2 * plain["test"]["mae"]


def test_other_flows_are_scored_only_after_the_validation_period(trained, data, hourly):
    assert trained.evaluate(hourly(days=22))["windows"] == len(data.windows("test")) + 48
    late = data.replace(flow=data.flow[-48:], time=data.time[-48:])
    assert trained.evaluate(late)["windows"] == len(late)
    early = data.replace(flow=data.flow[:100], time=data.time[:100])
    with pytest.raises(InputError, match="in the test part"):
        trained.evaluate(early)
    assert trained.evaluate(early, "all")["windows"] == len(early)


@pytest.mark.parametrize("model", ["default", "published"])
def test_intervals_hold_on_later_data_and_are_ordered(quick, hourly, model):
    data = hourly(days=40, split=(0.3, 0.35))
    data.flow[:] += np.random.default_rng(0).normal(-20, 1, data.flow.shape)
    forecaster = quick(model, {"ode_method": "euler"}).fit(data)
    table = forecaster.backtest(data, "test").dropna()
    for outside in (table.actual < table.q05 - 1e-4, table.actual > table.q95 + 1e-4):
        assert outside.groupby(table.step).mean().between(0.025, 0.075).all()
    assert (table.q05 <= table.forecast).all() and (table.forecast <= table.q95).all()
    assert table.forecast.min() < -5  # a signed flow keeps its sign
    assert ("gradient_share" in forecaster.metrics) == (model == "published")


def test_counts_get_no_negative_forecast(trained, data):
    table = trained.backtest(data, "all")
    assert table.q05.min() == 0
    assert (table.q05 <= table.forecast).all()
