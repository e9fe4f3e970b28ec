import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch_geometric.nn import GCNConv

from torch_stden import Forecaster
from torch_stden.forecasting import run_folder
from torch_stden.nn import STDEN
from torch_stden.utils import InputError


def test_a_moved_run_forecasts_and_scores_the_same(quick, hourly, tmp_path):
    data = hourly(days=30)
    trained = quick().fit(data)
    trained.save(tmp_path / "here")
    loaded = Forecaster.load(shutil.move(tmp_path / "here", tmp_path / "there"))
    assert len(loaded.dataset.flow) < len(data.flow)
    for part in ("val", "test"):
        assert loaded.evaluate(part=part) == trained.evaluate(data, part)
    pd.testing.assert_frame_equal(loaded.predict(data), trained.predict(data))
    pd.testing.assert_frame_equal(loaded.history, trained.history)
    loaded.save(tmp_path / "there", overwrite=True)
    assert Forecaster.load(tmp_path / "there").evaluate() == trained.metrics


def test_a_run_without_its_data_still_forecasts(trained, data, tmp_path):
    trained.save(tmp_path)
    (tmp_path / "holdout-1.npy").unlink()
    loaded = Forecaster.load(tmp_path)
    pd.testing.assert_frame_equal(loaded.predict(data), trained.predict(data))
    with pytest.raises(InputError, match="no observed value"):
        loaded.evaluate()


def test_overwriting_is_asked_for_atomic_and_spares_other_files(
    quick, trained, data, tmp_path, monkeypatch
):
    (tmp_path / "notes.txt").write_text("mine")
    trained.save(tmp_path)
    other = quick(seed=1).fit(data)
    with pytest.raises(InputError, match="--overwrite"):
        other.save(tmp_path)
    with pytest.raises(InputError, match="not a folder"):
        other.save(tmp_path / "notes.txt" / "run")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(run_folder, "write_table", lambda *_: 1 / 0)  # after the new weights
        other.save(tmp_path, overwrite=True)
    assert Forecaster.load(tmp_path).predict().equals(trained.predict())
    other.save(tmp_path, overwrite=True)
    assert Forecaster.load(tmp_path).predict().equals(other.predict())
    files = "history.csv holdout-2.npy metrics.json model-2.pt notes.txt run.json"
    assert sorted(file.name for file in tmp_path.iterdir()) == files.split()


def test_loading_refuses_other_objects_and_later_formats(trained, tmp_path):
    with pytest.raises(InputError, match=r"no run\.json"):
        Forecaster.load(tmp_path)
    trained.save(tmp_path)
    torch.save({"weights": Path("an object")}, tmp_path / "model-1.pt")
    with pytest.raises(InputError, match="more than tensors"):
        Forecaster.load(tmp_path)
    (tmp_path / "run.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match="format version 2"):
        Forecaster.load(tmp_path)


def test_custom_parts_load_into_a_given_model(quick, data, tmp_path):
    def build():
        return STDEN(**data.model_sizes, latent_dim=4, ode_func=GCNConv(-1, 4))

    forecaster = quick(build()).fit(data, tmp_path)
    with pytest.raises(InputError, match="custom model parts"):
        Forecaster.load(tmp_path)
    with pytest.raises(InputError, match="need the same model"):
        Forecaster.load(tmp_path, STDEN(**data.model_sizes))
    assert Forecaster.load(tmp_path, build()).predict().equals(forecaster.predict())
