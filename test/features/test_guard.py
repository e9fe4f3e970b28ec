import numpy as np
import pandas as pd
import pytest

from torch_stden.features.guard import Guard
from torch_stden.ops.order import nanmedian, nanquantile
from torch_stden.series.calendar import Calendar


@pytest.fixture(params=["5min", "1h"])
def counts(request):
    """Twelve days of a busy, a quiet and a nearly empty road, and the steps in a day."""
    time = pd.date_range("2024-03-18", "2024-03-30", freq=request.param, inclusive="left")
    wave = 1.1 - np.cos(2 * np.pi * np.arange(len(time)) * 12 / len(time))
    flow = np.random.default_rng(0).poisson(wave[:, None] * [500, 20, 0.2])
    return flow[..., None].astype(np.float32), Calendar(time), len(time) // 12


def wild(flow, calendar, trained):
    cells = Guard.fit(flow[:trained]).wild(flow, calendar)
    return sorted(zip(cells.step.tolist(), cells.column.tolist(), strict=True))


def test_clean_counts_pass(counts):
    flow, calendar, day = counts
    assert wild(flow, calendar, 8 * day) == []


@pytest.mark.parametrize("value", [65535, 999999, -1])
def test_a_wild_reading_is_found_first_last_and_in_training(counts, value):
    flow, calendar, day = counts
    places = [(0, 0), (3 * day, 2), (len(flow) - 1, 1)]
    flow[tuple(np.transpose(places))] = value
    assert wild(flow, calendar, 8 * day) == places


def test_days_of_a_running_total_in_training_do_not_set_the_high_level(counts):
    flow, _, day = counts
    clean = Guard.fit(flow).high[0].item()
    flow[2 * day : 7 * day, 0] = flow[2 * day : 7 * day, 0].cumsum(0)
    assert Guard.fit(flow).high[0].item() < 5 * clean


def test_a_counter_that_overflows_does_not_make_its_channel_signed(counts):
    flow, calendar, day = counts
    flow[day : day + 4, 0, 0] = -32768 + 500 * np.arange(4)
    flow[9 * day, 1] = -1
    assert wild(flow, calendar, 8 * day) == [*((day + n, 0) for n in range(4)), (9 * day, 1)]


def test_a_peak_passes_from_its_third_day_unless_it_is_a_marker(counts):
    flow, calendar, day = counts
    noon = np.arange(day // 2, len(flow), day).tolist()
    flow[noon, 0] *= 10
    flow[noon, 1] = 999
    expected = [(noon[0], 0), (noon[1], 0), *((step, 1) for step in noon)]
    assert wild(flow, calendar, 8 * day) == sorted(expected)


def test_a_peak_passes_from_its_third_week_if_it_keeps_its_time():
    time = pd.date_range("2024-03-18", periods=24 * 42, freq="1h")
    flow = np.random.default_rng(0).poisson(100, (len(time), 2, 1)).astype(np.float32)
    flow[90::168, 0] *= 10
    flow[90::170, 1] *= 10
    expected = [(90, 0), (90 + 168, 0), *((step, 1) for step in range(90, len(time), 170))]
    assert wild(flow, Calendar(time), 24 * 7) == sorted(expected)


def test_a_counter_stuck_at_its_limit_stays_wild(counts):
    flow, calendar, day = counts
    flow[5 * day :, 0] = 65535
    assert wild(flow, calendar, 8 * day) == [(step, 0) for step in range(5 * day, len(flow))]


def test_a_lasting_rise_is_accepted_within_a_few_readings(counts):
    flow, calendar, day = counts
    noon = 9 * day + day // 2
    flow[noon:, 0] *= 5
    assert {step for step, _ in wild(flow, calendar, 8 * day)} <= set(range(noon, noon + 6))


def test_a_new_counter_is_judged_by_the_others_and_then_by_itself(counts):
    flow, calendar, day = counts
    flow[: 9 * day, 1] = np.nan
    flow[9 * day, 1], flow[-1, 1] = 65535, 900
    assert wild(flow, calendar, 8 * day) == [(9 * day, 1), (len(flow) - 1, 1)]


def test_signed_flows_pass(counts):
    flow, calendar, day = counts
    assert wild(flow - 30, calendar, 8 * day) == []


def test_a_verdict_depends_on_no_later_reading(counts):
    flow, calendar, day = counts
    flow[10 * day :, 0] *= 100
    whole = wild(flow, calendar, 8 * day)
    for stop in range(10 * day, 10 * day + 8):
        assert wild(flow[:stop], calendar, 8 * day) == [at for at in whole if at[0] < stop]


def test_order_statistics_match_numpy():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((9, 50)) < 0.3, np.nan, rng.random((9, 50)))
    np.testing.assert_allclose(nanmedian(values), np.nanmedian(values, 0))
    np.testing.assert_allclose(
        nanquantile(values, 0.8), np.nanquantile(values, 0.8, 0, method="lower")
    )
    assert np.isnan(nanmedian(np.full((3, 1), np.nan)))


def test_a_level_beyond_all_proportion_must_come_back_for_five_days(counts):
    flow, calendar, day = counts
    flow[5 * day :, 0] = np.random.default_rng(0).integers(30000, 65535, (7 * day, 1))
    steps = [step for step, _ in wild(flow, calendar, 5 * day)]
    assert steps == list(range(5 * day, steps[-1] + 1))
    assert steps[-1] == pytest.approx(10 * day, abs=day / 4)


def test_a_quiet_road_may_soon_carry_as_much_as_a_busy_one(counts):
    flow, calendar, day = counts
    flow[9 * day + day // 2 :, 1] *= 12
    assert len(wild(flow, calendar, 8 * day)) <= 6


def test_a_running_total_never_proves_its_level(counts):
    flow, calendar, day = counts
    flow[4 * day :, 0] = flow[4 * day :, 0].cumsum(0)
    assert {(step, 0) for step in range(5 * day, len(flow))} <= set(wild(flow, calendar, 4 * day))
