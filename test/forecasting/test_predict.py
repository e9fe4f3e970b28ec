from functools import partial

import numpy as np
import pandas as pd
import pytest

from torch_stden import Forecaster
from torch_stden.data import FlowDataset, Network
from torch_stden.forecasting import tables
from torch_stden.io import read_flows
from torch_stden.utils import InputError

COLUMNS = "time issued_at step edge source target channel forecast q05 q95 mean"


def tail(data, steps, **changes):
    return data.replace(**{"flow": data.flow[-steps:], "time": data.time[-steps:], **changes})


def test_a_forecast_is_the_models_output_in_the_users_ids_and_times(trained, data, monkeypatch):
    monkeypatch.setattr(trained.predictor, "mix", None)  # as with more days of data
    table = trained.predict(data)
    assert list(table) == COLUMNS.split()
    assert (table.issued_at == data.time[-1]).all()
    assert (table.time == table.issued_at + table.step * data.step).all()
    batch = data.scaler(data.batch([len(data.flow) - data.history]))
    expected = data.scaler.inverse(trained.model(batch)).clamp(min=0).detach()
    road = table[table.edge == "=A1"]
    assert set(road.source + road.target) == {"bc"}
    np.testing.assert_allclose(road.forecast, expected[0, 1, :, 0], atol=1e-4)


def test_edges_are_matched_by_id(trained, data):
    network = Network([[0] * 5, [1] * 5], edge_id=["z", "new", "x", "=A1", "007"])
    feed = data.replace(flow=data.flow[:, [4, 0, 2, 1, 0]], network=network)
    flow = data.flow.copy()
    flow[:, 3] = np.nan
    with pytest.warns(UserWarning) as caught:
        table = trained.predict(feed)
    messages = " ".join(str(warning.message) for warning in caught)
    assert "not trained on: 'new'" in messages and "missing: 'y'" in messages
    pd.testing.assert_frame_equal(table, trained.predict(data.replace(flow=flow)))
    with pytest.raises(InputError, match="None of the flows' ids"):
        trained.predict(data.replace(network=data.network.edge_index))


def test_a_short_feed_counts_the_earlier_steps_as_missing(trained, data):
    flow = data.flow.copy()
    flow[:-2] = np.nan
    with pytest.warns(UserWarning, match="latest data is missing"):
        short, padded = trained.predict(tail(data, 2)), trained.predict(data.replace(flow=flow))
    pd.testing.assert_frame_equal(short, padded)
    with pytest.warns(UserWarning, match="reach back only 24 steps"):
        trained.predict(tail(data, 24))
    enough = tail(data, data.lookback + data.history)
    pd.testing.assert_frame_equal(trained.predict(enough), trained.predict(data))


def test_a_wrong_step_or_clock_is_refused(trained, data):
    times = {
        "step of 15min.*trained on 1h": pd.date_range("2024-01-01", periods=480, freq="15min"),
        "needs timestamps": None,
        "zone": data.time.tz_localize("UTC"),
    }
    for message, time in times.items():
        with pytest.raises(InputError, match=message):
            trained.predict(data.replace(time=time))


def test_max_age_counts_from_the_newest_reading(trained, data):
    now = pd.date_range(end=pd.Timestamp.now(), periods=9, freq="h")
    feed = tail(data, 9, time=now, flow=np.ones((9, 5)))
    assert trained.predict(feed, max_age="30min").issued_at[0] == now[-1]
    feed.flow[-1] = np.nan
    for stale in (feed, data):
        with pytest.raises(InputError, match="stale"):
            trained.predict(stale, max_age="30min")
    with pytest.raises(InputError, match="a duration"):
        trained.predict(data, max_age="30")


def test_at_gives_the_backtests_rows(trained, data):
    table = trained.predict(data, at="2024-04-05 08:59")
    assert table.actual[table.edge == "x"].tolist() == data.flow[441:444, 2, 0].tolist()
    past = tables.plain_text(trained.backtest(data))
    past = past[past.issued_at == "2024-04-05 08:00"].reset_index(drop=True)
    pd.testing.assert_frame_equal(table, past, atol=1e-3)
    for at, message in {"2031-01-01": "outside", "04/05/2024": "YYYY-MM-DD", "": "YYYY"}.items():
        with pytest.raises(InputError, match=message):
            trained.predict(data, at=at)


def test_a_backtest_can_be_thinned_and_has_a_limit(trained, monkeypatch):
    table = trained.backtest(every=24, last=2, ids=["y"])
    assert set(table.edge) == {"y"} and set(table.source) == {"d"}
    assert np.diff(table.issued_at.unique()) == [pd.Timedelta(days=1)]
    monkeypatch.setattr(tables, "MOST_ROWS", 1000)
    with pytest.raises(InputError, match="every=2"):
        trained.backtest()


def test_a_feed_in_another_zone_gives_the_same_forecast(quick, data, tmp_path):
    local = data.replace(time=data.time.tz_localize("UTC").tz_convert("Europe/Copenhagen"))
    expected = quick().fit(local, tmp_path).predict(at="2024-04-01 02:00")  # after the change
    feed = local.replace(time=local.time.tz_convert("Asia/Taipei"))
    table = Forecaster.load(tmp_path).predict(feed, at="2024-04-01T00:00Z")
    assert (table.time == expected.time).all() and table.forecast.equals(expected.forecast)


def test_without_timestamps_times_are_step_numbers(quick, data, tmp_path):
    forecaster = quick().fit(data.replace(time=None), tmp_path)
    loaded = Forecaster.load(tmp_path)
    assert len(loaded.dataset.flow) < len(data.flow)
    assert loaded.predict().time.unique().tolist() == [480, 481, 482]
    pd.testing.assert_frame_equal(loaded.predict(at=400), forecaster.predict(at="400"))
    pd.testing.assert_frame_equal(loaded.backtest(), forecaster.backtest())
    assert loaded.predict(data).issued_at[0] == data.time[-1]


def test_sensors_are_named_and_links_left_out(quick, data):
    network = Network([[0, 1], [1, 2]], ["s0", "s1", "s2"]).sensors_to_edges()
    sensors = FlowDataset(data.flow[:, :3], network, observed=range(3), horizon=2)
    table = quick().fit(sensors).predict()
    assert list(table) == COLUMNS.replace("edge source target", "sensor").split()
    assert table.sensor.tolist() == ["s0", "s0", "s1", "s1", "s2", "s2"]


def test_covariates_must_cover_the_forecast(quick, data, tmp_path):
    rain = pd.DataFrame({"rain": np.arange(20.0) % 3}, pd.date_range("2024-03-18", periods=20))
    quick().fit(data.replace(covariates=rain, holidays=["2024-04-01"]), tmp_path)
    forecaster = Forecaster.load(tmp_path)
    with pytest.raises(InputError, match=r"'rain'.*2024-04-07 02:00"):
        forecaster.predict(data)

    def forecast(**columns):
        ahead = pd.DataFrame(columns, pd.DatetimeIndex(["2024-04-07"]))
        forecaster.predict(data.replace(covariates=ahead))

    seen, scaler = [], forecaster.dataset.scaler
    forecaster.model.encoder.register_forward_pre_hook(lambda _, args: seen.extend(args))
    forecast(wind=7, rain=2)
    given = (seen[0].covariate * scaler.covariate_std + scaler.covariate_mean)[..., 0].flatten()
    np.testing.assert_allclose(given, [1] * 4 + [2] * 3, 1e-5)  # the run's table, then the new one
    with pytest.raises(InputError, match="lack the run's column 'rain'"):
        forecast(wind=7)


def test_inflow_is_the_forecast_in_less_the_forecast_out(trained, data):
    flows, field = trained.predict(data), trained.potentials(data)
    into, out = (flows.groupby([end, "step"]).forecast.sum() for end in ("target", "source"))
    np.testing.assert_allclose(field.inflow, into.to_numpy() - out.to_numpy(), atol=1e-4)
    batch = data.scaler(data.batch([len(data.flow) - data.history]))
    expected = trained.model.forecast(batch).potential[0, 2].detach()
    np.testing.assert_allclose(field[field.node == "c"].filter(like="potential"), expected, 1e-4)


@pytest.mark.parametrize(("ahead", "edges"), [(2, 1), (30, 1), (30, 5)])
def test_a_row_dated_in_the_future_moves_nothing(trained, data, ahead, edges):
    end = pd.Timestamp.now().floor("h") + pd.Timedelta(hours=ahead)
    time, flow = pd.date_range(end=end, periods=200, freq="h"), np.full((200, 5), np.nan)
    past = slice(-ahead - 3)
    flow[past], flow[-1, :edges] = 7 + np.arange(197 - ahead)[:, None] % 5, 9
    feed = data.replace(flow=flow, time=time)
    with pytest.warns(UserWarning, match="Skipping the rows after"):
        table = trained.predict(feed)
    assert table.equals(trained.predict(feed.replace(flow=flow[past], time=time[past])))
    with pytest.raises(InputError, match="stale"):
        trained.predict(feed, max_age="2h")


def test_a_lone_row_far_past_the_others_is_skipped_but_a_feed_that_resumes_is_not(trained, data):
    flow = data.flow.copy()
    flow[-30:-1] = np.nan
    assert trained.predict(data.replace(flow=flow)).issued_at[0] == data.time[-1]
    flow[-1, 1:] = np.nan
    assert trained.predict(data.replace(flow=flow)).issued_at[0] == data.time[-31]


def test_speeds_are_refused_by_a_run_of_counts(trained, data):
    with pytest.raises(InputError, match="another kind of quantity"):
        trained.predict(data.replace(channels=["Speed (km/h)"], targets=None))


def test_a_file_without_times_gets_the_training_dates_only_if_it_is_that_file(
    quick, data, tmp_path
):
    def read(name, flow, read):
        pd.DataFrame(flow[..., 0], columns=list("abcde")).to_csv(tmp_path / name, index=False)
        return read(tmp_path / name)

    flow = np.nan_to_num(data.flow)
    flow[:12] = 0
    for first, is_telling in ((0, False), (12, True)):
        dataset = read("a.csv", flow[first:], partial(read_flows, start="2024-03-18", step="1h"))
        forecaster = quick().fit(dataset)
        with pytest.raises(InputError, match="'start'"):
            read("b.csv", np.concatenate([flow[:12], flow[200:]]), forecaster.read)
        if is_telling:
            assert forecaster.read(tmp_path / "a.csv").time[0] == dataset.time[0]


def test_a_holiday_named_at_predict_time_counts(quick, data):
    flow = data.flow * np.where(data.time.day_of_week < 5, 1, 0.3)[:, None, None]
    data, at = data.replace(flow=flow), "2024-04-04 23:00"
    forecaster = quick().fit(data)
    working = forecaster.predict(data, at).forecast.sum()
    holiday = forecaster.predict(data.replace(holidays=["2024-04-05"]), at).forecast.sum()
    assert holiday < 0.6 * working


def test_totals_follow_the_wall_clock(quick, hourly):
    data = hourly(horizon=30)
    time = data.time.tz_localize("UTC").tz_convert("Europe/Oslo")
    forecaster = quick().fit(data.replace(time=time, flow=np.ones((480, 5))))
    table = forecaster.predict(at="2024-03-30 20:00", total="1D")  # the 31st has 23 hours
    assert (table.time == pd.Timestamp("2024-03-31", tz="Europe/Oslo")).all()
    assert (table.step.tolist(), table.actual.tolist()) == ([4] * 5, [23] * 5)
    with pytest.raises(InputError, match=r"no whole period.*horizon=47"):
        forecaster.predict(at="2024-03-28 08:00", total="1D")
    for bad in ({"total": "5h"}, {"total": "month"}, {"total": "30min"}, {"level": 90}):
        with pytest.raises(InputError, match=f"'{next(iter(bad))}'"):
            forecaster.predict(**bad)


@pytest.mark.parametrize(
    ("step", "horizon", "total"), [("7D", 4, "1W"), ("1D", 14, "1W"), ("1h", 168, "1D")]
)
def test_long_steps_and_horizons_work_with_the_default_split(quick, data, step, horizon, total):
    time = pd.date_range("2015-01-05", periods=480, freq=step)
    forecaster = quick().fit(data.replace(time=time, horizon=horizon))
    assert forecaster.predict().time.max() == time[-1] + horizon * pd.Timedelta(step)
    totals = forecaster.predict(total=total)
    assert totals.notna().all(axis=None)
    assert total == "1D" or (totals.time.dt.day_of_week == 0).all()


def test_a_few_counters_on_a_large_network_give_a_potential_at_every_node(quick, data, tmp_path):
    chain = Network([[*range(60), 70], [*range(1, 61), 71]])
    quick().fit(data.replace(network=chain, observed=range(0, 50, 10)), tmp_path)
    forecaster = Forecaster.load(tmp_path)
    assert forecaster.dataset.graph.num_nodes == 10
    field = forecaster.potentials().query("step == 1").set_index("node").potential_0
    assert field["59"] == field["41"] != field["40"] and np.isnan(field["70"])


def test_a_run_from_winter_reads_a_summer_feed_by_the_local_clock(quick, data):
    def stamped(start):
        return data.replace(time=pd.date_range(start, periods=480, freq="h"))

    forecaster = quick().fit(stamped("2024-01-08T00:00+01:00"))
    summer, winter = (stamped(day) for day in ("2024-07-08T00:00+02:00", "2024-02-05T00:00+01:00"))
    assert forecaster.predict(summer).forecast.equals(forecaster.predict(winter).forecast)
