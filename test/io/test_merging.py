import numpy as np
import pandas as pd
import pytest

from torch_stden.io import read_flows
from torch_stden.utils import InputError


@pytest.fixture
def lanes(one_edge):
    times = pd.date_range("2024", periods=4, freq="5min").repeat(2)
    flow, speed = [10, 30, 5, 5, 0, 0, 8, None], [80, 40, 60, 60, 0, 0, 50, None]
    return one_edge(times, flow, lane=[1, 2] * 4, speed=speed)


def test_repeats_of_a_whole_row_are_dropped(long, check):
    check(read_flows(pd.concat([long, long[3:9]])))


def test_other_rows_need_a_rule(lanes, save):
    with pytest.raises(InputError, match=r"line 3: a second.*'A->B'.*line 2.*--aggregate"):
        read_flows(save(lanes))
    with pytest.raises(InputError, match="--aggregate"):
        read_flows(lanes[2:6])  # equal counts, in different lanes
    with pytest.raises(InputError, match="merge 'speed'"):
        read_flows(lanes, value_col="flow,speed", aggregate="flow=sum")
    with pytest.raises(InputError, match="would add up 'speed'"):
        read_flows(lanes, value_col="flow,speed", aggregate="sum")


@pytest.mark.parametrize(
    ("column", "rule", "expected"),
    [
        ("flow", "sum", [40, 10, 0, None]),
        ("flow", "first", [10, 5, 0, 8]),
        ("speed", "mean", [60, 60, 0, 50]),
        ("speed", "mean:flow", [50, 60, None, 50]),
    ],
)
def test_rules(lanes, by_id, column, rule, expected):
    dataset = read_flows(pd.concat([lanes, lanes[:3]]), value_col=column, aggregate=rule)
    assert dataset.channels == [column]
    assert by_id(dataset)["A->B"] == expected


def test_a_sum_without_one_of_its_rows(one_edge, by_id):
    times = pd.date_range("2024", periods=6).repeat(2)
    table = one_edge(times, [2, 3] * 6, lane=[1, 2] * 6).drop(3)
    with pytest.warns(match="lack one of their usual rows"):
        assert by_id(read_flows(table, aggregate="sum"))["A->B"] == [5, None, 5, 5, 5, 5]
    table["flow"] -= 1  # ones but no zeros: the absent row counted nothing
    assert by_id(read_flows(table, aggregate="sum"))["A->B"] == [3, 1, 3, 3, 3, 3]


def test_an_empty_lane_does_not_blank_the_total(lanes, by_id):
    lanes.loc[0, "flow"] = 0
    assert by_id(read_flows(lanes, aggregate="sum", missing_value=0))["A->B"][:3] == [30, 10, None]


def test_resampling_scales_partial_bins_and_drops_an_unfinished_one(one_edge, by_id):
    times = pd.date_range("2024-01-01 00:05", periods=13, freq="5min")
    flow = [4, 6, 1, 2, 3, 10, None, 30, None, None, None, 9, 9]
    table = one_edge(times, flow, speed=[50, 100, 60, 60, 60, 80, None, 40, *[None] * 3, 1, 1])
    dataset = read_flows(table, value_col="flow,speed", resample="15min")
    assert dataset.time.equals(pd.date_range("2024", periods=4, freq="15min"))
    assert by_id(dataset)["A->B"] == [15, 6, 60, None]
    assert by_id(dataset, 1)["A->B"] == [75, 60, 60, None]
    weighted = read_flows(table, value_col="speed", aggregate="mean:flow", resample="15min")
    assert by_id(weighted)["A->B"] == [80, 60, 50, None]
    assert by_id(read_flows(table, resample="15min", resample_by="mean"))["A->B"][:2] == [5, 2]
    with pytest.raises(InputError, match="multiple"):
        read_flows(table, resample="12min")


def test_resampling_across_a_clock_change(one_edge):
    times = pd.date_range("2024-10-26", "2024-10-28 23:30", freq="30min", tz="Europe/Paris")
    table = one_edge(times, np.ones(len(times)))
    assert read_flows(table, resample="1D").flow.ravel().tolist() == [48, 50, 48]
    assert read_flows(table, resample="1h").flow.ravel().tolist() == [2] * 73


def test_equal_counts_in_unlabelled_lanes_both_count(lanes, save, by_id):
    table = lanes[["time", "source", "target", "flow"]][:6]
    overlapping = [save(table[:4], "a.csv"), save(table[2:], "b.csv")]
    file_per_lane = [save(table[lane::2], f"{lane}.csv") for lane in (0, 1)]
    for source in (table, overlapping, file_per_lane):
        assert by_id(read_flows(source, aggregate="sum"))["A->B"] == [40, 10, 0]


@pytest.mark.parametrize(
    ("column", "labels", "advice"),
    [
        ("lane", [1, 2], "--aggregate sum"),
        ("Richtung", [1, 2], "--sensor-col site,Richtung"),
        ("arm", ["x", "y"], "--sensor-col site,arm"),
        ("class", ["cars", "All"], "--where class=All"),
        ("type", ["speed", "count"], "--where type=count"),
        ("Std", [7, 8], "--time-col time,Std"),
    ],
)
def test_the_message_names_the_column_and_its_option(column, labels, advice):
    times = pd.date_range("2024", periods=8).repeat(2)
    table = pd.DataFrame({"time": times, "site": "a", column: labels * 8, "flow": range(16)})
    with pytest.raises(InputError, match=rf"differ in '{column}'.* {advice}\.$"):
        read_flows(table.assign(speed=range(50, 66)))


def test_where(lanes, by_id):
    for where in ("lane=2", "Lane != 1", {"lane": 2, "source": "a"}):
        assert by_id(read_flows(lanes, where=where))["A->B"] == [30, 5, 0, None]
    assert by_id(read_flows(lanes, where="lane=1,2", aggregate="sum"))["A->B"][0] == 40
    with pytest.raises(InputError, match="'lane' holds '1', '2'"):
        read_flows(lanes, where="lane=3")


def test_a_table_that_omits_its_zeros(one_edge):
    counts = np.r_[1, np.random.default_rng(0).poisson(0.5, 286), 1]
    table = one_edge(pd.date_range("2024", periods=288, freq="5min"), counts).query("flow > 0")
    with pytest.raises(InputError, match="--absent zero"):
        read_flows(table, resample="1h")
    assert read_flows(table, resample="1h", absent="zero").flow.sum() == counts.sum()
    assert np.isnan(read_flows(table, absent="missing").flow).sum() == (counts == 0).sum()


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("realtime_count", [80, 82], 972),
        ("Flow (Veh/5 Minutes)", [80, 82], 972),
        ("Flow (veh/h)", [80, 82], 81),
        ("flow", range(12, 145, 12), 78),
        ("avgSpeed", [80, 82], 81),
        ("Load [MW]", [80, 82], 81),
        ("value", [3, 200], 1218),
        ("value", [80, 82], None),
        ("flow", [0.5, 200], None),
    ],
)
def test_resampling_sums_counts_and_averages_rates(name, values, expected):
    times = pd.date_range("2024", periods=12, freq="5min")
    table = pd.DataFrame({"time": times, "site": "a", name: np.resize(values, 12)})
    if expected is None:
        with pytest.raises(InputError, match=r"--resample-by sum.*--resample-by mean"):
            read_flows(table, resample="1h")
    else:
        assert read_flows(table, resample="1h").flow.item() == expected


def test_a_wide_table_of_speeds_is_not_summed():
    table = pd.DataFrame({"a": [80, 82] * 6}, pd.date_range("2024", periods=12, freq="5min"))
    with pytest.raises(InputError, match="--resample-by"):
        read_flows(table, resample="1h")
    assert read_flows(table, resample="1h", value_col="speed").flow.item() == 81
