"""A run of format version 1 must always load and forecast the same. Never regenerate it."""

from pathlib import Path

import pandas as pd
import pytest

from torch_stden import Forecaster
from torch_stden.io import read_forecast

RUN = Path(__file__).parents[1] / "saved_run_v1"


def test_a_version_1_run_forecasts_and_scores_as_when_it_was_saved():
    forecaster = Forecaster.load(RUN)
    forecast = forecaster.predict(forecaster.read(RUN / "simulated_feed.csv"))
    expected = read_forecast(RUN / "expected_forecast.csv")
    assert forecast.pop("mean").equals(forecast["forecast"])
    pd.testing.assert_frame_equal(forecast, expected, check_dtype=False, rtol=1e-4, atol=1e-3)
    saved = forecaster.metrics["test"]["mae"]
    assert forecaster.evaluate()["test"]["mae"] == pytest.approx(saved, rel=1e-4)
