import numpy as np
import pandas as pd
import pytest

from torch_stden.io import read_flows
from torch_stden.io.tables import pieces
from torch_stden.utils import InputError


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "PIECE", 1)  # leaves the least size, a kilobyte per column


@pytest.fixture
def table(one_edge):
    return one_edge(pd.date_range("2024-05-01", periods=1000, freq="5min"))


def flows(source):
    return read_flows(source).flow.ravel().tolist()


@pytest.mark.parametrize("end", ["", "\n"])
def test_cuts_fall_on_line_ends(save, end):
    assert pieces.line_cuts(save(f"ab\nc\ndefgh\ni{end}"), 3) == [0, 5, 11, 12 + len(end)]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("sep", "decimal"), [(",", "."), (";", ",")])
def test_pieces_give_the_whole_table(table, save, line_end, sep, decimal):
    text = table.assign(flow=table.flow + 0.5).to_csv(
        index=False, sep=sep, decimal=decimal, lineterminator=line_end
    )
    path = save(f"Counts{line_end}{line_end}{text}", encoding="utf-8-sig")
    assert flows(path) == list(np.arange(1000) + 0.5)


def test_a_header_may_repeat_in_a_later_piece(table, save):
    text = table[:700].to_csv(index=False) + table[700:].to_csv(index=False)
    assert flows(save(text)) == list(range(1000))


@pytest.mark.parametrize(
    ("cell", "problem"), [("many", "line 902, column"), ("1,2", "line 902: .* 5 cells")]
)
def test_an_error_names_its_line_in_a_later_piece(table, save, cell, problem):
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


def test_a_piece_may_hold_more_values_than_a_short_code_counts(one_edge, save, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE", 1_200_000)
    table = one_edge(pd.date_range("2024-05-01", periods=45_000, freq="5min"))
    assert flows(save(table)) == list(range(45_000))


def test_files_that_are_joined_may_repeat_a_column_name(table, save):
    noted = pd.concat([table.assign(note="a"), pd.DataFrame({"note": ["b"] * 1000})], axis=1)
    assert flows([save(noted[:5], "a.csv"), save(noted[5:], "b.csv")]) == list(range(1000))
