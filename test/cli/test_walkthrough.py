"""Runs the walk-through as its reader would, but for one epoch."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from torch_stden.cli.app import app
from torch_stden.io import read_forecast

PAGE = (Path(__file__).parents[2] / "docs/walkthrough.md").read_text("utf-8")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_agency_file_becomes_a_forecast_a_map_and_a_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], {})
    for line in re.findall(r"^stden (.*)", PAGE, re.MULTILINE):
        arguments = line.split() + ["--epochs", "1"] * line.startswith("fit")
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output

    links, counts = (pd.read_csv(f"{name}.csv", dtype=str) for name in ("links", "counts"))
    forecast, totals = read_forecast("tomorrow.csv"), read_forecast("totals.csv")
    tomorrow = pd.Timestamp(counts.Date.max()) + pd.Timedelta(days=1)
    assert set(forecast.time) == set(pd.date_range(tomorrow, periods=24, freq="h"))
    assert set(totals.time) == {tomorrow}
    assert set(forecast.edge[forecast.counted]) == set(counts.Link) < set(links.Link)
    features = json.loads(Path("tomorrow.geojson").read_bytes())["features"]
    assert sorted(feature["properties"]["edge"] for feature in features) == list(links.Link)
    assert features[0]["properties"]["time_9"].endswith("T08:00:00")
    assert "(estimated)" in Path("report.html").read_text("utf-8")
    assert "silent" in set(pd.read_csv("faults.csv").kind)
