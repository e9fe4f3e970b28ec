from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from torch.testing import assert_close

from torch_stden.data import FlowDataset
from torch_stden.features import baselines
from torch_stden.features.declared import CONTEXTS
from torch_stden.series import storage

EDGES = torch.tensor([[0, 1], [1, 2]])


def clockwork(days=40, tz=None, **options):
    """Flows that the hour and the kind of day settle, so that the usual flow is known."""
    time = pd.date_range("2024-03-04", periods=24 * days, freq="h", tz=tz)  # a Monday
    wave = np.float32(200 - 100 * np.cos(time.hour * np.pi / 12) - 50 * (time.day_of_week >= 5))
    return FlowDataset(wave[:, None] * [1, 2], EDGES, time=time, **{"horizon": 24, **options})


def noisy_clockwork():
    data = clockwork(days=80)
    return data.replace(flow=np.random.default_rng(0).poisson(10 * data.flow))


def context(batch, name):
    return batch.edge_context[:, :, list(CONTEXTS).index(name)]


@pytest.mark.parametrize("tz", [None, "Europe/Oslo"])
@pytest.mark.parametrize("horizon", [12, 60])
def test_the_profile_follows_the_wall_clock_and_the_kind_of_day(tz, horizon):
    data = clockwork(tz=tz, horizon=horizon)
    batch = data.batch(data.windows("test"))
    assert_close(batch.edge_profile[:, :, 12:], batch.edge_target, atol=0.01, rtol=0)
    assert batch.edge_spread.max() < 0.01


def test_the_profile_is_a_mean_that_favours_recent_days_and_the_weekday():
    data = clockwork()
    data.flow[:] += np.random.default_rng(0).normal(0, 0.1, data.flow.shape)
    step = 24 * 37 + 8  # a Wednesday
    ages = np.array([age for age in [*range(1, 29), 35] if (37 - age) % 7 < 5])
    weights = 0.5 ** (ages / 10) * (1 + (ages % 7 == 0))
    expected = np.average(data.flow[step - 24 * ages, 0, 0], weights=weights)
    batch = data.batch([step - 12])
    assert batch.edge_profile[0, 0, 12].item() == pytest.approx(expected, abs=3e-3)
    for name, days in {"week before": [7], "last three": [1, 2, 5]}.items():
        reading = np.median(data.flow[step - 24 * np.array(days), 0, 0])
        assert context(batch, name)[0, 0, 12].item() == pytest.approx(reading - expected, abs=3e-3)


@pytest.mark.parametrize("value", [0, 77, 900])
@pytest.mark.parametrize("days_back", [2, 7])
def test_one_bad_day_leaves_the_profile_and_the_contexts_alone(value, days_back):
    data = clockwork()
    data.flow[24 * (38 - days_back) :][:24, 0] = value
    batch = data.batch([24 * 38 - 12])
    assert_close(batch.edge_profile[:, :, 12:], batch.edge_target, atol=0, rtol=0.02)
    for name in ("day before", "week before", "same weekday", "last three"):
        assert context(batch, name)[:, :, 14:].nan_to_num().abs().max() < 3, name


def test_two_dark_days_are_missing_days():
    dark, missing = clockwork(), clockwork()
    for data, value in ((dark, 0), (missing, np.nan)):
        data.flow[:] += np.random.default_rng(0).normal(0, 40, data.flow.shape)
        data.flow[24 * 31 : 24 * 32, 0] = data.flow[24 * 35 : 24 * 36, 0] = value
    for key in ("edge_profile", "edge_context"):
        pair = (data.batch([24 * 38 - 12])[key] for data in (dark, missing))
        assert_close(*pair, atol=3, rtol=0, equal_nan=True)


def test_weeks_of_zeros_are_forgotten_once_the_counter_is_back():
    data = clockwork(days=62)
    data.flow[24 * 28 : 24 * 56, 0] = 0
    batch = data.batch([24 * 61 - 12])  # a Saturday, five working days later
    assert_close(batch.edge_profile[:, :, 12:], batch.edge_target, atol=0, rtol=0.05)


@pytest.mark.parametrize("factor", [0.3, 5])
def test_a_window_keeps_one_level_while_a_change_is_taken_up(factor):
    plain, data = noisy_clockwork(), noisy_clockwork()
    data.flow[24 * 58 + 9 :] *= factor
    for window in range(24 * 60, 24 * 76, 17):
        batch, usual = data.batch([window]), plain.batch([window]).edge_profile
        even = usual * batch.edge_profile.sum() / usual.sum()
        assert (batch.edge_profile - even).abs().sum() < 0.2 * even.sum(), window
        yesterday = (batch.edge_profile + context(batch, "yesterday"))[0, :, 12:-1]
        read = data.gather(window - 12 + np.arange(23)).transpose(0, 1)
        assert_close((yesterday - read).abs().nanquantile(1).item(), 0.0, atol=0.01, rtol=0)
        assert yesterday.isnan().sum() < yesterday.numel() / 4


def test_the_profile_is_back_a_day_after_a_change_has_ended():
    plain, data = noisy_clockwork(), noisy_clockwork()
    data.flow[24 * 58 : 24 * 68] *= 3
    windows = range(24 * 69, 24 * 76, 17)
    usual = plain.batch(windows).edge_profile
    assert_close(data.batch(windows).edge_profile, usual, atol=0, rtol=0.1)


@pytest.mark.parametrize("horizon", [6, 24])
def test_a_new_habit_is_not_judged_by_the_shape_of_training(horizon):
    data = noisy_clockwork().replace(horizon=horizon).fitted()
    is_rush = (data.time.day_of_week < 5) & (abs(data.time.hour - 12) < 7)
    quiet = data.replace(flow=data.flow * np.where(is_rush, 0.5, 1)[:, None, None])
    batch = quiet.batch(range(24 * 70, 24 * 77, 5))
    assert_close(batch.edge_profile[:, :, 12:], batch.edge_target, atol=0, rtol=0.15)


@pytest.mark.parametrize("closed", ["hour < 6", "9 < hour < 16", "weekday > 4"])
def test_a_closure_by_the_clock_is_taken_up_after_training(closed):
    data = noisy_clockwork().replace(horizon=4).fitted()
    clock = pd.DataFrame({"hour": data.time.hour, "weekday": data.time.day_of_week})
    shut = data.replace(flow=data.flow * ~clock.eval(closed).to_numpy()[:, None, None])
    batch = shut.batch(range(24 * 70, 24 * 77))
    assert_close(batch.edge_profile[:, :, 12:], batch.edge_target, atol=1, rtol=0.15)


def test_a_fall_is_in_the_window_after_two_days():
    data = noisy_clockwork()
    data.flow[24 * 64 :] *= 0.3
    batch = data.batch(range(24 * 66, 24 * 79 - 12, 7))
    assert_close(batch.edge_profile[:, :, 12:], batch.edge_target, atol=0, rtol=0.3)
    week_before = batch.edge_profile + context(batch, "week before")
    assert (week_before[:, :, 12:] / batch.edge_target).nanmedian() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("options", [{"recent_weeks": 0}, {"time": None}])
def test_a_fixed_profile_stays_as_it_is_after_a_change(options):
    data = noisy_clockwork().replace(**options).fitted()
    fallen = data.replace(flow=data.flow * np.float32(0.3))
    assert fallen.batch([-1]).edge_profile.equal(data.batch([-1]).edge_profile)


def test_a_lasting_change_becomes_the_profile():
    data = clockwork(days=80)
    data.flow[24 * 56 :] *= 5
    steps = 24 * 59 + np.arange(24)  # three days later
    assert data.baseline.usual(steps, None) == pytest.approx(data.flow[steps], rel=0.03)
    batch = data.batch([24 * 60 - 12])  # a day after that, a whole window has taken it up
    assert_close(batch.edge_profile[:, :, 12:], batch.edge_target, atol=0, rtol=0.03)


def test_a_holiday_is_like_a_weekend():
    batch = clockwork(holidays=["2024-04-10"]).batch([24 * 37 - 12])
    assert_close(batch.edge_profile[:, 0, 12:], batch.edge_target[:, 0] - 50, atol=0.01, rtol=0)


def test_a_short_feed_gets_the_training_profile():
    data = clockwork().fitted()
    short = data.replace(flow=data.flow[-36:], time=data.time[-36:]).batch([0])
    assert_close(short.edge_profile[:, :, 12:], short.edge_target)


def test_the_first_training_days_borrow_later_ones():
    batch = clockwork().batch([0])
    assert_close(batch.edge_profile[:, :, 12:], batch.edge_target, atol=0.01, rtol=0)
    assert not context(batch, "week before").isnan().any()


@pytest.mark.parametrize("room", [10, 1000])
def test_a_series_too_large_for_memory_gives_the_same_windows(monkeypatch, room):
    data = clockwork()
    data.flow[:] += np.random.default_rng(0).normal(0, 9, data.flow.shape)
    data.flow[800, 1] = 65535
    turns = [[3, 900], [900], [901], [500], [899], [-5]]  # later ones take the others' slots
    whole = [data.batch(windows) for windows in turns]
    for module in (storage, baselines):
        monkeypatch.setattr(module, "MOST_VALUES_IN_MEMORY", room)
    data = data.replace()
    for (windows, expected), columns in product(zip(turns, whole, strict=True), (None, [1, 0])):
        batch = data.batch(windows, columns)
        for key in ("edge_profile", "edge_context", "edge_flow"):
            assert_close(batch[key], expected[key][:, columns or [0, 1]], equal_nan=True)


def test_an_unseen_weekend_stays_near_the_latest_flow_if_flows_wander():
    waves = clockwork(6, horizon=6)  # Monday to Saturday
    steps = np.random.default_rng(0).normal(0, 10, waves.flow.shape)
    walks = waves.replace(flow=500 + steps.cumsum(0))
    assert [data.profile.inertia.item() for data in (waves, walks)] == [2.5, 24]
    batch = walks.batch([len(walks) - 1])
    latest = batch.edge_flow[:, :, -1:].expand(-1, -1, 6, -1)
    assert_close(batch.edge_profile[:, :, 12:], latest, atol=1, rtol=0)
