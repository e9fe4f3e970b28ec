import gc
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch_geometric.nn import GCNConv

from torch_stden import Forecaster
from torch_stden.nn import STDEN
from torch_stden.utils import InputError


def test_a_moved_run_forecasts_and_scores_the_same(quick, hourly, tmp_path):
    data = hourly(days=90)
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


def test_a_run_without_its_data_scores_and_history_still_forecasts(trained, data, tmp_path):
    trained.save(tmp_path)
    for name in ("holdout-1.npy", "history.csv"):
        (tmp_path / name).unlink()
    (tmp_path / "metrics.json").write_text('{"part": "te')
    with pytest.warns(UserWarning, match=r"metrics\.json cannot be read"):
        Forecaster.load(tmp_path)
    (tmp_path / "metrics.json").unlink()
    loaded = Forecaster.load(tmp_path)
    pd.testing.assert_frame_equal(loaded.predict(data), trained.predict(data))
    with pytest.raises(InputError, match="no observed value"):
        loaded.evaluate()


def test_overwriting_is_asked_for_and_spares_other_files(quick, trained, data, tmp_path):
    for name in ("notes.txt", "model-best.pt", "metrics-2024.json", ".0123abcd.checkpoint.ckpt"):
        (tmp_path / name).write_text("mine, but for what a killed fit has left")
    trained.save(tmp_path)
    other = quick(seed=1).fit(data)
    with pytest.raises(InputError, match="overwrite"):
        other.save(tmp_path)
    with pytest.raises(InputError, match="not a folder"):
        other.save(tmp_path / "notes.txt" / "run")
    other.save(tmp_path, overwrite=True)
    assert Forecaster.load(tmp_path).predict().equals(other.predict())
    ours = {"history.csv", "holdout-2.npy", "metrics.json", "model-2.pt", "run.json"}
    others = {"notes.txt", "model-best.pt", "metrics-2024.json"}
    assert {file.name for file in tmp_path.iterdir()} - {".lock"} == ours | others


def test_a_mapped_file_that_windows_keeps_is_removed_later(trained, tmp_path, monkeypatch):
    def unlink(path, unlink=Path.unlink):
        if path.suffix == ".npy":
            raise PermissionError(13, "The file is being used by another process")
        unlink(path)

    trained.save(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", unlink)
        Forecaster.load(tmp_path).save(tmp_path, overwrite=True)
    gc.collect()
    trained.save(tmp_path, overwrite=True)
    assert [file.name for file in tmp_path.glob("*.npy")] == ["holdout-3.npy"]


def test_loading_refuses_other_objects_and_later_formats(trained, tmp_path):
    with pytest.raises(InputError, match=r"no run\.json"):
        Forecaster.load(tmp_path)
    trained.save(tmp_path)
    torch.save({"weights": Path("an object")}, tmp_path / "model-1.pt")
    with pytest.raises(InputError, match="more than tensors"):
        Forecaster.load(tmp_path)
    (tmp_path / "run.json").write_text(json.dumps({"format_version": 3}))
    with pytest.raises(InputError, match="format version 3"):
        Forecaster.load(tmp_path)


def test_custom_parts_load_into_a_given_model(quick, data, tmp_path):
    def build():
        return STDEN(**data.model_sizes, latent_dim=4, ode_func=GCNConv(-1, 4))

    forecaster = quick(build()).fit(data, tmp_path)
    with pytest.raises(InputError, match="custom model"):
        Forecaster.load(tmp_path)
    with pytest.raises(InputError, match="need the same model"):
        Forecaster.load(tmp_path, STDEN(**data.model_sizes))
    assert Forecaster.load(tmp_path, build()).predict().equals(forecaster.predict())
