import io

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib import pyplot
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from torch_stden.data import Network
from torch_stden.utils import InputError
from torch_stden.visualization import (
    overview,
    plot_forecast,
    plot_horizon_error,
    plot_network,
    plot_training,
)
from torch_stden.visualization.layout import layout
from torch_stden.visualization.marks import FLOW_COLORS
from torch_stden.visualization.style import MUTED

NOT_A_FORMULA = r"$\x_$"
METRICS = {
    "test": {"horizon": {"mae": [1.0, 2.0, None]}},
    "baselines": {"last_value": {"horizon": {"mae": [2.0, 4.0, 6.0]}}},
}
HISTORY = pd.DataFrame({"epoch": [1, 2], "train_loss": [0.9, 0.5], "val_mae": [7.0, 6.0]})
ROADS = Network([[0, 1, 1, 2], [1, 0, 2, 2]], pos=[[0, 0], [100, 0], [100, 100]])


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


@pytest.fixture
def backtest():
    issued = pd.date_range("2024-05-01 08:00", periods=4, freq="1h", tz="Asia/Taipei")
    rows = [
        (time + pd.Timedelta(hours=step), time, step, edge, channel, level + 10 * step + number)
        for number, time in enumerate(issued)
        for step in (1, 2, 3)
        for edge, level in (("007", 0), (NOT_A_FORMULA, 100))
        for channel in (NOT_A_FORMULA, "speed")
    ]
    columns = ["time", "issued_at", "step", "edge", "channel", "forecast"]
    frame = pd.DataFrame(rows, columns=columns).astype({"edge": "category", "channel": "category"})
    return frame.assign(q05=frame.forecast - 2, q95=frame.forecast + 3, actual=frame.forecast + 1)


def curves(ax):
    return {line.get_label(): list(line.get_ydata()) for line in ax.lines}


def test_backtest_shows_the_busiest_edge_at_the_furthest_step(ax, backtest):
    assert plot_forecast(backtest[::-1], ax) is ax
    assert curves(ax) == {"forecast": [130, 131, 132, 133], "actual": [131, 132, 133, 134]}
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == (128, 136)


def test_the_interval_is_named_by_its_columns(ax, backtest):
    plot_forecast(backtest.rename(columns={"q05": "q02.5", "q95": "q97.5"}), ax)
    assert ax.collections[0].get_label() == "95% interval"


def test_a_wild_reading_does_not_flatten_the_curve(ax, backtest):
    plot_forecast(backtest.assign(actual=backtest.actual.replace(132, 65535)), ax)
    assert ax.get_ylim() == (0, 5 * 133)


def test_edge_and_step_can_be_chosen(ax, backtest):
    plot_forecast(backtest.rename(columns={"edge": "sensor"}), ax, edge="007", step=1)
    assert curves(ax)["forecast"] == [10, 11, 12, 13]
    assert ax.get_title("left") == "Forecast for sensor 007, 1 step ahead"


def test_time_axis_shows_the_local_clock(ax, backtest):
    plot_forecast(backtest, ax).figure.draw_without_rendering()
    assert {"11:00", "14:00"} <= {tick.get_text() for tick in ax.get_xticklabels()}


def test_one_forecast_without_times_or_intervals(ax, backtest):
    latest = backtest[backtest.issued_at == backtest.issued_at.max()]
    plot_forecast(latest.drop(columns="actual").assign(time=latest.step, q05=np.nan), ax)
    assert curves(ax) == {"forecast": [113, 123, 133]}
    assert not ax.collections


def test_errors_name_the_choices(ax, backtest):
    with pytest.raises(InputError, match=r"no edge '7'.*'007'"):
        plot_forecast(backtest, ax, edge="7")
    with pytest.raises(InputError, match=r"lacks the columns \['forecast'\]"):
        plot_forecast(backtest.drop(columns="forecast"), ax)
    with pytest.raises(InputError, match="mae"):
        plot_horizon_error(METRICS, ax, metric="r2")
    with pytest.raises(InputError, match=r"each edge, \[4\], got \[4, 12\]"):
        plot_network(ROADS, ax, flow=np.ones((4, 12)))


def test_horizon_error_beside_the_baselines(ax):
    metrics = {"part": "val", "val": METRICS["test"], "baselines": METRICS["baselines"]}
    plot_horizon_error(metrics, ax)
    np.testing.assert_equal(curves(ax), {"STDEN": [1, 2, np.nan], "last value": [2, 4, 6]})
    assert ax.get_title("left").startswith("Validation")


def test_training_curves_on_a_new_figure():
    pyplot.switch_backend("agg")
    figure = plot_training(HISTORY).figure
    pyplot.close(figure)
    assert list(map(curves, figure.axes)) == [
        {"validation MAE": [7, 6]},
        {"training loss": [0.9, 0.5]},
    ]


def test_map_puts_each_flow_on_its_side_of_the_road(ax):
    potential = torch.tensor([[1.0, 3.0], [0.0, 0.0], [-1.0, -1.0]], requires_grad=True)
    plot_network(ROADS, ax, flow=[9.0, 3.0], observed=[0, 1], potential=potential)
    others, _, roads, *_, nodes = ax.collections
    (unobserved,), (west, east) = others.get_segments(), roads.get_segments()  # least flow first

    np.testing.assert_allclose(east, [[0, 0], [100, 0]], atol=1)
    np.testing.assert_allclose(unobserved, [[100, 0], [100, 100]], atol=1)
    assert east[0, 1] < 0 < west[0, 1]
    assert tuple(others.get_colors()[0]) == to_rgba(MUTED)
    assert nodes.get_array().tolist() == [2, 0, -1]


def test_map_corrects_longitudes_and_skips_unknown_places(ax):
    plot_network(Network(ROADS.edge_index, pos=[[10, 60], [11, 60], [np.nan, np.nan]]), ax)
    lengths = [np.ptp(segment[:, 0]) for segment in ax.collections[0].get_segments()]
    np.testing.assert_allclose(lengths, [0.5, 0.5])


def test_sensors_are_dots(ax):
    plot_network(ROADS.sensors_to_edges(), ax, flow=[5, 6, 7], observed=[0, 1, 2])
    dots = ax.collections[-1]
    np.testing.assert_array_equal(dots.get_facecolors(), FLOW_COLORS(np.array([5, 6, 7]) / 7))
    np.testing.assert_array_equal(dots.get_offsets(), ROADS.pos)


def test_a_few_counters_stand_out_among_thousands_of_links(ax):
    nodes = np.arange(3001)
    long = Network(np.stack([nodes[:-1], nodes[1:]]), pos=np.c_[nodes % 60, nodes // 60] * 100)
    flow = np.r_[np.ones(2000), np.full(1000, np.nan)]
    plot_network(long, ax, flow=flow, counted=nodes[:-1] < 60)
    others, _, counted, dots = ax.collections
    assert (len(counted.get_segments()), len(dots.get_offsets())) == (1, 59)  # one link is long
    assert min(counted.get_linewidths()) > 3 * max(others.get_linewidths())
    assert others.get_colors()[-1, 3] < 0.5 < counted.get_colors()[0, 3]
    names = [text.get_text() for text in ax.get_legend().get_texts()]
    assert names == ["counted (60)", "estimated (1,940)", "no value (1,000)"]


def test_map_follows_the_real_shape(ax):
    bend = [[0, 0], [0, 500], [500, 500]]
    plot_network(Network([[0], [1]], edge_shape=(bend, [0, 3])), ax)
    np.testing.assert_allclose(ax.collections[0].get_segments()[0], bend, atol=3)


def test_no_colour_bar_without_its_marks(ax):
    network = Network(ROADS.edge_index, pos=[[0, 0], [100, 0], [np.nan, np.nan]])
    plot_network(network, ax, flow=[5], observed=[2], potential=[np.nan, np.nan, 1])
    assert ax.figure.axes == [ax]


def test_no_legend_covers_a_plot_or_its_title(backtest):
    figure = overview(backtest, METRICS, HISTORY, ROADS, flow=[1], observed=[0])
    figure.draw_without_rendering()
    named = [ax for ax in figure.axes if ax.get_legend()]
    assert len(named) == 4
    for ax in named:
        box = ax.get_legend().get_window_extent()
        assert ax.bbox.y1 <= box.y0 + 0.01 and box.y1 <= ax._left_title.get_window_extent().y0


def test_layout_draws_a_ring_as_a_circle_and_keeps_components_apart():
    ring = np.stack([np.arange(20), np.roll(np.arange(20), 1)])
    pos = layout(np.c_[ring, [20, 21]], num_nodes=23)
    radius = np.linalg.norm(pos - pos[:20].mean(axis=0), axis=1)
    np.testing.assert_allclose(radius[:20], 0.5 / np.sin(np.pi / 20))
    assert (radius[20:] > radius[0] + 1).all()
    assert len(np.unique(pos, axis=0)) == 23


def test_overview_keeps_users_text_as_text(backtest):
    network = Network(ROADS.edge_index)
    figure = overview(backtest, METRICS, HISTORY, network, flow=np.zeros(4), title=NOT_A_FORMULA)
    with pyplot.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg := io.StringIO(), format="svg")
    assert svg.getvalue().count(f">{NOT_A_FORMULA}</text>") == 3
    assert f">Forecast for edge {NOT_A_FORMULA}, 3 steps ahead</text>" in svg.getvalue()
