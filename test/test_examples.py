"""Runs every example as a user would: with no arguments, from another folder."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))
# These start copies of the main script, which under pytest would be pytest.
STARTS_PROCESSES = re.compile(r"\bdevices\b|\bmultiprocessing\b")


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example_reports_its_results(example, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    if STARTS_PROCESSES.search(example.read_text(encoding="utf-8")):
        subprocess.run([sys.executable, example], check=True, timeout=600)
    else:
        monkeypatch.setattr(sys, "argv", [str(example)])
        runpy.run_path(str(example), run_name="__main__")
    assert re.search(r"\d", capfd.readouterr().out)
