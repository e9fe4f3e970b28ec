import os

import openpyxl
import pandas as pd
import pytest

from torch_stden.io import atomic_path, read_forecast, write_table
from torch_stden.utils import InputError

IDS = ["=A1", "-12#0", "@x", "'=A1", "007", "-5", "NA", "#N/A"]
TIMES = pd.date_range("2024-10-27", periods=len(IDS), freq="h", tz="Europe/Paris")
FRAME = pd.DataFrame({"time": TIMES, "edge": pd.Categorical(IDS), "forecast": -1.5})


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    write_table(FRAME, tmp_path / "a.csv")
    rows = [line.split(",")[1:] for line in (tmp_path / "a.csv").read_text().splitlines()[1:]]
    assert rows == [[e, "-1.5"] for e in ("'=A1", "'-12#0", "'@x", "''=A1", *IDS[4:])]
    write_table(FRAME, tmp_path / "a.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet["B"][1:]] == [(e, "s") for e in IDS]
    assert sheet["C2"].value == -1.5


@pytest.mark.parametrize("name", ["a.csv", "a.tsv.gz", "a.parquet", "a.xlsx"])
def test_round_trip(tmp_path, name):
    write_table(FRAME[:-1], tmp_path / "new" / name)
    frame = read_forecast(tmp_path / "new" / name)
    assert frame["edge"].tolist() == IDS[:-1]
    assert frame["time"].tolist() == TIMES[:-1].tz_convert(frame["time"].dt.tz).tolist()


def test_separators_and_gaps_in_cells(tmp_path):
    frame = pd.DataFrame({"edge": ['a,"b"', None], "=q": [float("nan"), 0.1]})
    write_table(frame.astype({"=q": "float32"}), tmp_path / "a.csv")
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "a.csv"), frame.rename(columns={"=q": "'=q"})
    )


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as partial:
        partial.write_text("ne")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    with pytest.raises(InputError, match="cannot be written"):
        write_table(FRAME, path / "below.csv")
    with pytest.raises(InputError, match="unknown format"):
        write_table(FRAME, tmp_path / "a.doc")


def test_only_abandoned_temporary_files_are_cleared(tmp_path):
    abandoned, others = ".0123abcd.a[1].csv", [".4567abcd.a[1].csv", ".0123abcd.b.csv"]
    for name in (abandoned, *others):
        (tmp_path / name).touch()
    for name in (abandoned, others[1]):
        os.utime(tmp_path / name, (0, 0))
    write_table(FRAME, tmp_path / "a[1].csv")
    assert {file.name for file in tmp_path.iterdir()} == {"a[1].csv", *others}
