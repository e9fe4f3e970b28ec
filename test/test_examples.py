"""Runs every example as a user would: with no arguments, from another folder."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))
# These start copies of the main script, which under pytest would be pytest.
STARTS_PROCESSES = re.compile(r"\bdevices\b|\bmultiprocessing\b")


def numbers(out, label):
    """The numbers that follow ``label`` on its line."""
    rest = re.search(rf"{label}(.*)", out, re.MULTILINE)[1]
    return [float(number) for number in re.findall(r"\d+\.?\d*(?:e[-+]\d+)?", rest)]


def beats_the_last_value(label):
    return lambda out, _: 0 < numbers(out, label)[0] < numbers(out, "^last.value")[0]


def halves_the_error_of_a_constant(out, names):
    flow = names["dataset"].flow
    return numbers(out, "one epoch:")[0] < np.nanmean(abs(flow - np.nanmedian(flow))) / 2


def buys_accuracy_with_evaluations(out, _):
    loose, tight = numbers(out, "^1e-01"), numbers(out, "^1e-07")
    return tight[0] > loose[0] and tight[1] < min(loose[1], 1e-5)


def learns_from_the_graph(out, _):
    before, after = numbers(out, "random roads:")
    supervised, majority = numbers(out, "^supervised")[0], numbers(out, "^majority")[0]
    return after > before and supervised > majority + 0.1


CLAIMS = {
    "layers_in_a_gnn": lambda out, _: numbers(out, "members:")[0] > 0.6,  # of four classes
    "own_csv": beats_the_last_value("^STDEN"),
    "pems_benchmark": beats_the_last_value("^STDEN"),
    "plain_loop": halves_the_error_of_a_constant,
    "published_model": buys_accuracy_with_evaluations,
    "road_embeddings": learns_from_the_graph,
    "sampled_training": beats_the_last_value("test MAE:"),
}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example_shows_what_it_claims(example, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    names = {}
    if STARTS_PROCESSES.search(example.read_text(encoding="utf-8")):
        subprocess.run([sys.executable, example], check=True, timeout=600)
    else:
        monkeypatch.setattr(sys, "argv", [str(example)])
        names = runpy.run_path(str(example), run_name="__main__")
    out = capfd.readouterr().out
    assert CLAIMS[example.stem](out, names), out
