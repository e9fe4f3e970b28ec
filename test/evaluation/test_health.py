import numpy as np
import pandas as pd
import pytest

from torch_stden.data import FlowDataset, Network
from torch_stden.evaluation.health import current_faults, describe, find_episodes

IDS = ["007", "=A1", "Łódź", "busy", "quiet"]
NETWORK = Network([[0, 1, 2, 3, 4], [1, 2, 3, 4, 0]], edge_id=IDS)


def counts(step="5min", days=15):
    """Poisson counts with a daily wave; the last street is empty for most of the night."""
    step = pd.Timedelta(step)
    time = pd.date_range("2024-03-04", periods=pd.Timedelta(days=days) // step, freq=step)
    wave = 1.02 - np.cos((time.hour + time.minute / 60).to_numpy() * np.pi / 12)
    rate = wave[:, None] * [30, 40, 50, 300, 0.5] * (step / pd.Timedelta("5min"))
    return pd.DataFrame(np.random.default_rng(0).poisson(rate), time, IDS, dtype=np.float32)


def dataset(table, **options):
    return FlowDataset(table.to_numpy(), NETWORK, **{"time": table.index, **options})


def rows(episodes):
    return [
        (edge, kind, f"{start:%d %H}", f"{end:%d %H}")
        for edge, _, kind, start, end in episodes.itertuples(index=False)
    ]


@pytest.mark.parametrize("step", ["5min", "1h"])
@pytest.mark.parametrize("scale", [1, 0.001])
def test_each_fault_is_one_row_and_clean_counts_give_none(step, scale):
    table = counts(step)
    clean = find_episodes(dataset(table * scale))
    assert clean.empty and list(clean) == ["edge", "channel", "kind", "start", "end"]
    table.loc["2024-03-06 09:00":"2024-03-06 11:55", "007"] = 0
    table.loc["2024-03-06 10:00":"2024-03-06 10:05", "007"] = np.nan  # a short gap changes nothing
    table.loc["2024-03-08 06:00":"2024-03-08 11:55", "=A1"] = 177
    table.loc["2024-03-09 03:00", "Łódź"] = 65535
    table.loc["2024-03-12 12:00":"2024-03-12 23:55", "quiet"] = np.nan
    table.loc["2024-03-14":"2024-03-15", "busy"] = 0
    assert rows(find_episodes(dataset(table * scale))) == [
        ("007", "zero", "06 09", "06 11"),
        ("=A1", "stuck", "08 06", "08 11"),
        ("Łódź", "wild", "09 03", "09 03"),
        ("quiet", "silent", "12 12", "12 23"),
        ("busy", "zero", "14 00", "15 23"),
    ]


def test_unusual_traffic_is_no_fault():
    table = counts("1h")
    table.loc["2024-03-06 09:00":"2024-03-06 13:00", "busy"] *= 2
    table.loc["2024-03-13 10:00":"2024-03-13 15:00", "007"] //= 3
    episodes = find_episodes(dataset(table))
    assert rows(episodes) == [("busy", "high", "06 09", "06 13"), ("007", "low", "13 10", "13 15")]
    assert list(describe(episodes)) == ["high", "low"]
    assert describe(episodes)["low"].startswith("1 episode on 1 edge; longest: '007', 2024-03-13")


def test_a_habit_is_no_fault_but_a_dead_counter_is():
    table = counts("1h")
    for day, hour in enumerate(np.random.default_rng(0).integers(6, 16, 15)):
        table.iloc[24 * day + hour : 24 * day + hour + 2, 0] = 0  # a line that is often idle
    table["=A1"] = 0
    table.loc["2024-03-06":, "Łódź"] = 0
    episodes = find_episodes(dataset(table))
    zeros = rows(episodes[episodes.kind == "zero"])
    assert zeros == [("=A1", "zero", "04 00", "18 23"), ("Łódź", "zero", "06 00", "18 23")]


def test_a_weekend_of_zeros_is_a_fault_unless_every_weekend_is_one():
    table = counts("1h", days=28)
    table.loc[table.index.day_of_week >= 5, "007"] = 0
    table["quiet"] = np.nan  # has no counter
    assert rows(find_episodes(dataset(table[:240]))) == [("007", "zero", "09 00", "10 23")]
    assert find_episodes(dataset(table)).empty


def test_a_short_feed_is_judged_by_what_the_run_knows():
    table = counts()
    known = dataset(table[:"2024-03-17"])
    feed = table["2024-03-18 09:00":"2024-03-18 10:55"].copy()
    feed["007"], feed["=A1"], feed["busy"] = 0, 9999, 2 * feed["busy"]
    found = find_episodes(dataset(feed, guard=known.guard), known)
    assert found.set_index("edge").kind.to_dict() == {"007": "zero", "=A1": "wild", "busy": "high"}


def test_a_counter_installed_after_training_is_judged_by_its_own_readings():
    table = counts()
    table.loc[:"2024-03-16", "quiet"] = np.nan
    known = dataset(table[:"2024-03-16"])
    assert find_episodes(dataset(table["2024-03-17":], guard=known.guard), known).empty


def test_current_faults_are_those_that_reach_the_step():
    table = counts()
    table.iloc[3000:3050, :3] = 0, np.nan, 41
    table.iloc[3049, 3] = -9999
    data = dataset(table)
    expected = "Counters at fault: silent '=A1'; stuck 'Łódź'; zero '007'; wild 'busy'."
    assert current_faults(data, 3049, data) == expected
    assert current_faults(data, 2999, data) is current_faults(data, 3060, data) is None


def test_sensors_channels_and_step_numbers():
    flow = np.stack([counts(days=3)] * 2, -1)
    flow[100:140, 1, 1] = np.nan
    data = FlowDataset(
        flow, Network(NETWORK.edge_index).sensors_to_edges(), observed=range(5), channels=["a", "b"]
    )
    assert find_episodes(data).to_dict("records") == [
        {"sensor": "1", "channel": "b", "kind": "silent", "start": 100, "end": 139}
    ]
