"""What broken counters, unequal series and little data do to a forecast of simulated counts."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch

from torch_stden import Forecaster
from torch_stden.data import FlowDataset
from torch_stden.errors import InputError

pytestmark = pytest.mark.filterwarnings(
    "ignore:(Counters at|Recent readings|The flows reach|Much of)"
)
RING = torch.stack([torch.arange(12), torch.arange(12).roll(1)])


def counts(days, step="1h", horizon=24, seed=0, start="2024-03-04", **options):
    """Twelve roads with rush hours, quiet weekends and a level that wanders."""
    rng = np.random.default_rng(seed)
    time = pd.date_range(start, pd.Timestamp(start) + pd.Timedelta(days=days), freq=step)[:-1]
    hour = np.asarray(time.hour + time.minute / 60)
    rush = np.exp(-(((hour - 8) / 1.5) ** 2)) + np.exp(-(((hour - 17) / 2) ** 2))
    wave = 0.15 + np.sin(hour * np.pi / 24) ** 2 + rush * (time.day_of_week < 5)
    knots = rng.normal(0, 0.05, (12, 4 * days + 1))
    level = np.stack(
        [np.interp(np.arange(len(time)) * 4 * days / len(time), range(len(k)), k) for k in knots], 1
    )
    flow = rng.poisson(wave[:, None] * np.geomspace(20, 600, 12) * np.exp(level))
    return FlowDataset(flow, RING, time=time, horizon=horizon, **options)


def fit(data):
    return Forecaster(
        batch_size=24, epoch_steps=12, accelerator="cpu", enable_progress_bar=False
    ).fit(data)


def edited(data, where, value):
    flow = data.flow.copy()
    flow[where] = value
    return data.replace(flow=flow)


def covered(table, lower="q05", upper="q95"):
    return table.actual.between(table[lower], table[upper])[table.actual.notna()]


@pytest.fixture(scope="module", params=[(56, "1h", 24), (24, "5min", 12)], ids=["hourly", "5min"])
def case(request):
    data = counts(*request.param)
    return data, fit(data), pd.Timedelta(days=1) // data.step


@pytest.mark.parametrize("value", [65535, -1])
def test_a_wild_reading_gives_the_forecast_of_a_missing_one(case, value):
    data, forecaster, day = case
    for back in (1, 3, day, 7 * day - 1):
        with pytest.warns(UserWarning, match=f"Wild readings .* is {value}, on '11->10'"):
            wild = forecaster.predict(edited(data, (-back, 11), value))
        assert wild.equals(forecaster.predict(edited(data, (-back, 11), np.nan)))


def test_a_wild_reading_in_training_costs_nothing_and_one_in_the_test_part_is_scored(case):
    data, forecaster, day = case
    with pytest.warns(UserWarning, match="Wild readings count as missing: 2"):
        spoilt = fit(edited(data, ([5 * day + 9, data.windows("val").stop], [3, 7]), 999999))
    clean = forecaster.metrics["test"]["mae"]
    assert spoilt.metrics["test"]["mae"] < 1.02 * clean
    assert forecaster.evaluate(edited(data, (-1, 0), 999999))["test"]["mae"] > clean + 1


def share_forecast(case, factor, began, ended=None):
    """The last forecast's total over the true one, after a change of the busiest road's flow."""
    data, forecaster, day = case
    known = len(data.flow) - data.horizon
    steps = slice(known - int(began * day), ended and known - int(ended * day))
    changed = edited(data, (steps, 11), factor * data.flow[steps, 11])
    batch = forecaster.dataset.replace(flow=changed.flow).batch([known - data.history])
    return forecaster.predictor(batch).median[0, 11].sum() / batch.edge_target[0, 11].sum()


@pytest.mark.parametrize(("factor", "error"), [(5, 0.3), (0.3, 0.15)])
def test_a_large_change_is_followed_on_every_day_after_it(case, factor, error):
    for began in np.arange(2, 9, 0.5):
        assert share_forecast(case, factor, began) == pytest.approx(1, abs=error), began


@pytest.mark.parametrize("factor", [0.3, 3])
def test_a_large_change_is_forgotten_once_it_has_ended(case, factor):
    for days, ended in product((4, 10), (0.25, 1, 3)):
        share = share_forecast(case, factor, days + ended, ended)
        assert share == pytest.approx(1, abs=0.2), (days, ended)


@pytest.mark.parametrize("fault", ["stuck", "outage", "spike", "blackout"])
def test_a_broken_counter_is_named_and_hardly_moves_its_forecast(case, fault):
    data, forecaster, day = case
    now = len(data.flow) - 3 * day + day * 5 // 8
    hours = slice(now + 1 - day // 4, now + 1)
    where, value = {
        "stuck": ((hours, 11), data.flow[hours.start, 11] + 300),
        "outage": ((slice(hours.start, now - 1), 11), 0),
        "spike": ((now, 11), 4 * data.flow[now, 11]),
        "blackout": (hours, 0),
    }[fault]
    with pytest.warns(UserWarning, match="look like a fault of the counter"):
        broken = forecaster.predict(edited(data, where, value), data.time[now])
    clean = forecaster.predict(data, data.time[now])
    road = clean.edge == "11->10"
    assert (broken.forecast - clean.forecast)[road].abs().sum() < 0.1 * clean.forecast[road].sum()


def test_the_interval_of_a_counter_at_zero_allows_for_its_return(case):
    data, forecaster, day = case
    now = len(data.flow) - 3 * day + day // 2
    table = forecaster.predict(edited(data, (slice(now - day, now + 1), 11), 0), data.time[now])
    table = table[table.edge == "11->10"]
    assert table.forecast.sum() < 0.1 * table.actual.sum()
    assert covered(table).mean() >= 0.9


def test_days_of_zeros_in_training_and_validation_cost_little():
    data = counts(56)
    days = np.r_[20 * 24 : 23 * 24, 41 * 24 : 42 * 24]
    clean, dark = (fit(flows).backtest(every=5) for flows in (data, edited(data, days, 0)))
    for measure in (lambda t: (t.forecast - t.actual).abs(), lambda t: t.q95 - t.q05):
        assert measure(dark).sum() < 1.1 * measure(clean).sum()


def test_a_validation_part_of_stuck_counters_is_refused():
    data = counts(21)
    with pytest.raises(InputError, match="only missing or faulty readings"):
        fit(edited(data, slice(data.train_steps - 24, None), 500))


@pytest.mark.parametrize("days_back", [2, 3, 7])
def test_a_day_of_zeros_hardly_moves_a_total(case, days_back):
    data, forecaster, day = case
    issued = len(data.flow) - 3 * day + (day // 3 if day > 24 else 0) - 1
    first = len(data.flow) - (3 + days_back) * day
    feeds = data, edited(data, slice(first, first + day), 0)
    clean, dark = (
        forecaster.predict(f, data.time[issued]).groupby("edge").forecast.sum() for f in feeds
    )
    assert (dark / clean - 1).abs().max() < 0.05


def test_no_series_suffers_beside_far_larger_ones(case):
    data, forecaster, _ = case
    factors = np.float32(np.geomspace(0.01, 1000, 12))[np.random.default_rng(0).permutation(12)]
    mixed = fit(data.replace(flow=data.flow * factors[:, None]))
    errors = np.array(mixed.metrics["edges"]["mae"]) / factors
    assert (errors < 1.3 * np.array(forecaster.metrics["edges"]["mae"])).all()
    assert min(mixed.metrics["edges"]["coverage_90"]) > 0.75


@pytest.mark.parametrize("factor", [0, 1.5, 5])
def test_a_lasting_change_is_followed(case, factor):
    data, forecaster, day = case
    changed = data.replace(flow=data.flow.copy())
    changed.flow[-5 * day :, 5] *= factor
    table = forecaster.backtest(changed, every=5, ids=[data.ids[5]])
    table = table[table.issued_at >= data.time[-2 * day]]
    usual = data.flow[-2 * day :, 5].mean()
    assert abs(table.forecast.mean() - table.actual.mean()) < 0.2 * max(factor, 1) * usual
    assert covered(table).mean() >= 0.85


def test_intervals_hold_three_days_after_a_rise_of_all_series(case):
    data, forecaster, day = case
    for days in (5, 7):
        risen = data.replace(flow=data.flow.copy())
        risen.flow[-days * day :] *= 1.5
        table = forecaster.backtest(risen, every=5)
        assert covered(table[table.issued_at >= data.time[(3 - days) * day - 1]]).mean() >= 0.85


@pytest.mark.parametrize(
    ("level", "lower", "upper"),
    [(0.9, "q05", "q95"), (0.5, "q25", "q75"), (0.95, "q02.5", "q97.5")],
)
def test_intervals_hold_on_later_data(case, level, lower, upper):
    table = case[1].backtest(level=level)
    inside = covered(table, lower, upper)
    assert inside.mean() == pytest.approx(level, abs=0.04)
    assert inside.groupby(table.time.dt.hour).mean().min() > level - 0.12
    assert inside.groupby(table.edge, observed=True).mean().min() > level - 0.12


def test_totals_are_sums_with_intervals_of_their_own(case):
    _, forecaster, day = case
    total = "1D" if day == 24 else "1h"
    totals, steps = forecaster.backtest(total=total), forecaster.backtest()
    assert (totals.time == totals.time.dt.floor(total)).all()
    steps = steps[steps.issued_at.isin(totals.issued_at)].groupby(
        ["issued_at", "edge"], observed=True
    )
    sums = (
        steps[["mean", "actual", "q05", "q95"]]
        .sum()
        .loc[zip(totals.issued_at, totals.edge, strict=True)]
    )
    np.testing.assert_allclose(totals[["mean", "actual"]], sums[["mean", "actual"]], 1e-5)
    assert 0.8 < covered(totals).mean() < 0.97
    assert (totals.q95 - totals.q05).sum() < 0.7 * (sums.q95 - sums.q05).sum()


def test_a_counter_that_came_after_training_is_forecast_and_named(case):
    data, _, day = case
    forecaster = fit(data.replace(flow=data.flow[:, :11], observed=range(11)))
    with pytest.warns(UserWarning, match="No history of their own: '11->10'"):
        table = forecaster.predict(edited(data, (slice(None, -4), 11), np.nan))
    new = table.edge == "11->10"
    assert (table.q95[new].to_numpy() > table[~new].groupby("step").q95.max()).all()
    table = forecaster.backtest(edited(data, (slice(None, -9 * day), 11), np.nan), ids=["11->10"])
    assert (table.forecast - table.actual).abs().sum() < 0.2 * table.actual.sum()
    assert covered(table).mean() > 0.8


def test_the_mean_adds_up_on_counts_that_are_mostly_zero():
    data = counts(28, "15min", horizon=4)
    share = 0.24 / data.flow.mean(0)
    data = data.replace(flow=np.random.default_rng(0).binomial(data.flow.astype(int), share))
    table = fit(data).backtest()
    assert (table.actual == 0).mean() > 0.78
    assert table["mean"].sum() == pytest.approx(table.actual.sum(), rel=0.05)


@pytest.mark.parametrize(
    ("days", "start"), [(2, "2024-03-05"), (3, "2024-03-07"), (7, "2024-03-04")]
)
def test_a_few_days_are_as_good_as_the_best_baseline(days, start):
    """The last two end on a weekend that training has not seen."""
    data = counts(days, "5min", 12, start=start)
    metrics = Forecaster(batch_size=24, enable_progress_bar=False).fit(data).metrics
    assert metrics["test"]["mae"] < 1.03 * min(s["mae"] for s in metrics["baselines"].values())
