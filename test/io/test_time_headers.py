import numpy as np
import pandas as pd
import pytest

from torch_stden.io import read_flows
from torch_stden.utils import InputError

HOURS = pd.date_range("2024-05-13", periods=48, freq="h")
COUNTS = np.arange(100, 148)


def day_rows(headers, **columns):
    table = pd.DataFrame(COUNTS.reshape(2, 24), columns=headers)
    return table.assign(date=["2024-05-13", "2024-05-14"], **columns)


def assert_hours(dataset, ids):
    assert dataset.ids == ids and dataset.time.equals(HOURS)
    np.testing.assert_array_equal(dataset.flow[:, 0, 0], COUNTS)


@pytest.mark.parametrize(
    "spell",
    [
        str,
        lambda h: str(h + 1),
        lambda h: f"H{h + 1:02}",
        lambda h: f"{h:02}00",
        lambda h: f"{h}-{h + 1}",
        lambda h: f"{(h + 1) % 24}:00",
        lambda h: f"{h:02}:00 - {h:02}:59",
        lambda h: f"{(h - 1) % 12 + 1} {'AP'[h // 12]}M",
        lambda h: f"_{(h - 1) % 12 + 1}_00_{h % 12 + 1}_00_{'ap'[(h + 1) // 12 % 2]}m",
    ],
)
def test_spellings(spell):
    assert_hours(read_flows(day_rows(list(map(spell, range(24))), site="a")), ["a"])


def test_numbered_columns_may_be_sensors():
    table = day_rows(range(24))
    with pytest.raises(InputError, match="--layout day-rows or --layout wide"):
        read_flows(table)
    assert_hours(read_flows(table, layout="day-rows", sensor_id="a"), ["a"])
    assert read_flows(table, layout="wide").flow.shape == (2, 24, 1)
    assert read_flows(table.assign(date=HOURS[:2])).flow.shape == (2, 24, 1)


def test_a_row_per_series_with_a_column_per_time(save):
    table = pd.DataFrame([COUNTS, COUNTS + 1], ["a", "b"], HOURS)
    assert_hours(read_flows(save(table.rename_axis("Place").reset_index())), ["a", "b"])


def test_the_name_of_a_file_gives_its_site_and_date(save, tmp_path):
    for day, counts in zip((13, 14), COUNTS.reshape(2, 24), strict=True):
        save(pd.DataFrame({"time": HOURS[:24].time, "count": counts}), f"elm_2024-05-{day}.csv")
    assert_hours(read_flows(tmp_path), ["elm"])


def test_files_that_follow_each_other_may_be_one_site(save, tmp_path):
    table = pd.DataFrame({"time": HOURS, "count": COUNTS})
    save(table[:24], "monday.csv")
    save(table[24:], "tuesday.csv")
    with pytest.raises(InputError, match=r"--sensor-id site.*--sensor-col file"):
        read_flows(tmp_path)
    assert_hours(read_flows(tmp_path, sensor_id="elm"), ["elm"])
    assert read_flows(tmp_path, sensor_col="file").ids == ["monday", "tuesday"]


def test_sites_that_follow_each_other_in_one_file():
    table = pd.DataFrame({"time": HOURS, "Ort": np.repeat(["a", "b"], 24), "count": COUNTS})
    with pytest.raises(InputError, match="--sensor-col Ort"):
        read_flows(table)


@pytest.mark.parametrize("spelling", ["H{}", "{0}-{0}", "{}"])
def test_rows_that_are_hours_already(spelling):
    table = pd.DataFrame({spelling.format(i): COUNTS for i in range(24)}, HOURS)
    assert read_flows(table).flow.shape == (48, 24, 1)


def test_a_flow_among_other_numbers_is_not_one_series_of_several():
    table = pd.DataFrame({"Day Class": 3, "Road Flow": COUNTS}, HOURS)
    with pytest.raises(InputError, match=r"--value-col, or give --layout wide"):
        read_flows(table)
