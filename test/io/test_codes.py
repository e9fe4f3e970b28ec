import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from torch_stden.io import read_flows
from torch_stden.io.tables import codes
from torch_stden.utils import InputError


@pytest.mark.parametrize("encoded", [False, True])
def test_codes_give_the_cells_back(encoded):
    rng = np.random.default_rng(0)
    parts = [rng.choice(["a", "b", "c", None], size).tolist() for size in (7, 0, 1, 12)]
    chunks = [pa.array(part, pa.string()) for part in parts]
    chunks = [chunk.dictionary_encode() if encoded else chunk for chunk in chunks]
    index, values = codes.encode(pa.chunked_array(chunks))
    assert values.take(index).to_pylist() == [cell for part in parts for cell in part]
    assert len(values) == 4


def test_values_that_no_row_has_are_left_out():
    cells = pa.DictionaryArray.from_arrays([2, 0, 2, 2, 0, 2], ["a", "header", "c"])
    assert sorted(codes.encode(pa.chunked_array([cells]))[1].to_pylist()) == ["a", "c"]
    assert len(codes.encode(pa.chunked_array([cells[:0]]))[1]) == 0


def test_pairs_of_large_codes_do_not_collide():
    first, second = np.random.default_rng(0).choice([0, 1, 2**16, 2**31 - 1], (2, 40))
    index, pairs = codes.encode_pairs(first.astype(np.int32), second.astype(np.int32))
    assert [pairs[i] for i in index] == list(zip(first, second, strict=True))
    assert len(set(pairs)) == len(pairs)


@pytest.mark.parametrize(("sep", "decimal"), [(",", "."), (";", ",")])
def test_shuffled_rows(long, save, check, sep, decimal):
    shuffled = long.sample(frac=1, random_state=0)
    check(read_flows(shuffled))
    split = shuffled.assign(date=shuffled.time.dt.date, time=shuffled.time.dt.time)
    check(read_flows(save(split.to_csv(index=False, sep=sep, decimal=decimal))))


def test_an_error_names_its_line(long, save):
    again = long.iloc[[20]].assign(flow=1.0)
    with pytest.raises(InputError, match=r"line 26: a second.*line 22"):
        read_flows(save(pd.concat([long, again])))


@pytest.mark.parametrize("kind", [pa.null(), pa.string_view()])
def test_overlapping_tables_may_have_an_empty_column(long, check, kind):
    table = long.assign(note=pd.arrays.ArrowExtensionArray(pa.nulls(len(long), kind)))
    check(read_flows([table, table]))


def test_overlapping_workbooks_may_have_an_empty_column(long, check, tmp_path):
    pytest.importorskip("openpyxl")
    for name in ("a.xlsx", "b.xlsx"):
        long.assign(note=None).to_excel(tmp_path / name, index=False)
    check(read_flows(tmp_path / "*.xlsx"))
