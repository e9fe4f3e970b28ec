import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import Callback

from torch_stden import Forecaster
from torch_stden.data import FlowDataset, Network
from torch_stden.datasets import simulate_city
from torch_stden.evaluation.batching import DeviceMover
from torch_stden.nn import STDEN, SolverError
from torch_stden.training.planning import make_recipe
from torch_stden.utils import InputError


def assert_same_weights(first, second):
    torch.testing.assert_close(first.model.state_dict(), second.model.state_dict(), rtol=0, atol=0)


class AtEpoch(Callback):
    def __init__(self, epoch, action):
        self.epoch, self.action = epoch, action

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        if (trainer.current_epoch + 1, index) == (self.epoch, 1):
            self.action(module.model)


class Killed(Exception):
    pass


def kill(model):
    raise Killed


def poison(model):
    for parameter in model.parameters():
        parameter.data.fill_(torch.nan)


def exhaust(model):
    def fail(*args):
        if model.training:
            raise SolverError("too many evaluations")

    model.encoder.register_forward_hook(fail)


@pytest.mark.parametrize("timestamps", [True, False])
def test_ten_days_are_enough_to_beat_the_baselines(timestamps):
    city = simulate_city(size=3, days=10)
    city = city if timestamps else city.replace(time=None)
    metrics = Forecaster(epochs=2, batch_size=32, enable_progress_bar=False).fit(city).metrics
    assert metrics["test"]["mae"] < min(scores["mae"] for scores in metrics["baselines"].values())
    assert ("same_time_yesterday" in metrics["baselines"]) == timestamps


def test_test_data_has_no_effect_on_training(quick, trained, data):
    flow = data.flow.copy()
    flow[data.windows("test").start + data.history :] = -999
    other = quick(epochs=3).fit(data.replace(flow=flow))
    assert_same_weights(trained, other)
    pd.testing.assert_frame_equal(other.backtest(data), trained.backtest(data))


@pytest.mark.parametrize("horizon", [3, 30])
def test_later_flows_have_no_effect_on_a_forecast(quick, hourly, horizon):
    data = hourly(horizon=horizon)
    forecaster, last = quick().fit(data), data.windows("test")[5] + data.history - 1

    def forecast(first_changed):
        flow = data.flow.copy()
        flow[first_changed:] = 999
        return forecaster.predict(data.replace(flow=flow), data.time[last]).drop(columns="actual")

    assert forecast(last + 1).equals(forecast(len(data.flow)))
    assert not forecast(last).equals(forecast(len(data.flow)))


def test_fit_is_seeded_and_leaves_no_trace(quick, trained, data, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    state = torch.get_rng_state()
    assert_same_weights(quick(max_epochs=3).fit(data), trained)
    assert not quick(epochs=3, seed=1).fit(data).predict().equals(trained.predict())
    assert torch.equal(state, torch.get_rng_state())
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")
    assert list(trained.history) == ["epoch", "train_loss", "val_mae", "seconds"]


def test_early_stopping_keeps_the_best_epoch(quick, data):
    def spoil(model):
        for parameter in model.parameters():
            parameter.data.add_(0.3).requires_grad_(False)

    options = {"epochs": 9, "patience": 2, "callbacks": AtEpoch(2, spoil)}
    forecaster = quick(**options).fit(data)
    assert forecaster.history.epoch.tolist() == [1, 2, 3]
    forecaster.predictor.mix = None  # the history is the model's alone
    assert forecaster.evaluate(part="val")["val"]["mae"] == pytest.approx(
        forecaster.history.val_mae[0]
    )


@pytest.mark.parametrize("fault", [poison, exhaust])
def test_divergence_stops_and_keeps_the_best_weights(quick, data, tmp_path, fault):
    with pytest.warns(UserWarning, match="diverged.*epoch 1"):
        history = quick(epochs=5, callbacks=AtEpoch(2, fault)).fit(data, tmp_path).history
    assert len(history) == 2
    loaded = Forecaster.load(tmp_path)
    loaded.predictor.mix = None  # the history is the model's alone
    scores = loaded.evaluate(part="val")
    assert scores["val"]["mae"] == pytest.approx(history.val_mae[0])
    with pytest.raises(InputError, match=r"diverged.*lower 'lr'"):
        quick(callbacks=AtEpoch(1, fault)).fit(data)


@pytest.mark.parametrize("options", [{}, {"patch_edges": 2}, {"model": "published"}], ids=str)
def test_a_resumed_run_ends_as_an_uninterrupted_one(quick, data, tmp_path, options):
    options = {"epochs": 3, "model_options": {"ode_method": "euler"}, **options}
    with pytest.raises(Killed):
        quick(**options, callbacks=AtEpoch(2, kill)).fit(data, tmp_path, resume=True)
    with pytest.raises(InputError, match="resume"):
        quick(**options).fit(data, tmp_path)
    with pytest.raises(InputError, match="seed 0, not 1"):
        quick(**options, seed=1).fit(data, tmp_path, resume=True)
    with pytest.raises(InputError, match="checksum"):
        quick(**options).fit(data.replace(flow=data.flow + 1), tmp_path, resume=True)
    resumed = quick(**options, callbacks=AtEpoch(1, kill)).fit(data, tmp_path, resume=True)
    whole = quick(**options).fit(data)
    assert_same_weights(resumed, whole)
    assert resumed.history.iloc[:, :3].equals(whole.history.iloc[:, :3])
    assert not (tmp_path / "checkpoint.ckpt").exists()
    assert_same_weights(quick(**options).fit(data, tmp_path, resume=True), whole)


def test_warm_start_matches_edges_by_id(quick, trained, data, tmp_path):
    trained.save(tmp_path)
    network = Network([[1, 0, 3], [2, 1, 2]], "abcd", edge_id=["=A1", "007", "new"])
    changed = data.replace(flow=data.flow[:, [1, 0, 2]], network=network, observed=None)
    after = quick(lr=1e-12).fit(changed, init_from=tmp_path).model.state_dict()
    for key, before in trained.model.state_dict().items():
        if key.endswith("edge_embedding.weight"):
            before = torch.stack([before[1], before[0], before.mean(0)])
        torch.testing.assert_close(after[key], before)
    with pytest.raises(InputError, match="same horizon"):
        quick().fit(data.replace(horizon=2), init_from=trained)
    with pytest.warns(UserWarning, match="too good"):
        quick().fit(data.replace(split=(0.3, 0.1)), init_from=trained)


def test_an_empty_test_part_is_scored_on_validation(quick, hourly, tmp_path):
    data = hourly(split=("2024-04-03", "2030-01-01"))
    quick().fit(data, tmp_path)
    forecaster = Forecaster.load(tmp_path)
    assert forecaster.metrics["part"] == "val" and "test" not in forecaster.metrics
    assert forecaster.backtest().time.min() == pd.Timestamp("2024-04-03")
    assert forecaster.backtest(hourly(days=21)).time.min() == data.time[-1] + data.step


def test_each_channel_has_its_own_scale_sign_and_scores(quick, data):
    flow = np.concatenate([data.flow * 0, -data.flow / 100, data.flow], 2)
    both = data.replace(
        flow=flow, channels=["dull", "signed", "count"], targets=["count", "signed"]
    )
    forecaster = quick().fit(both)
    scores = {name: s["test"]["mae"] for name, s in forecaster.metrics["channels"].items()}
    assert scores["count"] == forecaster.metrics["test"]["mae"]
    assert scores["signed"] == pytest.approx(scores["count"] / 100, 0.3)
    lowest = forecaster.backtest().groupby("channel", observed=True).q05.min()
    assert lowest["count"] == 0 and lowest["signed"] < -0.5
    shuffled = both.replace(flow=flow[..., ::-1], channels=both.channels[::-1])
    pd.testing.assert_frame_equal(forecaster.predict(shuffled), forecaster.predict(both))
    with pytest.raises(InputError, match="lack the run's channel"):
        forecaster.predict(data)


def test_dead_edges_and_empty_batches_give_no_nan(quick, hourly):
    data = hourly()
    data.flow[:, 2] = data.flow[20:300] = np.nan
    forecaster = quick(batch_size=4, limit_train_batches=10).fit(data)
    assert forecaster.backtest(part="all").drop(columns="actual").notna().all(axis=None)
    assert forecaster.metrics["edges"]["mae"][2] is None


@pytest.mark.parametrize(
    ("options", "changes", "message"),
    [
        ({"latent_dim": 3}, {}, "model_options"),
        ({"model_options": {"width": 3}}, {}, "no setting 'width'"),
        ({"epochs": "many"}, {}, "whole number"),
        ({"accelerator": "abacus"}, {}, "abacus"),
        ({"model": STDEN(history=4, horizon=9)}, {}, "horizon=9"),
        ({}, {"split": (0.9, 0)}, "no validation window.*Leave out 'split'"),
        ({}, {"horizon": 300}, "at least 604 steps, or horizon=238"),
        ({}, {"flow": np.full((480, 5), np.nan)}, "no observed value"),
    ],
)
def test_bad_settings_are_named(quick, data, options, changes, message):
    with pytest.raises(InputError, match=message):
        quick(**options).fit(data.replace(**changes))


def test_bfloat16_trains_about_as_well(quick, trained, data):
    forecaster = quick(epochs=3, precision="bf16-mixed").fit(data)
    assert forecaster.metrics["test"]["mae"] == pytest.approx(trained.metrics["test"]["mae"], 0.05)


def test_a_large_network_gets_smaller_batches_and_then_patches():
    def plan(edges):
        chain = torch.arange(edges + 1).unfold(0, edges, 1)
        recipe, patch = make_recipe(STDEN(), FlowDataset(np.zeros((1, edges)), chain), {}, None)
        return recipe.batch_size, patch

    assert plan(400) == (6, None)
    assert plan(75_000) == (1, None)
    size, patch = plan(200_000)
    assert size > 1 and size * patch < 100_000


def test_the_graph_moves_to_the_device_once(data):
    move = DeviceMover()
    first, second = (move(data.batch([window]), torch.device("meta")) for window in (0, 1))
    assert first.edge_index is second.edge_index and first.edge_index.is_meta
    assert first.edge_flow is not second.edge_flow and not data.graph.edge_index.is_meta


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_run_from_a_gpu_forecasts_alike_on_the_cpu(quick, data, tmp_path):
    options = {"epochs": 2, "accelerator": "gpu"}
    with pytest.raises(Killed):
        quick(**options, callbacks=AtEpoch(2, kill)).fit(data, tmp_path)
    forecaster = quick(**options).fit(data, tmp_path, resume=True)
    assert next(forecaster.model.parameters()).is_cuda
    on_cpu = Forecaster.load(tmp_path).predict()
    pd.testing.assert_frame_equal(on_cpu, forecaster.predict(), atol=1e-2)


@pytest.mark.parametrize("columns", [[0], [0, 1]])
def test_one_step_and_one_edge_are_scored(quick, hourly, columns, tmp_path):
    dataset = hourly(history=1, horizon=1)
    dataset = dataset.replace(flow=dataset.flow[:, columns], observed=columns)
    forecaster = quick().fit(dataset, tmp_path)
    table = forecaster.backtest()
    mae = (table.forecast - table.actual).abs().mean()
    assert forecaster.metrics["test"]["horizon"]["mae"] == [pytest.approx(mae, rel=1e-4)]
    assert len(Forecaster.load(tmp_path).predict()) == len(columns)
