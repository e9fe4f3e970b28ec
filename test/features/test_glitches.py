import numpy as np
import pandas as pd
import pytest
import torch

from torch_stden.data import FlowDataset

DAY, ROADS = 24, 12
RING = torch.stack([torch.arange(ROADS), torch.arange(ROADS).roll(1)])
NOW = 27 * DAY + 15  # an afternoon in the test part


@pytest.fixture
def flow():
    """Thirty days of simulated hourly counts, from 150 at night to 2,850 at noon."""
    wave = 1500 - 1350 * np.cos(2 * np.pi * np.arange(30 * DAY) / DAY)
    return np.random.default_rng(0).poisson(wave[:, None], (len(wave), ROADS)).astype(np.float32)


def window(flow, last=NOW):
    time = pd.date_range("2024-03-04", periods=len(flow), freq="1h")
    return FlowDataset(flow, RING, time=time, horizon=DAY).batch([last - 11])


def blanked(flow, last=NOW):
    """The readings that the window lacks, as (steps before the last, road)."""
    road, step = window(flow, last).edge_flow[0, :, :, 0].isnan().nonzero().T
    return sorted(zip((11 - step).tolist(), road.tolist(), strict=True))


def on_road(road, ages):
    return [(age, road) for age in ages]


def test_clean_counts_pass(flow):
    assert [blanked(flow, last) for last in range(NOW - 48, NOW, 12)] == [[]] * 4


def test_a_stuck_counter_is_blanked_from_its_first_repeated_reading(flow):
    flow[NOW - 5 : NOW + 1, 3] = flow[NOW - 5, 3]
    assert blanked(flow) == on_road(3, range(6))
    assert blanked(flow, NOW - 4) == []  # one repeat is no evidence yet


def test_zeros_stay_until_the_flow_is_back(flow):
    flow[NOW - 7 : NOW - 2, 3] = 0
    assert blanked(flow, NOW - 3) == []
    assert blanked(flow) == on_road(3, range(3, 8))


def test_a_lump_after_an_outage_is_blanked_with_it(flow):
    flow[NOW, 3], flow[NOW - 2 : NOW, 3] = flow[NOW - 2 : NOW + 1, 3].sum(), 0
    assert blanked(flow) == on_road(3, range(3))


def test_a_flickering_counter_is_not_taken_for_a_closure(flow):
    ages = [0, 1, 3, 5, 6]
    flow[NOW - np.array(ages), 3] = 0
    assert blanked(flow) == on_road(3, ages)


def test_gaps_hide_neither_a_stuck_counter_nor_a_jump(flow):
    flow[NOW - 8 : NOW + 1, 3], flow[NOW, 4] = 1000, 3 * flow[NOW, 4]
    flow[NOW - np.array([1, 2, 5, 6]), 3:5] = np.nan
    assert blanked(flow) == sorted(on_road(3, range(9)) + on_road(4, [0, 1, 2, 5, 6]))


def test_an_excursion_is_blanked_once_it_is_over(flow):
    flow[NOW - 4 : NOW - 1, 3] *= 1.8
    assert blanked(flow, NOW - 2) == []
    assert blanked(flow) == on_road(3, range(2, 5))


def test_a_step_that_is_still_counting_is_blanked(flow):
    flow[NOW - 1 : NOW + 1] *= 0.7
    assert blanked(flow, NOW - 1) == [(0, road) for road in range(ROADS)]
    assert blanked(flow) == []


def test_a_newest_step_that_all_counters_have_doubled_is_blanked(flow):
    flow[NOW - 12] *= 2  # at night, when no single counter's jump is rare
    assert blanked(flow, NOW - 12) == [(0, road) for road in range(ROADS)]


def test_a_frozen_feed_is_blanked_from_its_first_repeat(flow):
    flow[NOW] = flow[NOW - 1]
    assert blanked(flow) == [(0, road) for road in range(ROADS)]
    flow[NOW, 0] += 1
    assert blanked(flow) == []


def test_a_feed_that_is_renewed_at_every_third_step_has_not_frozen(flow):
    assert blanked(flow[::3].repeat(3, 0), NOW + 2) == []


def test_a_trickle_does_not_end_a_closure(flow):
    flow[NOW - 2 * DAY : NOW + 1, 3] = np.random.default_rng(0).poisson(0.5, 2 * DAY + 1)
    assert blanked(flow) == []


@pytest.mark.parametrize("factor", [0, 0.3, 1.8])
def test_a_jump_is_blanked_unless_the_next_reading_confirms_it(flow, factor):
    flow[NOW - 1 : NOW + 1, 3] *= factor
    assert blanked(flow, NOW - 1) == [(0, 3)]
    assert blanked(flow) == []


def test_a_surge_is_blanked_until_it_has_fallen_four_times(flow):
    flow[NOW - 2 :, 3] *= 3  # from 13:00, after which each hour is lower than the last
    assert blanked(flow, NOW + 1) == on_road(3, range(4))
    assert blanked(flow, NOW + 2) == []


def test_a_running_total_is_blanked_however_long_it_lasts(flow):
    flow[:, 4] *= 100  # beside this road, the guard lets the total pass
    flow[NOW - 3 * DAY :, 3] = flow[NOW - 3 * DAY :, 3].cumsum()
    assert blanked(flow) == on_road(3, range(12))


def test_a_past_surge_stays_in_the_contexts_only_if_it_goes_on(flow):
    flow[NOW - 3 * DAY : NOW - DAY - 1, 3] = np.random.default_rng(0).integers(8000, 9999, 47)
    flow[NOW - 2 * DAY :, 4] *= 3
    highest = window(flow).edge_context[0].nan_to_num().flatten(1).amax(1)
    assert highest[3] < 2900 < 5000 < highest[4]


def test_zeros_on_all_counters_are_a_failed_feed(flow):
    flow[NOW - 2 : NOW + 1, 1:] = 0
    assert blanked(flow) == []
    flow[NOW - 2 : NOW + 1, 0] = np.nan
    assert blanked(flow) == [(age, road) for age in range(3) for road in range(ROADS)]


@pytest.mark.parametrize("value", [0, 1000])
def test_what_a_series_does_every_day_is_no_fault(flow, value):
    for day in range(30):
        start = day * DAY + 2 + day % 5
        flow[start : start + 8, 3] = value
    assert blanked(flow) == []


def test_a_few_hourly_days_are_too_few_to_call_a_jump_or_a_zero_rare(flow):
    last = 4 * DAY + 12
    flow[last, 3], flow[last - 3, 4] = 3 * flow[last, 3], 0
    assert blanked(flow, last) == [(0, 3), (3, 4)]
    assert blanked(flow[: 6 * DAY], last) == []


def test_a_constant_series_is_not_stuck(flow):
    flow[:, 3] = 1000
    assert blanked(flow) == []
    assert (window(flow, 10 * DAY).edge_target[0, 3] == 1000).all()


def test_yesterday_does_not_bring_a_glitch_back(flow):
    clean = window(flow).edge_context[0, 3, :, -1, 0]
    flow[NOW, 3] *= 3
    context = window(flow).edge_context[0, 3, :, -1, 0]
    assert context.isnan().tolist() == [True, False, False, False, True, True]
    assert context.nan_to_num().abs().max() < clean.abs().max() + 100


@pytest.mark.parametrize("value", [0, 1000])
def test_faulty_targets_are_left_out_of_training_but_not_of_the_test_part(flow, value):
    for last, expected in ((10 * DAY + 6, np.nan), (NOW, value)):
        flow[last + 3 : last + 9, 3] = value
        target = window(flow, last).edge_target[0, :, :, 0].numpy().T
        assert np.array_equal(target[2:8, 3], np.full(6, expected), equal_nan=True)
        assert np.isnan(target).sum() == 6 * np.isnan(expected)


def test_a_closure_that_the_inputs_show_stays_in_the_training_targets(flow):
    last = 10 * DAY + 12
    flow[last - 3 : last + 6, 3] = 0
    assert (window(flow, last).edge_target[0, 3, :5] == 0).all()


@pytest.mark.parametrize("value", [0, 1000])
def test_a_fault_of_ten_days_leaves_the_usual_flow_as_it_was(flow, value):
    clean = window(flow).edge_profile[0, 3]
    flow[NOW - 10 * DAY - 3 : NOW - 3, 3] = value
    torch.testing.assert_close(window(flow).edge_profile[0, 3], clean, rtol=0.1, atol=0)


def test_zeros_before_a_counter_was_installed_are_forgotten_after_a_day(flow):
    clean = window(flow).edge_profile[0, 3]
    flow[: NOW - 2 * DAY, 3] = 0
    torch.testing.assert_close(window(flow).edge_profile[0, 3], clean, rtol=0.2, atol=0)


def test_a_silent_series_counts_as_restless_as_it_was(flow):
    """The model's unit, and so its interval, would otherwise shrink when readings stop."""
    unrest = window(flow).edge_scale[0, :, 1].mean().item()
    flow[NOW - DAY : NOW + 1] = np.nan
    assert window(flow).edge_scale[0, :, 1].mean().item() == pytest.approx(unrest, rel=0.2)
