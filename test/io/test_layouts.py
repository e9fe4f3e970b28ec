import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from torch_stden.io import read_flows
from torch_stden.utils import InputError


def test_importing_the_options_is_light():
    code = "import sys, torch_stden.io; print({'pandas', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_long_table_with_end_nodes(long, save, check):
    dataset = read_flows(save(long.drop(columns="edge").sample(frac=1, random_state=0)))
    check(dataset)
    assert dataset.ids == ["C->A", "A->B", "B->C"]


def test_ids_stay_text_and_links_without_a_counter_stay(long, links, save, check):
    links.loc[3] = ["7", "A", "D"]
    dataset = read_flows(save(long[["time", "edge", "flow"]]), save(links, "links.csv"))
    check(dataset)
    assert dataset.ids == ["007", "1.10", "NA"]
    assert dataset.graph.edge_observed.tolist() == [True, True, True, False]


def test_sensor_table(long, save, by_id):
    table = long[["time", "source", "flow"]].set_axis(["Timestamp", "Sensor ID", "Volume"], axis=1)
    links = "from,to,cost\nA,B,5\nA,B,6\nB,B,0\nB,Z,7\n"
    with pytest.warns(match="no link for the sensors 'C'"):
        dataset = read_flows(save(table), save(links, "links.csv"))
    assert dataset.network.edge_id == ["A", "B", "C", "Z", "link:A->B", "link:B->Z"]
    assert dataset.network.sensors and dataset.network.edge_weight is None
    assert by_id(dataset)["C"][1] == 2001.5


def test_counters_listed_in_the_edge_table(long, save, check):
    table = long[["time", "edge", "flow"]].rename(columns={"edge": "detector"})
    links = "u,v,detector\nA,B,007\nB,A,\nB,C,1.10\nC,A,NA\n"
    dataset = read_flows(save(table), save(links, "links.csv"))
    check(dataset)
    assert dataset.network.edge_id == ["007", "B->A", "1.10", "NA"]


@pytest.mark.parametrize(
    ("header", "pattern"),
    [
        ("{source}->{target}", None),
        ("{source}_to_{target}", "{source}_to_{target}"),
        ("q({target},{source})", r"q\((?P<target>.),(?P<source>.)\)"),
        ("({source}-{target})", r"\((.)-(.)\)"),
    ],
)
def test_wide_table_with_nodes_in_its_header(long, save, check, header, pattern):
    long["name"] = [header.format(**row) for row in long.to_dict("records")]
    wide = long.pivot(index="time", columns="name", values="flow").assign(Remarks="ok", Total=1)
    check(read_flows(save(wide.reset_index()), header_pattern=pattern))


def test_wide_frames(long, links, check):
    check(read_flows(long.pivot(index="time", columns="edge", values="flow"), links))
    check(read_flows(long.pivot(index="time", columns=["source", "target"], values="flow")))


def test_wide_table_without_timestamps(save, by_id):
    flows, links = save("11,12\n1,2\n3,4\n5,6\n"), save("from,to\n11,12\n", "links.csv")
    assert read_flows(flows, links).time is None
    dataset = read_flows(flows, links, start="2024-01-01", step="1d")
    assert by_id(dataset) == {"11": [1, 3, 5], "12": [2, 4, 6]}
    assert dataset.time[-1] == pd.Timestamp("2024-01-03")


@pytest.mark.parametrize("name", ["a.csv.gz", "a.tsv", "a.parquet", "a.xlsx"])
def test_file_formats(long, tmp_path, check, name):
    path = tmp_path / name
    if name.endswith(("parquet", "xlsx")):
        (long.to_parquet if name.endswith("parquet") else long.to_excel)(path, index=False)
    else:
        long.to_csv(path, sep="\t" if name.endswith("tsv") else ",")
    dataset = read_flows(path)
    check(dataset)
    assert sorted(dataset.ids) == ["007", "1.10", "NA"]


def test_overlapping_files_with_columns_in_different_orders(long, save, tmp_path, check):
    long["note"] = "ok"
    save(long[:15], "1.csv")
    save(long[9:][long.columns[::-1]].rename(columns=str.upper), "2.csv")
    save(long[:0], "3.csv")
    check(read_flows(tmp_path / "*.csv"))
    check(read_flows(tmp_path))


def test_options_read_the_next_file(long, save, check):
    table = long.assign(time=long.time.dt.strftime("%d/%m/%Y %H:%M"), speed=50)
    path = save(table.to_csv(index=False, header=False))
    with pytest.raises(InputError, match=r"no header.*--columns"):
        read_flows(path)
    named = {"source_col": "von", "target_col": "nach", "value_col": "anzahl", "edge_col": "nr"}
    first = read_flows(path, columns="zeit,nr,von,nach,anzahl,tempo", **named)
    check(first)
    latest = save("01/06/2024 08:00,007,A,B,4,50\n01/06/2024 08:05,007,A,B,5,50\n", "new.csv")
    second = read_flows(latest, first.network, **json.loads(json.dumps(first.options)))
    assert (second.ids, second.time[0]) == (["007"], pd.Timestamp("2024-06-01 08:00"))


def test_channels_have_their_own_missing_values(one_edge, by_id):
    table = one_edge(["2024-01-01", "2024-01-02"], [0, -1], speed=[0, -1])
    assert read_flows(table).channels == ["flow"]
    table = table.rename(columns=str.upper)
    missing = {"flow": -1, "speed": 0}
    dataset = read_flows(table, value_col="flow,speed", targets="Speed", missing_value=missing)
    assert [by_id(dataset, i)["A->B"] for i in (0, 1)] == [[0, None], [None, -1]]
    assert dataset.targets == ["speed"]


def test_unknown_ids(long, links):
    long["edge"] = long["edge"].replace("007", "7")
    table = long[["time", "edge", "flow"]]
    with pytest.raises(InputError, match="spells '7' as '007'"):
        read_flows(table, links)
    dataset = read_flows(table, links, unknown="keep")
    assert dataset.ids == ["1.10", "NA", "7"]
    assert dataset.observed.tolist() == [1, 2, 3]
    assert dataset.flow[0, :, 0].tolist() == [1000.5, 2000.5, 0.5]


def test_an_id_that_lost_its_zeros_in_one_file(long):
    long.loc[12:, "edge"] = long["edge"].replace("007", "7")
    with pytest.raises(InputError, match="different spellings"):
        read_flows(long)


def test_end_nodes_do_not_single_out_a_parallel_edge(long, links):
    links.loc[3] = ["twin", "A", "B"]
    with pytest.raises(InputError, match="'007', 'twin'"):
        read_flows(long.drop(columns="edge"), links)
    assert read_flows(long, links).ids == ["007", "1.10", "NA"]


def test_ids_of_both_nodes_and_edges():
    links = pd.DataFrame({"id": [1, 2, 3], "from": [1, 2, 3], "to": [2, 3, 1]})
    wide = pd.DataFrame(np.ones((3, 3)), pd.date_range("2024", periods=3), [1, 2, 3])
    with pytest.raises(InputError, match="--kind"):
        read_flows(wide, links)
    assert read_flows(wide, links, kind="sensors").network.sensors
    assert not read_flows(wide, links, kind="edges").network.sensors


def test_unrecognised_long_table_is_not_taken_for_a_wide_one(long):
    table = long[["time", "edge", "flow"]].set_axis(["zeit", "strecke", "anzahl"], axis=1)
    with pytest.raises(InputError, match="--edge-col"):
        read_flows(table, aggregate="sum")


@pytest.mark.parametrize("option", ["time_col", "source_col", "edge_col", "value_col", "edge_attr"])
def test_a_misspelt_column_is_not_ignored(long, links, option):
    with pytest.raises(InputError, match=f"'typo'.*--{option.replace('_', '-')}"):
        read_flows(long, links, **{option: "typo"})


def test_holidays_and_covariates(long, save):
    holidays = save("Date;Name\n14.05.2024;Founding day\n25.12.2024;Christmas\n", "days.csv")
    weather = save("time,rain,event\n2024-05-13,0.5,true\n2024-05-14,2,false\n", "weather.csv")
    known = {"holidays": [holidays, "2025-01-01", "dk"], "covariates": weather}
    dataset = read_flows(long, **known, history=4, horizon=1)
    assert dataset.options["holidays"] == ["DK", "2024-05-14", "2024-12-25", "2025-01-01"]
    before, after = dataset.batch([0]).covariate[0, 3:5].tolist()
    assert (before, after) == ([1, 0.5, 0], [0, 2, 1])
