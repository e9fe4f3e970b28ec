import dataclasses
import json
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import chdir
from io import BytesIO, TextIOWrapper
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from torch_stden import Forecaster
from torch_stden.cli import demo
from torch_stden.cli.app import app, main
from torch_stden.datasets import simulate_city
from torch_stden.io import ReadOptions, read_forecast

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # as Python does for users
OPTIONS = "--time-col when --source-col a --target-col b --value-col n --history 4 --horizon 3"


def stden(line, status=0):
    result = CliRunner(env={"COLUMNS": "200"}).invoke(
        app, shlex.split(line), catch_exceptions=False
    )
    assert result.exit_code == status, result.output
    return result


def modules_after(line):
    code = "import sys, torch_stden.cli.app as cli; cli.app(standalone_mode=False)\n"
    code += "print(*sys.modules)"
    command = [sys.executable, "-c", code, *line.split()]
    result = subprocess.run(command, text=True, capture_output=True, check=True)
    assert "FutureWarning" not in result.stderr  # users can do nothing about a library's
    return set(result.stdout.split())


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    time = pd.date_range("2024-03-04", periods=240, freq="h")
    rng = np.random.default_rng(0)
    roads = [("007", "NA"), ("NA", "=A1"), ("=A1", "007")]
    rows = [(t, a, b, rng.poisson(10 + t.hour)) for t in time for a, b in roads]
    with chdir(folder):
        pd.DataFrame(rows, columns=["when", "a", "b", "n"]).to_csv("flows.csv", index=False)
        stden(f"fit flows.csv --out run --epochs 1 --accelerator cpu {OPTIONS}")
    return folder


@pytest.fixture(autouse=True)
def workplace(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(fitted, tmp_path / "moved"))


@pytest.fixture
def flows(workplace):
    return pd.read_csv("flows.csv", dtype={"a": str, "b": str}, keep_default_na=False)


def test_help_loads_no_heavy_library_and_lists_every_reading_option():
    assert not modules_after("--help") & {"torch", "pandas", "numpy"}
    text = stden("fit --help").output
    assert all(f"--{f.name.replace('_', '-')} " in text for f in dataclasses.fields(ReadOptions))


def test_predict_needs_no_options_and_no_training_library():
    loaded = modules_after("predict run flows.csv --out out.csv --potentials field.csv")
    assert not loaded & {"lightning", "torchmetrics", "matplotlib"}
    table, forecaster = read_forecast("out.csv"), Forecaster.load("run")
    assert set(table.source) == {"007", "NA", "=A1"}
    expected = forecaster.predict(forecaster.read("flows.csv"))
    pd.testing.assert_frame_equal(table, expected, check_dtype=False)
    assert len(pd.read_csv("field.csv")) == 3 * 3


def test_predict_names_new_and_absent_edges(flows):
    flows.replace({"a": {"007": "elsewhere"}}).to_csv("feed.csv", index=False)
    warnings = stden("predict run feed.csv --out out.csv").stderr
    assert "trained on: 'elsewhere->NA'" in warnings and "missing: '007->NA'" in warnings
    assert read_forecast("out.csv").edge.nunique() == 3


def test_evaluate_and_plot_need_only_the_run(tmp_path):
    folder = tmp_path / "moved"
    (folder / "flows.csv").rename(folder / "renamed.csv")
    metrics = json.loads((folder / "run/metrics.json").read_text())
    printed = stden("evaluate run").stdout
    assert f"{metrics['test']['mae']:#.4g}" in printed and "last value" in printed
    assert stden("evaluate run renamed.csv --out past.csv").stdout.startswith(printed)
    past = read_forecast("past.csv")
    assert (past.forecast - past.actual).abs().mean() == pytest.approx(metrics["test"]["mae"], 1e-5)
    stden("plot run")
    assert (folder / "run/overview.png").read_bytes().startswith(b"\x89PNG")
    stden("plot run --forecast past.csv --edge 'NA->=A1' --step 2 --out picture.svg")
    picture = (folder / "picture.svg").read_text("utf-8")
    assert "NA-&gt;=A1" in picture and "Wed 2024-03-13 22:00, step 2 of 3" in picture


def test_check_predict_and_report_name_a_counter_at_zero(flows):
    dead = (flows.a == "=A1") & (flows.when >= "2024-03-12")
    flows.assign(n=flows.n.mask(dead, 0)).to_csv("feed.csv", index=False)
    assert "2024-03-12 00:00:00 to 2024-03-13 23:00:00" in stden("check run feed.csv").stdout
    stden("check run feed.csv --out faults.csv")
    (fault,) = read_forecast("faults.csv").itertuples()
    assert (fault.edge, fault.kind, fault.start) == ("=A1->007", "zero", pd.Timestamp("2024-03-12"))
    assert "zero '=A1->007'" in stden("predict run feed.csv --out out.csv").stderr
    stden("report run feed.csv")
    assert "48.0" in Path("run/report.html").read_text("utf-8")


def test_an_id_outside_the_consoles_character_set_is_escaped(flows, monkeypatch):
    flows.assign(n=flows.n.mask(flows.a == "007")).replace("007", "Łódź").to_csv("pl.csv")
    console = TextIOWrapper(BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", console)
    monkeypatch.setattr(sys, "argv", f"stden inspect pl.csv {OPTIONS}".split())
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    with pytest.raises(SystemExit, match="0"):
        main()
    assert "\\u0141ód\\u017a" in console.buffer.getvalue().decode("cp1252")


def test_flags_win_over_the_config_file(tmp_path):
    config = "epochs: 5\nlr: 1e-3\nsplit: [2024-03-10, 2024-03-12]\nmodel: published\n"
    config += "model-options: {latent_dim: 2, rtol: 1e-2, atol: 1e-2}\nlimit_train_batches: 1\n"
    (tmp_path / "c.yaml").write_text(config)
    result = stden(f"fit flows.csv --out new --config ../c.yaml --epochs 1 {OPTIONS}")
    assert "Gradient share" in result.stdout
    forecaster = Forecaster.load("new")
    assert (len(forecaster.history), forecaster.training["lr"]) == (1, 0.001)
    assert forecaster.model.config["latent_dim"] == 2
    assert forecaster.backtest().time.min() == pd.Timestamp("2024-03-12")


def test_a_kept_start_never_misdates_another_file():
    flow = np.random.default_rng(0).poisson(9, (300, 2))
    for name, values in {"old": flow, "new": flow[200:]}.items():
        np.savez(f"{name}.npz", flow=values, edge_index=[[0, 1], [1, 0]])
    stden("fit old.npz --out bare --epochs 1 --start 2024-01-01 --step 1h")
    assert "2024-01-13 11:00" in stden("predict bare old.npz --out out.csv").stdout
    assert "--start" in stden("predict bare new.npz --out out.csv", status=2).stderr
    dated = stden("predict bare new.npz --start '2024-01-09 08:00' --out out.csv")
    assert "2024-01-13 11:00" in dated.stdout


def test_inspect_finds_gaps_and_dead_sensors(flows):
    flows = flows[~flows.when.str.startswith("2024-03-06")]
    flows.assign(n=flows.n.mask(flows.a == "007")).to_csv("holes.csv", index=False)
    lines = stden(f"inspect holes.csv {OPTIONS}").stdout.splitlines()
    facts = {line[:16].strip(): line[16:] for line in lines}
    assert facts["Size"].startswith("240 steps; 3 nodes, 3 edges")
    assert facts["Gaps"].endswith("24 steps from 2024-03-06 00:00:00")
    assert (facts["Step"], facts["Components"]) == ("1h", "1")
    assert facts["Dead sensors"] == "1: '007->NA'"
    assert facts["Gradient share"] == "100.0%"  # the two living edges form no cycle


def test_the_demo_says_that_it_is_simulated(monkeypatch, tmp_path):
    monkeypatch.setattr(demo, "simulate_city", lambda days, seed: simulate_city(2, 3, seed))
    (tmp_path / "moved/stden-demo").mkdir()
    assert stden("demo --epochs 1").stdout.count("simulated") == 2
    assert (tmp_path / "moved/stden-demo-2/overview.png").exists()
    assert "simulated" in stden("evaluate stden-demo-2").stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit nowhere.csv --out new", "nowhere.csv"),
        ("fit flows.csv --out run", "--overwrite"),
        ("fit flows.csv --out new --config flows.csv", "epochs: 10"),
        (f"fit flows.csv --out new {OPTIONS} --split 0.9 0.3", "add up"),
        (f"fit flows.csv --out new {OPTIONS} --lr -1", "--lr"),
        (f"fit flows.csv --out new {OPTIONS} --init-from nowhere", "run.json"),
        ("predict run coarse.csv --out out.csv", "2h"),
        ("predict run flows.csv --out out.csv --max-age 1h", "stale"),
        ("predict run flows.csv --out flows.csv", "one of the flow files"),
        ("predict run flows.csv --out out.doc", "unknown format"),
        ("evaluate nowhere", "run.json"),
        ("plot run --edge nothing", "no id 'nothing'"),
        ("plot run --forecast flows.csv", "not a forecast"),
        ("report run --out flows.csv", ".html"),
        ("check run flows.csv --out flows.csv", "one of the flow files"),
        ("plot run --step 4", "at most 3"),
        ("predict run flows.csv --out map.geojson", "coordinates"),
        ("evaluate nowhere --out past.geojson", "one forecast"),
        ("evaluate run --level 0.8", "--out"),
        ("plot run --out picture.doc", "picture format"),
    ],
)
def test_bad_input_gives_one_message_and_status_2(flows, line, message):
    flows[flows.index % 6 < 3].to_csv("coarse.csv", index=False)
    errors = stden(line, status=2).stderr
    assert errors.startswith("Error: ") and errors.count("\n") == 1 and message in errors
