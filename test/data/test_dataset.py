import numpy as np
import pandas as pd
import pytest
import torch
from torch.testing import assert_close
from torch_geometric.loader import DataLoader

from torch_stden.data import FlowDataset, Network
from torch_stden.features.declared import EDGE_SERIES
from torch_stden.loader import WindowLoader
from torch_stden.nn import STDEN
from torch_stden.utils import InputError

EDGES = torch.tensor([[0, 1, 1], [1, 2, 2]])
INPUTS = ("edge_flow", "edge_profile", "edge_context", "edge_trend")
EXACT = {"rtol": 0, "atol": 0, "equal_nan": True}


def make(steps=24 * 30, step="1h", tz=None, flow=None, **options):
    if flow is None:
        flow = np.random.default_rng(0).normal(size=(steps, 3)).astype(np.float32)
    time = step and pd.date_range("2024-03-04", periods=len(flow), freq=step, tz=tz)  # a Monday
    return FlowDataset(flow, EDGES, time=time, **options)


@pytest.mark.parametrize(
    ("steps", "split", "sizes"),
    [(8928, (0.7, 0.1), (6234, 890, 1781)), (17856, (0.6, 0.2), (10700, 3566, 3567))],
)
def test_the_split_is_the_literatures_without_shared_targets(steps, split, sizes):
    dataset = make(steps, "5min", split=split)
    train, val, test = (dataset.windows(part) for part in ("train", "val", "test"))
    assert (len(train) + 11, len(val) + 11, len(test)) == sizes
    assert (val[0] - train[-1], test[0] - val[-1], test[-1]) == (12, 12, steps - 24)


def test_a_split_by_dates_and_an_empty_test_part():
    dataset = make(split=("2024-03-20", "2024-03-25"), tz="Europe/Oslo")
    assert str(dataset.time[dataset.train_steps]) == "2024-03-20 00:00:00+01:00"
    assert str(dataset.time[dataset.windows("test")[0] + 12]) == "2024-03-25 00:00:00+01:00"
    dataset = make(split=(0.9, 0.1))
    assert (len(dataset.windows("test")), dataset.windows("val")[-1]) == (0, len(dataset) - 1)


@pytest.mark.parametrize("horizon", [1, 12, 24, 168])
def test_the_default_split_works_whenever_the_data_allows_it(horizon):
    for steps in range(12 + 2 * horizon, 12 + 12 * horizon + 40, max(horizon // 12, 1)):
        dataset = make(steps, None, horizon=horizon)
        train, val, test = (dataset.windows(part) for part in ("train", "val", "test"))
        assert val[0] - train[-1] == horizon
        assert test[0] - val[-1] == horizon if test else val[-1] == len(dataset) - 1
    assert not make(11 + 2 * horizon, None, horizon=horizon).windows("val")
    assert make(8928, "5min").parts == make(8928, "5min", split=(0.7, 0.1)).parts


def test_holidays_may_be_a_regions():
    time = pd.date_range("2024-11-04", periods=72, freq="h")  # Tuesday is the Melbourne Cup's day
    for region, days_off in {"AU-VIC": [0, 1, 0], "au-nsw": [0, 0, 0]}.items():
        calendar = FlowDataset(np.ones((72, 3)), EDGES, time=time, holidays=region).calendar
        assert calendar.is_day_off(calendar.seconds(np.arange(0, 72, 24))).tolist() == days_off
    with pytest.raises(InputError, match="No public holidays are known for 'XX'"):
        make(holidays="XX")


def test_a_contracted_graph_joins_the_counters_through_the_links_between_them():
    chain = torch.tensor([[*range(9), 20], [*range(1, 10), 21]])
    graph = FlowDataset(np.ones((50, 2)), chain, observed=[1, 7], contracted=True).graph
    assert graph.edge_index.T.tolist() == [[0, 1], [2, 3], [1, 2]]
    assert graph.edge_observed.tolist() == [True, True, False]


def test_a_window_holds_the_right_steps_of_a_shared_series():
    flow = np.arange(300, dtype=np.float32).reshape(100, 3) - 50
    dataset = make(flow=flow, history=4, horizon=2)
    data = dataset[15]
    assert np.shares_memory(dataset.flow, flow)
    assert data.edge_flow[..., 0].T.tolist() == flow[15:19].tolist()
    assert data.edge_target[..., 0].T.tolist() == flow[19:21].tolist()
    assert data.timestamp.item() == pd.Timestamp("2024-03-04 18:00").timestamp()
    assert dataset.batch([96]).edge_target.isnan().all()
    assert len(list(dataset)) == len(dataset) == 95


def test_scaler_and_profile_are_fitted_on_training_steps():
    dataset = make()
    dataset.flow[::7, 0] = np.nan
    train = pd.DataFrame(dataset.flow[..., 0], dataset.time)[: dataset.train_steps]
    assert dataset.scaler.mean.item() == pytest.approx(np.nanmean(train), abs=1e-6)
    assert dataset.scaler.std.item() == pytest.approx(np.nanstd(train))
    median = train.groupby([train.index.day_of_week >= 5, train.index.hour]).median()
    np.testing.assert_allclose(dataset.profile.median[..., 0], median, atol=1e-6)
    scaled = dataset.scaler(dataset[3])
    assert_close(dataset.scaler.inverse(scaled.edge_target), dataset[3].edge_target, equal_nan=True)


def test_the_profile_is_smoothed_over_ten_minutes_and_has_no_gaps():
    flow = np.zeros((288 * 4, 3), np.float32)
    flow[::288, 0], flow[:, 1] = 9, np.nan
    profile = make(flow=flow, step="5min").profile
    assert profile.smooth[[286, 287, 0, 1, 2, 3], 0, 0].tolist() == [1, 2, 3, 2, 1, 0]
    assert profile.smooth[288:].equal(profile.smooth[:288])  # no weekend was seen
    assert profile.smooth.isfinite().all()


@pytest.mark.parametrize(
    ("step", "horizon", "steps"),
    [
        *[("1h", 12, 720), ("1h", 24, 720), ("1h", 30, 720), ("1h", 168, 720), ("1D", 12, 720)],
        *[("7D", 3, 720), ("7min", 5, 720), ("5min", 288, 2000), ("5h", 9, 720), (None, 12, 720)],
    ],
)
@pytest.mark.parametrize("recent_weeks", [0, 4])
def test_inputs_never_read_the_future(step, horizon, steps, recent_weeks):
    tz = "Europe/Oslo" if step == "1h" else None  # its clocks change among these windows
    dataset = make(steps, step, tz, horizon=horizon, recent_weeks=recent_weeks)
    for window in dataset.windows("test")[::25]:
        changed = dataset.flow.copy()
        changed[window + 12 :] += 1
        data, other = dataset[window], dataset.replace(flow=changed)[window]
        for key in set(data.keys()) & set(EDGE_SERIES) - {"edge_target"}:
            assert_close(other[key], data[key], **EXACT)


@pytest.mark.parametrize("window", [0, 20, 24 * 5, 24 * 15])
@pytest.mark.parametrize(("days", "change"), [(30, 100), (30, 1), (9, 1)])
def test_training_inputs_have_not_seen_their_targets(days, change, window):
    dataset, window = make(24 * days), window % (13 * days)
    changed = dataset.flow.copy()
    changed[window + 12 : window + 24] += change
    other = dataset.replace(flow=changed)
    assert not other.profile.smooth.equal(dataset.profile.smooth)
    for key in INPUTS:
        assert_close(other[window][key], dataset[window][key], **EXACT)


def test_with_a_fixed_profile_context_and_trend_are_earlier_deviations():
    dataset, window = make(recent_weeks=0), 24 * 26
    dataset.flow[window - 168 + 2, 0] = np.nan
    steps = np.arange(len(dataset.flow))
    deviation = (dataset.gather(steps) - dataset.seasonal(steps)).transpose(0, 1)
    data = dataset[window]
    day, week, older = (deviation[:, window - lag :][:, :24] for lag in (24, 168, 336))
    assert_close(data.edge_context, torch.stack([day, older.where(week.isnan(), week)], 1))
    assert_close(data.edge_trend[:, 0], deviation[:, window - 24 : window + 12].mean(1))


def test_the_calendar_follows_the_wall_clock_and_holidays():
    time = make(tz="Europe/Oslo").time  # the clocks change on 31 March
    day_off = (time.day_of_week >= 5) | (time.day == 6) | (time.day == 1)
    flow = np.repeat(np.float32(time.hour + 100 * day_off)[:, None], 3, 1)
    dataset = make(flow=flow, tz="Europe/Oslo", holidays=["2024-03-06", "2024-04-01"])
    assert dataset.seasonal(np.arange(len(flow)))[..., 0].tolist() == flow.tolist()
    assert dataset[40].covariate.flatten().tolist() == [0] * 8 + [1] * 16


def test_a_daily_covariate_holds_for_its_day():
    rain = pd.DataFrame({"rain": [2.0, 5.0]}, pd.date_range("2024-03-04", periods=2))
    dataset = make(covariates=rain)
    assert dataset[20].covariate.flatten().tolist() == [2] * 4 + [5] * 20
    assert dataset[30].covariate.flatten()[18:].isnan().all()


def test_targets_come_first_and_columns_follow_their_edges():
    flow = np.random.default_rng(0).normal(size=(90, 2, 2)).astype(np.float32)
    dataset = make(flow=flow, observed=[2, 0], channels=["flow", "speed"], targets=["speed"])
    assert dataset.ids == ["0->1", "1->2#2"]
    assert dataset[0].edge_target[2, :, 0].tolist() == flow[12:24, 0, 1].tolist()
    assert dataset[0].edge_flow[1].isnan().all()
    model = STDEN(**dataset.model_sizes).eval()
    batch = next(iter(DataLoader(dataset.subset("train"), batch_size=2)))
    assert_close(model(batch).view(2, 3, 12, 1)[:, [0, 2]], model(dataset.batch([0, 1])))


def test_a_window_is_the_same_in_any_batch():
    dataset, windows = make(), [690, 3, 400]
    batch, part = dataset.batch(windows), dataset.batch(windows, columns=[2, 0])
    for key in INPUTS:
        assert_close(batch[key], torch.stack([dataset[w][key] for w in windows]), equal_nan=True)
        assert_close(part[key], batch[key][:, [2, 0]], equal_nan=True)


def test_processes_share_the_windows_without_padding():
    loaders = [WindowLoader(make(), range(13), 3, True, rank=r, world_size=2) for r in range(2)]
    drawn = [[batch.window.tolist() for batch in loader] for loader in loaders]
    assert [len(batches) for batches in drawn] == [3, 3]
    assert sorted(w for batches in drawn for batch in batches for w in batch) == list(range(13))
    loaders[0].set_epoch(1)
    assert [batch.window.tolist() for batch in loaders[0]] != drawn[0]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: make(flow=np.zeros((3, 50))), r"'flow' must have shape \[steps, 3"),
        (lambda: make(flow=np.full((50, 3), np.inf)).scaler, "infinite"),
        (lambda: make(20).scaler, "no training window"),
        (lambda: make(split=(0.8, 0.3)), "at most 1"),
        (lambda: make(split=("03/04/2024", "04/04/2024")), "YYYY-MM-DD"),
        (lambda: make(targets=["speed"]), "'targets' must be among"),
        (lambda: make(step="B"), "equal steps"),
        (lambda: Network(EDGES, edge_id=["a", "b", "a"]), "'a' is repeated"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(InputError, match=message):
        build()
