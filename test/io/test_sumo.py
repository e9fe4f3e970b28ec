import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from torch_stden.io import read_flows

NET = """<net>
  <edge id=":b_0" function="internal"><lane length="1"/></edge>
  <edge id="-1#0" from="a" to="b"><lane length="90"/><lane length="90"/></edge>
  <edge id="2" from="b" to="a"><lane speed="8" length="95"/></edge>
  <junction id="a" x="0" y="1"/><junction id="b" x="2" y="3"/>
  <junction id=":b_0_0" type="internal" x="2" y="3"/>
</net>"""
DATA = """<meandata>
  <interval begin="07:00:00" end="07:05:00"><edge id="2" entered="4"/></interval>
  <interval begin="07:05:00" end="07:10:00"><edge id="2" entered="6"/></interval>
</meandata>"""


def test_counts_on_some_edges(save, by_id):
    dataset = read_flows(save(DATA, "data.xml"), save(NET, "a.net.xml"), edge_attr="lanes,length")
    assert by_id(dataset) == {"2": [4, 6]}
    assert (dataset.network.edge_id, dataset.network.node_id) == (["-1#0", "2"], ["a", "b"])
    assert dataset.network.edge_attr.tolist() == [[2, 90], [1, 95]]
    assert dataset.time[0].hour == 7


def test_a_real_run(tmp_path, save):
    tools = Path(pytest.importorskip("sumo", reason="needs eclipse-sumo").SUMO_HOME, "bin")
    flow = '<flow id="f" from="A0B0" to="C1C2" begin="0" end="200" period="7"/>'
    save(f"<routes>{flow}</routes>", "trips.xml")
    outputs = '<edgeData id="{0}" period="60" file="{0}.xml" excludeEmpty="{0}"/>'
    others = '<laneData id="l" period="60" file="lanes.xml"/>'
    others += '<inductionLoop id="loop" lane="C1C2_0" pos="50" period="60" file="e1.xml"/>'
    outputs = outputs.format("false") + outputs.format("true") + others
    save(f"<additional>{outputs}</additional>", "add.xml")
    for tool, arguments in (
        ("netgenerate", "--grid --grid.number 3 --default.lanenumber 2 -o net.xml"),
        ("sumo", "-n net.xml -r trips.xml -a add.xml --end 450 -X never"),
    ):
        subprocess.run([tools / tool, *arguments.split()], cwd=tmp_path, check=True)
    *whole, unfinished = ElementTree.parse(tmp_path / "false.xml").iter("interval")
    assert (unfinished.get("begin"), unfinished.get("end")) == ("420.00", "450.00")
    expected = pd.DataFrame(
        [{e.get("id"): int(e.get("entered")) + int(e.get("departed")) for e in i} for i in whole]
    )
    assert expected["C1C2"].sum() == expected["A0B0"].sum() == 29
    for name in ("false.xml", "true.xml", "lanes.xml"):
        dataset = read_flows(tmp_path / name, tmp_path / "net.xml", start="2024-05-01 06:00")
        assert (dataset.network.num_nodes, dataset.network.num_edges) == (9, 24)
        assert dataset.time.equals(pd.date_range("2024-05-01 06:00", periods=7, freq="min"))
        np.testing.assert_array_equal(dataset.flow[..., 0], expected[dataset.ids])
    attributes = {"value_col": "speed,timeLoss,density", "resample": "2min"}
    edges, lanes = (
        read_flows(tmp_path / name, **attributes) for name in ("false.xml", "lanes.xml")
    )
    np.testing.assert_allclose(lanes.flow, edges.flow, atol=0.05, rtol=0.02)
    loop = [
        int(i.get("nVehContrib")) for i in ElementTree.parse(tmp_path / "e1.xml").iter("interval")
    ]
    assert read_flows(tmp_path / "e1.xml").flow.ravel().tolist() == loop[:-1] and sum(loop) > 0


def test_each_attribute_is_resampled_as_what_it_is(save):
    edge = '<edge id="2" sampledSeconds="{}" speed="{}" flow="{}" timeLoss="{}" entered="1"/>'
    bodies = [edge.format(30, 10, 600, 4), "", edge.format(10, 2, 300, 5)]
    text = "".join(
        f'<interval begin="{60 * i}" end="{60 * i + 60}">{body}</interval>'
        for i, body in enumerate(bodies)
    )
    path = save(f"<meandata>{text}</meandata>", "a.xml")
    dataset = read_flows(path, value_col="vehicles,speed,flow,timeLoss", resample="3min")
    assert dataset.flow.ravel().tolist() == [2, 8, 300, 9]


def test_a_loop_without_vehicles_has_no_speed(save, by_id):
    row = '<interval begin="{}" end="{}" id="d" nVehContrib="{}" speed="{}"/>'
    path = save(
        f"<detector>{row.format(0, 60, 0, '-1.00')}{row.format(60, 120, 3, 9)}</detector>", "a.xml"
    )
    assert by_id(read_flows(path, value_col="speed")) == {"d": [None, 9]}
