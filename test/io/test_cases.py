"""Invented tables in the shapes that agencies publish, each beside its right reading."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from torch_stden.io import read_flows
from torch_stden.utils import InputError

pytestmark = pytest.mark.filterwarnings("ignore:.*no graph was given", "ignore:.*only negative")

FOLDER = Path(__file__).parent / "cases"
OPTIONS = {
    "day-rows-quarter-columns": {"sensor_col": "Approach"},
    "day-rows-hour-span-columns": {"edge_col": "Segment ID,Direction"},
    "file-per-site": {"value_col": "Road Flow"},
    "id-is-site-plus-direction": {"sensor_col": "point_no,heading", "value_col": "all_vehicles"},
    "lane-rows-with-subtotal-rows": {
        "sensor_col": "Punkt",
        "value_col": "Antall",
        "where": "Spor=Sum",
    },
    "one-site-with-side-columns": {"value_col": "Main Flow (veh/5 min)"},
    "period-ending-resampled": {"stamp": "end", "resample": "1D"},
    "yymmdd-hours-1-to-24": {
        "sensor_col": "Stelle",
        "time_col": "Tag,Std",
        "time_format": "%y%m%d %H",
        "value_col": "Kfz_hin,Kfz_her",
    },
    "time-in-five-columns": {"time_col": "Yr,M,D,HH,MM"},
    "date-plus-seconds": {"sensor_col": "detid", "time_col": "day,interval"},
    "span-stamps": {"header_pattern": "{source} > {target} [MW]", "timezone": "Europe/Paris"},
    "alternate-hours-lost": {"step": "1h"},
}
CASES = sorted(path.name for path in FOLDER.iterdir())


def source(case):
    return next(path for path in (FOLDER / case).iterdir() if path.name != "expected.csv")


def assert_right(case, dataset):
    expected = pd.read_csv(FOLDER / case / "expected.csv", dtype={"id": str})
    expected = expected.pivot(index="time", columns="id", values="value").dropna(how="all")
    ids, flow = dataset.ids, dataset.flow.reshape(len(dataset.flow), -1)
    if len(dataset.channels) > 1:
        ids = [f"{name} {channel}" for name in ids for channel in dataset.channels]
    found = pd.DataFrame(flow, dataset.time.astype(str), ids).dropna(how="all")
    assert list(map(pd.Timestamp, found.index)) == list(map(pd.Timestamp, expected.index))
    assert sorted(ids) == sorted(expected.columns)
    np.testing.assert_array_equal(found[expected.columns], expected)


@pytest.mark.parametrize("case", CASES)
def test_right_reading(case):
    dataset = read_flows(source(case), **OPTIONS.get(case, {}))
    assert_right(case, dataset)
    assert_right(case, read_flows(source(case), dataset.network, **dataset.options))


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("day-rows-quarter-columns", {}),
        ("day-rows-hour-span-columns", {}),
        ("id-is-site-plus-direction", {"sensor_col": "point_no", "value_col": "all_vehicles"}),
        ("lane-rows-with-subtotal-rows", {"sensor_col": "Punkt", "value_col": "Antall"}),
        (
            "lane-rows-with-subtotal-rows",
            {"sensor_col": "Punkt", "value_col": "Antall", "aggregate": "sum"},
        ),
        ("alternate-hours-lost", {}),
    ],
)
def test_the_advised_option_gives_the_right_values(case, options):
    with pytest.raises(InputError) as refusal:
        read_flows(source(case), **options)
    flag, value = shlex.split(re.search(r"--.*(?=\.$)", str(refusal.value))[0])
    dataset = read_flows(source(case), **{**options, flag[2:].replace("-", "_"): value})
    right = read_flows(source(case), **OPTIONS[case])
    np.testing.assert_array_equal(np.sort(dataset.flow, 1), np.sort(right.flow, 1))


def test_without_options_the_direction_is_named():
    with pytest.raises(InputError, match=r"'heading'.*--sensor-col"):
        read_flows(source("id-is-site-plus-direction"))


@pytest.mark.parametrize("case", ["time-in-five-columns", "date-plus-seconds"])
def test_usual_names_need_no_options(case):
    assert_right(case, read_flows(source(case)))
