"""A researcher's own model, loss, logger and checkpoints."""

import pandas as pd
import pytest
import torch
import yaml
from lightning.pytorch.callbacks import Callback, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger

from torch_stden import Forecaster
from torch_stden.utils import InputError


class Constant(torch.nn.Module):
    def __init__(self, horizon=3):
        super().__init__()
        self.value, self.horizon = torch.nn.Parameter(torch.zeros(5, 1, 1)), horizon

    def forward(self, batch):
        assert "edge_target" not in batch
        return self.value.expand(len(batch.edge_flow), -1, self.horizon, -1)


def pinball_80(forecast, target):
    return (0.8 * (target - forecast)).maximum(0.2 * (forecast - target))


@pytest.mark.parametrize(("loss", "quantile"), [(None, 0.5), (pinball_80, 0.8)])
def test_any_module_is_trained_by_its_loss_and_shares_scores_and_intervals(
    quick, trained, data, tmp_path, loss, quantile
):
    options = {"lr": 0.1, "weight_decay": 0, "masking": 0, "epoch_steps": 100}
    forecaster = quick(Constant(), loss=loss, **options).fit(data, tmp_path)
    table = forecaster.backtest(part="train").dropna()
    busy = table[table.edge == "007"]
    assert (busy.actual < busy.forecast).mean() == pytest.approx(quantile, abs=0.05)
    assert forecaster.metrics["baselines"] == trained.metrics["baselines"]
    assert forecaster.metrics["test"]["coverage_90"] == pytest.approx(0.9, abs=0.06)
    assert Forecaster.load(tmp_path, Constant()).predict().equals(forecaster.predict())
    with pytest.raises(InputError, match="custom model"):
        Forecaster.load(tmp_path)
    with pytest.raises(InputError, match="Only an STDEN has potentials"):
        forecaster.potentials()


def test_a_wrong_shape_is_named(quick, data):
    with pytest.raises(InputError, match=r"must return the shape \[64, 5, 3, 1\]"):
        quick(Constant(horizon=1)).fit(data)


def test_loggers_and_checkpoints_work(quick, data, tmp_path):
    logger, best = CSVLogger(tmp_path), ModelCheckpoint(tmp_path, monitor="val_mae")
    forecaster = quick(epochs=2, lr=0.004, logger=logger, callbacks=best).fit(data)
    folder = tmp_path / "lightning_logs" / "version_0"
    logged = pd.read_csv(folder / "metrics.csv")
    for name in ("train_loss", "val_mae"):
        assert logged[name].dropna().tolist() == pytest.approx(forecaster.history[name].tolist())
    settings = yaml.safe_load((folder / "hparams.yaml").read_text())
    assert (settings["lr"], settings["model"]["latent_dim"]) == (0.004, 16)
    saved = torch.load(best.best_model_path)["state_dict"]
    for name, weight in forecaster.model.state_dict().items():
        assert saved[f"model.{name}"].equal(weight)


def test_the_mean_of_the_epochs_is_kept_where_it_beats_each(quick, data):
    class Offset(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.offset = torch.nn.Parameter(torch.zeros(()))

        def forward(self, batch):
            return batch.edge_profile[:, :, -3:] + self.offset

    class Overshoot(Callback):
        def on_validation_batch_start(self, trainer, module, *_):
            module.model.offset.data.fill_([-0.5, 0.6, 3][trainer.current_epoch])

    forecaster = quick(Offset(), epochs=3, callbacks=Overshoot()).fit(data)
    assert forecaster.model.offset.item() == pytest.approx((0.6 - 0.5) / 2, abs=1e-6)
    scores = forecaster.evaluate(part="val")["val"]
    assert scores["mae"] == pytest.approx(forecaster.history.val_mae.min())
