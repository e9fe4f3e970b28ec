import numpy as np
import pandas as pd
import pytest

from torch_stden.io import read_flows
from torch_stden.io.tables import text
from torch_stden.utils import InputError


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 4000)


@pytest.fixture
def table(one_edge):
    return one_edge(pd.date_range("2024-05-01", periods=1000, freq="5min"))


def flows(source):
    return read_flows(source).flow.ravel().tolist()


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("sep", "decimal"), [(",", "."), (";", ",")])
def test_blocks_give_the_whole_table(table, save, line_end, sep, decimal):
    content = table.assign(flow=table.flow + 0.5).to_csv(
        index=False, sep=sep, decimal=decimal, lineterminator=line_end
    )
    path = save(f"Counts{line_end}{line_end}{content}", encoding="utf-8-sig")
    assert flows(path) == list(np.arange(1000) + 0.5)


def test_a_header_may_repeat_in_a_later_block(table, save):
    content = table[:700].to_csv(index=False) + table[700:].to_csv(index=False)
    assert flows(save(content)) == list(range(1000))


@pytest.mark.parametrize(
    ("cell", "problem"), [("many", "line 902, column"), ("1,2", "line 902: .* 5 cells")]
)
def test_an_error_names_its_line_in_a_later_block(table, save, cell, problem):
    with pytest.raises(InputError, match=problem):
        read_flows(save(table.to_csv(index=False).replace(",900\n", f",{cell}\n")))


def test_a_quoted_cell_may_span_a_cut(table, save):
    notes = ["x" * 6000 + "\nclosed" if row == 500 else "" for row in range(1000)]
    assert flows(save(table.assign(note=notes))) == list(range(1000))


def test_the_rest_of_a_cut_cell_does_not_pass_for_a_row(table, save):
    notes = ["x" * 6000 + "\n2024-05-04 11:20:00,A,B,7,y" if r == 500 else "" for r in range(1000)]
    with pytest.raises(InputError, match="quote"):
        read_flows(save(table.assign(note=notes)))


def test_small_and_large_files_settle_a_date_order_together(one_edge, save):
    table = one_edge(pd.date_range("2024-05-12 23:00", periods=1000, freq="5min"))
    parts = [
        rows.to_csv(index=False, date_format="%d/%m/%Y %H:%M") for rows in (table[:5], table[5:])
    ]
    assert flows([save(parts[0], "a.csv"), save(parts[1], "b.csv")]) == list(range(1000))


def test_small_files_are_parsed_together_and_keep_their_lines(table, save, tmp_path):
    for i in range(0, 1000, 20):
        rows = table[i : i + 20][table.columns[:: -1 if i == 500 else 1]].to_csv(index=False)
        save(rows.rstrip() if i % 60 else rows, f"{i}.csv")
    assert flows(tmp_path) == list(range(1000))
    save(table[300:320].to_csv(index=False).replace(",305\n", ",many\n"), "300.csv")
    with pytest.raises(InputError, match=r"300\.csv, line 7"):
        read_flows(tmp_path)


def test_files_that_are_joined_may_repeat_a_column_name(table, save):
    noted = pd.concat([table.assign(note="a"), pd.DataFrame({"note": ["b"] * 1000})], axis=1)
    assert flows([save(noted[:5], "a.csv"), save(noted[5:], "b.csv")]) == list(range(1000))
