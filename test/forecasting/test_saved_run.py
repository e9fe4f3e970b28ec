"""A run of a released format must always load and forecast the same. Never regenerate one."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from torch_stden import Forecaster
from torch_stden.io import read_forecast

VERSION_1, VERSION_2 = (Path(__file__).parents[1] / f"saved_run_v{number}" for number in (1, 2))


@pytest.mark.parametrize("run", [VERSION_1, VERSION_2], ids=lambda run: run.name)
def test_a_run_forecasts_and_scores_as_when_it_was_saved(run):
    forecaster = Forecaster.load(run)
    forecast = forecaster.predict(forecaster.read(run / "simulated_feed.csv"))
    if run == VERSION_1:
        assert forecast.pop("mean").equals(forecast["forecast"])
    expected = read_forecast(run / "expected_forecast.csv")
    pd.testing.assert_frame_equal(forecast, expected, check_dtype=False, rtol=1e-4, atol=1e-3)
    saved = forecaster.metrics["test"]["mae"]
    assert forecaster.evaluate()["test"]["mae"] == pytest.approx(saved, rel=1e-4)


def test_a_version_2_run_keeps_its_levels_and_totals():
    totals = Forecaster.load(VERSION_2).predict(level=0.8, total="3h")
    expected = read_forecast(VERSION_2 / "expected_totals.csv")
    pd.testing.assert_frame_equal(totals, expected, check_dtype=False, rtol=1e-4, atol=1e-3)


def test_a_version_1_run_resamples_its_feed_as_its_training_data_was(tmp_path):
    """Multiples of 2 at half hours now count as hourly rates, but that release summed them."""
    run = shutil.copytree(VERSION_1, tmp_path / "run")
    settings = json.loads((run / "run.json").read_text())
    settings["data"]["options"] = {"resample": "1h"}
    (run / "run.json").write_text(json.dumps(settings))
    halves = 2 * pd.read_csv(run / "simulated_feed.csv", index_col="time").fillna(0).head(20)
    halves.index = pd.date_range("2024-04-15", periods=20, freq="30min", name="time")
    feed = Forecaster.load(run).read(halves.reset_index())
    assert feed.flow.sum() == halves.sum().sum()
