"""Files as a running job leaves them, and as they are packed and partitioned."""

import shutil

import pandas as pd
import pytest

from torch_stden.io import read_flows
from torch_stden.utils import InputError

TIMES = pd.date_range("2024-05-13", periods=6, freq="5min")
COUNTS = [200, 230, 190, 210, 240, 219]


@pytest.fixture
def text(one_edge):
    return one_edge(TIMES, COUNTS).to_csv(index=False)


@pytest.mark.parametrize("lost", [2, 3, 4, 5, 8, 20])
def test_a_half_written_last_line_gives_no_reading(text, save, by_id, lost):
    values = by_id(read_flows(save(text[:-lost])))["A->B"]
    assert values in (COUNTS[:-1], [*COUNTS[:-1], None])


@pytest.mark.parametrize("last", [219, 98, 0])
def test_a_complete_file_needs_no_last_line_end(text, save, by_id, last):
    assert by_id(read_flows(save(text[:-4] + str(last))))["A->B"] == [*COUNTS[:-1], last]


def test_a_finished_line_is_believed(text, save, by_id):
    assert by_id(read_flows(save(text[:-3] + "\n")))["A->B"][-1] == 2


def test_a_half_written_id(save, by_id):
    text = pd.DataFrame({"time": TIMES, "flow": COUNTS, "site": "A12"}).to_csv(index=False)
    with pytest.warns(match="stops inside 'A1'"):
        assert by_id(read_flows(save(text[:-2]))) == {"A12": COUNTS[:-1]}


@pytest.mark.parametrize(
    ("name", "start"), [("b.csv", ""), ("b.csv", "time,sou"), ("b.parquet", "")]
)
def test_a_file_that_was_just_created(text, save, tmp_path, by_id, name, start):
    save(text, "a.csv")
    save(start, name)
    with pytest.warns(match="no finished line"):
        assert by_id(read_flows(tmp_path))["A->B"] == COUNTS


def test_a_corrected_reading(text, save, by_id):
    path = save(text + "2024-05-13 00:05:00,A,B,231\n")
    with pytest.raises(InputError, match="correction, give --aggregate last"):
        read_flows(path)
    assert by_id(read_flows(path, aggregate="last"))["A->B"][:3] == [200, 231, 190]


def test_a_corrected_lane(one_edge, by_id):
    lanes = one_edge(TIMES.repeat(2), [10, 20] * 6, lane=[1, 2] * 6)
    table = pd.concat([lanes, lanes[2:3].assign(flow=11)])
    with pytest.raises(InputError, match="--aggregate sum,last"):
        read_flows(table, aggregate="sum")
    assert by_id(read_flows(table, aggregate="sum,last"))["A->B"][:3] == [30, 31, 30]


def test_partitioned_parquet(long, tmp_path, check):
    long.assign(day=long.time.dt.day).to_parquet(tmp_path, partition_cols=["day", "source"])
    (tmp_path / "_SUCCESS").touch()
    check(read_flows(tmp_path))


def test_zip_files(long, links, save, tmp_path, check):
    for folder in ("flows/May", "flows/__MACOSX", "graph"):
        (tmp_path / folder).mkdir(parents=True)
    table = long[["time", "edge", "flow"]]
    save(table[:9], "flows/May/a.csv")
    table[9:].to_parquet(tmp_path / "flows/May/b.parquet")
    save("Counts by the city", "flows/README.txt")
    save("\0", "flows/__MACOSX/._a.csv")
    save(links, "graph/link.csv")
    save("node_id,x,y\nA,1,2\n", "graph/node.csv")
    zips = [
        shutil.make_archive(tmp_path / name, "zip", tmp_path / name) for name in ("flows", "graph")
    ]
    dataset = read_flows(*zips)
    check(dataset)
    assert dataset.network.pos[0].tolist() == [1, 2]


def test_libcity(save, tmp_path, by_id):
    rows = [f"{i},state,2012-03-01T00:{i % 2}0:00Z,{7 + i // 2},{60 + i}" for i in range(4)]
    save("\n".join(["dyna_id,type,time,entity_id,traffic_speed", *rows, ""]), "a.dyna")
    save('geo_id,type,coordinates\n7,Point,"[-118.5, 34]"\n8,Point,[]\n', "a.geo")
    save("rel_id,type,origin_id,destination_id,link_weight\n7,geo,7,8,1\n8,geo,8,7,0\n", "a.rel")
    save("{}", "config.json")
    for dataset in (read_flows(tmp_path), read_flows(tmp_path / "a.dyna", tmp_path / "a.rel")):
        assert by_id(dataset) == {"7": [60, 61], "8": [62, 63]}
        assert dataset.network.edge_id == ["7", "8", "link:7->8"]
        assert dataset.network.pos[0].tolist() == [-118.5, 34]


def test_formulas_without_saved_values(one_edge, tmp_path):
    one_edge(TIMES, [1, 2, "=D2+D3", 4, 5, 6]).to_excel(tmp_path / "a.xlsx", index=False)
    with pytest.raises(InputError, match="row 4: its formulas have no saved values"):
        read_flows(tmp_path / "a.xlsx")
