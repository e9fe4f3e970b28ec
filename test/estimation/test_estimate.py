import io

import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

from torch_stden.cli.app import app
from torch_stden.data import FlowDataset, Network
from torch_stden.errors import InputError
from torch_stden.estimation import FlowEstimator, estimate_flows
from torch_stden.estimation.baselines import harmonic_interpolation, least_divergence
from torch_stden.estimation.links import Links
from torch_stden.estimation.readings import twin_groups
from torch_stden.estimation.trials import Trials
from torch_stden.forecasting.uncounted import AllEdges


def wape(estimate, truth):
    return abs(estimate - truth).sum() / abs(truth).sum()


def blank(data, edges):
    flow = data.flow.copy()
    flow[:, edges] = np.nan
    return data.replace(flow=flow)


def wide(table, column="flow"):
    return table[column].to_numpy().reshape(table["time"].nunique(), -1)


def chain(count):
    return Network(np.stack([np.arange(count), np.arange(count) + 1]))


@pytest.fixture(scope="module")
def estimator(city):
    return FlowEstimator.fit(blank(*city))


def test_hidden_links_beat_both_baselines_and_lie_in_their_intervals(city, estimator):
    data, hidden = city
    flow, lower, upper, counted = (part[..., 0] for part in estimator.estimate(blank(*city)))
    truth = data.flow[..., 0]
    assert set(np.flatnonzero(~counted)) == set(hidden)
    for table in (flow, lower, upper):
        np.testing.assert_array_equal(table[:, counted], truth[:, counted])
    error = wape(flow[:, hidden], truth[:, hidden])
    for baseline in (harmonic_interpolation, least_divergence):
        other = baseline(estimator.links, counted, truth.T * counted[:, None]).T
        assert error < 0.8 * wape(other[:, hidden], truth[:, hidden])
    assert 0.5 < error / estimator.scores["flow"]["wape"] < 1.5
    assert 0.8 < np.mean(((lower <= truth) & (truth <= upper))[:, hidden]) < 0.99


def test_hidden_readings_touch_nothing(city, estimator):
    """Neither the estimate of a link left out of the data, nor that of one hidden in a trial."""
    data, hidden = city
    kept = np.setdiff1d(np.arange(len(data.ids)), hidden)
    table = estimate_flows(data.replace(flow=data.flow[:, kept], observed=kept), verbose=False)
    np.testing.assert_array_equal(wide(table), estimator.estimate(blank(*city)).flow[..., 0])
    assert " ".join(table) == "time edge source target channel flow q05 q95 counted"
    row = table.iloc[len(data.ids) + 5]
    assert (row["time"], row["edge"]) == (data.time[1], data.ids[5])

    # Counts that are pure noise cannot be estimated, even when each has a copy beside it.
    noise = np.random.default_rng(0).lognormal(5, 1, 60).repeat(2)
    scores = FlowEstimator.fit(FlowDataset(noise[None], chain(120))).scores["flow"]
    assert min(scores["wape"], scores["harmonic_wape"]) > 0.55


def test_baselines_match_their_definitions():
    links, known = Links(chain(4)), np.array([True, False, False, True])
    flow = np.array([[3.0], [0], [0], [9]])
    np.testing.assert_allclose(harmonic_interpolation(links, known, flow)[:, 0], [3, 5, 7, 9])
    expected = np.linalg.solve([[2.01, -1], [-1, 2.01]], [3, 9])
    np.testing.assert_allclose(least_divergence(links, known, flow)[1:3, 0], expected)


def test_equal_values_are_twins_only_side_by_side_and_equal_series_anywhere():
    adjacent = Links(chain(4)).around
    assert twin_groups(np.array([[5.0, 5, 7, 5]]), adjacent).tolist() == [0, 0, 1, 2]
    series = np.arange(8.0)[:, None] * [1, 2, 3, 1]
    assert twin_groups(series, adjacent).tolist() == [0, 1, 2, 0]


def test_trials_hide_both_directions_where_whole_streets_are_uncounted(city):
    links = Links(city[0].network)
    streets = links.count // 2
    known = np.arange(links.count) % streets >= 10
    group = np.where(known, known.cumsum() - 1, 0)
    trials = Trials.draw(links, np.where(known, 1.0, np.nan), group, np.random.default_rng(0))
    np.testing.assert_array_equal(trials.scored[:streets], trials.scored[streets:])
    assert (trials.scored.sum(1) == known).all()


def test_faults_are_kept_but_not_spread_and_gaps_are_filled(city):
    data, hidden = city
    dirty = blank(data, hidden).flow.copy()
    busiest = np.argsort(-np.nan_to_num(dirty[..., 0]).mean(0))
    dead, wild, gap, dying = busiest[:4]
    dirty[:, dead], dirty[60, wild], dirty[30:40, gap], dirty[55:70, dying] = 0, 65535, np.nan, 0
    dirty[85] = np.nan
    table = estimate_flows(data.replace(flow=dirty), verbose=False)
    flow, truth = wide(table), data.flow[..., 0]
    read = ~np.isnan(dirty[..., 0])
    np.testing.assert_array_equal(flow[read], dirty[..., 0][read])
    dirty[:, dead], dirty[60, wild], dirty[55:70, dying] = np.nan, np.nan, np.nan
    missing = wide(estimate_flows(data.replace(flow=dirty), verbose=False))
    np.testing.assert_array_equal(flow[:, hidden], missing[:, hidden])
    assert wape(flow[85], truth[85]) < 0.35
    assert wape(flow[30:40, gap], truth[30:40, gap]) < 0.15
    assert (wide(table, "q05") < wide(table, "q95"))[30:40, gap].all()


def test_signed_flows_and_other_channels_are_each_estimated_in_their_own_way(city):
    data, hidden = city
    rng, pairs = np.random.default_rng(0), data.network.num_edges // 2
    lines = Network(data.network.edge_index[:, :pairs])
    incidence = Links(lines).gradient.toarray()
    loops = np.eye(pairs) - incidence @ np.linalg.pinv(incidence)
    power = rng.normal(0, 100, (40, pairs)) @ loops  # conserved at every node
    flow = np.stack([power, rng.normal(50, 1, (40, pairs))], -1)
    hidden = hidden[hidden < pairs][:6]
    given = blank(FlowDataset(flow, lines, channels=["power", "speed"]), hidden)
    out = wide(estimate_flows(given, verbose=False)).reshape(flow.shape)
    assert wape(out[:, hidden, 0], flow[:, hidden, 0]) < 0.15
    assert wape(out[:, hidden, 1], flow[:, hidden, 1]) < 0.05


def test_intervals_widen_away_from_counters_and_a_part_without_any_is_left_empty():
    index = np.column_stack([chain(80).edge_index, [100, 101]])
    counts = 1000 + np.random.default_rng(0).normal(0, 30, (1, 30)).cumsum(1)
    with pytest.warns(UserWarning, match="No counter of 'flow' is connected to '100->101'"):
        table = estimate_flows(FlowDataset(counts, index, observed=range(30)), verbose=False)
    width = (table["q95"] - table["q05"]).to_numpy()
    assert 0 < 1.5 * width[30] < width[45] < width[75]
    assert table.loc[80, ["flow", "q05", "q95"]].isna().all()


@pytest.mark.parametrize(
    "counts", [[[5, 6, 7], [6, np.nan, 8]], np.zeros((5, 12)), [[np.nan]], [[4.0]]]
)
def test_too_few_counters_give_no_number(counts):
    counts = np.array(counts)
    with pytest.warns(UserWarning, match="Too few counters"):
        table = estimate_flows(FlowDataset(counts, chain(20), observed=range(counts.shape[1])))
    flow, read = wide(table), ~np.isnan(counts)
    assert np.isnan(flow[:, counts.shape[1] :]).all()
    np.testing.assert_array_equal(flow[:, : counts.shape[1]][read], counts[read])


def test_a_sensor_network_gets_a_row_per_sensor():
    truth = 500 + 10 * np.arange(30.0) + np.random.default_rng(0).normal(0, 3, (6, 30))
    data = FlowDataset(truth, chain(29).sensors_to_edges(), observed=range(30))
    table = estimate_flows(blank(data, [7, 20]), verbose=False)
    assert list(table)[:3] == ["time", "sensor", "channel"]
    np.testing.assert_allclose(wide(table), truth, rtol=0.05)


def test_a_table_too_large_and_another_graph_are_refused(estimator):
    with pytest.raises(InputError, match="limit is 50,000,000"):
        estimate_flows(FlowDataset(np.ones((60_000, 1)), chain(1000), observed=[0]))
    with pytest.raises(InputError, match="graph it was fitted on"):
        estimator.estimate(FlowDataset(np.ones((1, 3)), chain(3)))


def test_forecasts_spread_as_counts_do_and_survive_saving(city):
    data, hidden = blank(*city), city[1]
    spoilt = data.flow.copy()
    spoilt[data.windows("test").start + data.history :] *= 2
    fitted, buffer = AllEdges.fit(data), io.BytesIO()
    torch.save(AllEdges.fit(data.replace(flow=spoilt)).state_dict(), buffer)
    buffer.seek(0)
    loaded = AllEdges.from_state_dict(torch.load(buffer, weights_only=True), data.network)

    counts = torch.tensor(data.flow[84:90]).unflatten(0, (2, 3)).transpose(1, 2)
    given = counts, 1.1 * counts, 0.8 * counts, 1.3 * counts
    median, mean, lower, upper = out = fitted(*given, 0.9)
    torch.testing.assert_close(loaded(*given, 0.9), out)  # the test part had no effect
    expected = fitted.estimator.estimate(data).flow[84:90]
    np.testing.assert_allclose(median.transpose(1, 2).flatten(0, 1), expected, rtol=1e-4)
    torch.testing.assert_close(mean, 1.1 * median)
    torch.testing.assert_close(upper[:, fitted.counted], given[3][:, fitted.counted])
    assert (lower < 0.8 * median)[:, hidden].all()
    assert (fitted(*given, 0.5)[3] < upper)[:, hidden].all()
    dead = torch.zeros_like(counts, dtype=torch.bool)
    dead[:, counts.nan_to_num().sum((0, 2, 3)).argmax()] = True
    with_zeros, with_gap = (
        fitted(*(p.masked_fill(dead, v) for p in given), 0.9) for v in (0, np.nan)
    )
    torch.testing.assert_close(with_zeros[0][:, hidden], with_gap[0][:, hidden])
    totals = fitted(*(part.sum(2, keepdim=True) for part in given), 0.9)[0]
    torch.testing.assert_close(totals, median.sum(2, keepdim=True))


def test_the_command_estimates_a_snapshot(city, tmp_path):
    data, hidden = city
    links = pd.DataFrame({"source": data.network.source_id, "target": data.network.target_id})
    links.to_csv(tmp_path / "links.csv", index=False)
    counts = links.assign(aadt=data.flow[..., 0].sum(0) / 4).drop(index=hidden)
    counts.to_csv(tmp_path / "counts.csv", index=False)
    line = [
        "estimate",
        str(tmp_path / "counts.csv"),
        "--graph",
        str(tmp_path / "links.csv"),
        "--out",
    ]
    result = CliRunner().invoke(app, [*line, str(tmp_path / "out.csv")], catch_exceptions=False)
    assert "least divergence" in result.output
    assert f"{len(hidden)} estimated and 0 left empty" in result.output
    table = pd.read_csv(tmp_path / "out.csv")
    np.testing.assert_allclose(table["flow"][table["counted"]], counts["aadt"])
    assert CliRunner().invoke(app, [*line, str(tmp_path / "links.csv")]).exit_code != 0
    assert len(pd.read_csv(tmp_path / "links.csv").columns) == 2
