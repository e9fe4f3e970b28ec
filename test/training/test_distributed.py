"""Two real processes against one. This file is also the script that those processes run."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from lightning.pytorch import Callback

from torch_stden import Forecaster
from torch_stden.data import FlowDataset
from torch_stden.nn import STDEN


class Gradients(Callback):
    def __init__(self):
        self.steps = []

    def on_after_backward(self, trainer, module):
        self.steps.append(torch.cat([p.grad.flatten() for p in module.model.parameters()]))


def fit(out, devices):
    rng = np.random.default_rng(0)
    flow = rng.poisson(20, (56, 4)).astype(np.float32)
    flow[rng.random(flow.shape) < 0.3] = np.nan  # so the processes see unequal numbers of targets
    ring = torch.tensor([[0, 1, 2, 3], [1, 2, 3, 0]])
    data = FlowDataset(flow, ring, history=4, horizon=3, split=(0.54, 0.22))
    # The last step has one window, so the second process has none.
    assert (len(data.windows("train")), len(data.windows("val"))) == (25, 9)
    gradients = Gradients()
    options = {"epochs": 2, "masking": 0, "accelerator": "cpu", "callbacks": gradients}
    # No dropout, as each process draws its own. No real steps, as Adam magnifies rounding errors.
    model, options["lr"] = STDEN(**data.model_sizes, embedding_dropout=0), 1e-12
    torch.manual_seed(0)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    forecaster = Forecaster(model, batch_size=8 // devices, devices=devices, **options).fit(
        data, out
    )
    return forecaster, torch.stack(gradients.steps)


def test_two_processes_give_the_gradients_and_metrics_of_one(tmp_path):
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    env = {**os.environ, "MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": loopback}
    subprocess.run([sys.executable, __file__], cwd=tmp_path, env=env, check=True, timeout=300)
    single, expected = fit(None, 1)
    for rank in (0, 1):
        gradients = torch.load(tmp_path / f"gradients{rank}.pt")
        torch.testing.assert_close(gradients, expected, rtol=1e-4, atol=1e-6)
    double = Forecaster.load(tmp_path / "run")
    for column in ("train_loss", "val_mae"):
        np.testing.assert_allclose(double.history[column], single.history[column], rtol=1e-6)
    for name in ("mae", "rmse", "pinball"):
        assert double.metrics["test"][name] == pytest.approx(single.metrics["test"][name], 1e-4)
    assert sorted(path.name for path in tmp_path.glob("[rs]*")) == ["run", "saved0"]


if __name__ == "__main__":
    forecaster, gradients = fit("run", 2)
    rank = torch.distributed.get_rank()
    forecaster.save(f"saved{rank}")
    torch.save(gradients, f"gradients{rank}.pt")
