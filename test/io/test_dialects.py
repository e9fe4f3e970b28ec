import csv
import re

import pandas as pd
import pytest

from torch_stden.io import read_flows
from torch_stden.utils import InputError


def with_line(text, line, at=3):
    lines = text.splitlines(keepends=True)
    return "".join([*lines[:at], line, *lines[at:]])


SPELLINGS = {
    "semicolons and a decimal comma": lambda t: re.sub(
        r"\.5$", ",5", t.replace(",", ";"), flags=re.M
    ),
    "thousands points": lambda t: re.sub(
        r";(\d)(\d{3}),", r";\1.\2,", SPELLINGS["semicolons and a decimal comma"](t)
    ),
    "thousands commas": lambda t: re.sub(r",(\d)(\d{3}\.5)", r',"\1,\2"', t),
    "pipes": lambda t: t.replace(",", "|"),
    "padding": lambda t: t.replace(",", " , "),
    "titles": lambda t: "Counts, May,,,\n# Exported: 2024-06-01\nDate,2024-06-01\n\n" + t,
    "59 titles": lambda t: "Counts, as published\n" * 59 + t.replace(",", ";"),
    "a last row of totals": lambda t: t + "Total,,,,24096\n",
    "no last line end": lambda t: t.rstrip(),
    "separator hint": lambda t: "sep=;\n" + t.replace(",", ";"),
    "empty rows": lambda t: with_line(t, "\n   \n,,,,\n") + ",,,,\n\n",
    "trailing separators": lambda t: t.replace(".5\n", ".5,\n"),
    "old Mac line ends": lambda t: t.replace("\n", "\r"),
    "doubled line ends": lambda t: t.replace("\n", "\r\r\n"),
    "joined files": lambda t: with_line(t, t.splitlines(keepends=True)[0]),
    "header words": lambda t: (
        "Date Time,Link ID,From Node,To Node,Flow (veh/h)" + t[t.index("\n") :]
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_same_result_as_the_clean_file(long, save, check, spelling):
    check(read_flows(save(SPELLINGS[spelling](long.to_csv(index=False)))))


def test_quoted_cells(long, save, check):
    long["note"] = 'said "closed", then\nopen'
    check(read_flows(save(long.to_csv(index=False, quoting=csv.QUOTE_ALL))))


@pytest.mark.filterwarnings("ignore:.*read as Windows-1252")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(long, save, encoding):
    long["edge"] = long["edge"].replace("NA", "Søë Löfâ")
    assert "Søë Löfâ" in read_flows(save(long, encoding=encoding)).ids


def test_accent_far_into_the_file(one_edge, save):
    table = one_edge(pd.date_range("2024", periods=4000, freq="h"))
    table.loc[3999, "target"] = "Århus"
    with pytest.warns(match="Windows-1252"):
        assert read_flows(save(table, encoding="cp1252")).ids == ["A->B", "A->Århus"]


def test_other_encodings_must_be_named(long, save):
    path = save(long.replace("NA", "Москва"), encoding="cp1251")
    with pytest.warns(match="Windows-1252; --encoding"):
        read_flows(path)
    assert "Москва" in read_flows(path, encoding="cp1251").ids
    with pytest.raises(InputError, match="--encoding utf-16-le"):
        read_flows(save(long, encoding="utf-16-le"))
    assert "007" in read_flows(path, encoding="utf-16-le").ids


@pytest.mark.parametrize(("cell", "decimal", "value"), [("1.234", ",", 1234), ("1,250", ",", 1.25)])
def test_ambiguous_number(save, cell, decimal, value):
    path = save(f"time;A->B\n2024-01-01;987\n2024-01-02;{cell}\n")
    with pytest.raises(InputError, match=r"line 3.*--decimal"):
        read_flows(path)
    assert read_flows(path, decimal=decimal).flow.ravel().tolist() == [987, value]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2024-05-14 00:20:00,007,A,B,many\n", "line 5, column 'flow': 'many' is not a number"),
        ("2024-05-14 00:20:00,007,A,B,1e99\n", "line 5.*too large"),
        ("2024-05-14 00:20:00,007,A,B,1,5\n", "line 5.*6 cells"),
        ("2024-05-14 00:20:00,007,A\n", "line 5.*3 cells"),
        ("2024-05-14 00:20:00,,A,B,1\n", "line 5: no id"),
        ('2024-05-14 00:20:00,007,A,B,"1\n', "quote"),
        ("Total,,,,99\n", "line 5: 'Total'"),
    ],
)
def test_bad_row_is_named(long, save, line, message):
    with pytest.raises(InputError, match=f"flows.csv.*{message}"):
        read_flows(save(with_line(long.to_csv(index=False), "\n" + line)))


def test_decimal_comma_between_commas(long, save):
    with pytest.raises(InputError, match="more cells than the header"):
        read_flows(save(long.to_csv(index=False).replace(".5\n", ",5\n")))


def test_words_for_missing(one_edge, save, by_id):
    table = one_edge(pd.date_range("2024", periods=4), ["n/a", "#N/A", "ERR", "−2"])
    assert by_id(read_flows(save(table), missing_value="ERR"))["A->B"] == [None, None, None, -2]


def test_workbook_with_notes_and_a_title(long, tmp_path, check):
    path = tmp_path / "flows.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Source": ["City"], "Date": ["May"]}).to_excel(
            book, sheet_name="About", index=False
        )
        long.assign(note=None).to_excel(book, sheet_name="May", index=False, startrow=2, startcol=1)
        book.sheets["May"]["A1"] = "Counts"
    check(read_flows(path))
    with pd.ExcelWriter(path, mode="a") as book:
        long.to_excel(book, sheet_name="June", index=False)
    with pytest.raises(InputError, match="--sheet"):
        read_flows(path)
    check(read_flows(path, sheet="June"))


@pytest.mark.parametrize("kind", ["csv", "csv.gz", "parquet", "xlsx", "npz", "npy", "h5", "xml"])
@pytest.mark.parametrize("content", [b"", bytes(range(256))], ids=["empty", "binary"])
def test_broken_file(tmp_path, kind, content):
    (tmp_path / f"flows.{kind}").write_bytes(content)
    with pytest.raises(InputError, match=f"flows.{kind}"):
        read_flows(tmp_path / f"flows.{kind}")
