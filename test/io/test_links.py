import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch

from torch_stden.data import Network
from torch_stden.io import read_flows, read_graph
from torch_stden.utils import InputError

TNTP = """<NUMBER OF LINKS> 3
<END OF METADATA>
~ Lengths are in miles
~\tinit_node\tterm_node\tcapacity\tlength\tfree_flow_time\tb\tpower\tspeed\ttoll\tlink_type\t;
\t1\t2\t900\t3\t6\t0.15\t4\t30\t0\t1\t;
~\t2\t9\t900\t3\t6\t0.15\t4\t30\t0\t1\t;
\t1\t2\t500\t4\t8\t0.15\t4\t30\t0\t2\t;
\t2\t1\t900\t3\t6\t0.15\t4\t30\t0\t1\t;
"""


def features(network):
    return dict(zip(network.edge_attr_names, network.edge_attr.T.tolist(), strict=True))


def lines(network):
    return [line.tolist() for line in network.polylines()]


def test_usual_attributes_need_no_option(save):
    path = save("from,to,Lanes,length_m,Road Class,toll\na,b,2,90,main,1\nb,a,1;2,80,side,0\n")
    expected = {"lanes": [2, 1], "length": [90, 80], "class=main": [1, 0], "class=side": [0, 1]}
    assert features(read_graph(path)) == expected
    assert features(read_graph(path, edge_attr="toll")) == {"toll": [1, 0]}
    assert read_graph(path, edge_attr="none").edge_attr is None


def test_attributes_of_an_archive(tmp_path):
    arrays = {"flow": [[1, 2]], "edge_index": [[0, 1], [1, 0]], "edge_attr": [[3], [4]]}
    np.savez(tmp_path / "a.npz", **arrays, length_m=[5, 6])
    assert features(read_flows(tmp_path / "a.npz").network) == {"attr_0": [3, 4], "length": [5, 6]}
    np.savez(tmp_path / "a.npz", **arrays, edge_attr_names=["lanes"])
    assert features(read_graph(tmp_path / "a.npz")) == {"lanes": [3, 4]}


def test_tntp_comments_and_flows(save, by_id):
    net = save(TNTP, "a_net.tntp")
    flows = save("From \tTo \tVolume \tCost \n1 \t2 \t7 \t1\n1 2 8 1\n2 1 9.5 1\n", "a_flow.tntp")
    dataset = read_flows(flows, net)
    assert by_id(dataset) == {"1->2": [7], "1->2#2": [8], "2->1": [9.5]}
    assert dataset.time is None and dataset.network.num_nodes == 2
    assert features(dataset.network)["free_flow_time"] == [6, 8, 6]
    assert features(dataset.network)["class=2"] == [0, 1, 0]
    with pytest.raises(InputError, match="declares 4 links, but lists 3"):
        read_graph(save(TNTP.replace("> 3", "> 4"), "a_net.tntp"))


def test_a_table_without_times_is_one_snapshot(links, by_id):
    table = pd.DataFrame({"link": ["007", "NA"], "year": 2023, "AADT": [1200, 800]})
    dataset = read_flows(table, links)
    assert by_id(dataset) == {"007": [1200], "NA": [800]} and dataset.time is None
    unrecognised = pd.concat([table.assign(zeit="früh"), table.assign(zeit="spät")])
    with pytest.raises(InputError, match="--time-col"):
        read_flows(unrecognised, links, aggregate="sum")


def test_gmns_shapes_and_system(save, tmp_path):
    save("link_id,from_node_id,to_node_id,directed,geometry_id\n1,5,6,0,g\n2,6,7,1,\n", "link.csv")
    save("node_id,x_coord,y_coord\n5,0,0\n6,2,0\n7,3,0\n", "node.csv")
    save('geometry_id,geometry\ng,"LINESTRING (2 0, 1 1, 0 0)"\n', "geometry.csv")
    save("dataset_name,crs\nTown,32619\n", "config.csv")
    buffer = io.BytesIO()
    torch.save(read_graph(tmp_path).state_dict(), buffer)
    network = Network.from_state_dict(torch.load(io.BytesIO(buffer.getvalue()), weights_only=True))
    assert network.crs == "EPSG:32619"
    assert lines(network) == [[[0, 0], [1, 1], [2, 0]], [[2, 0], [3, 0]], [[2, 0], [1, 1], [0, 0]]]


def test_shapes_place_the_nodes():
    network = read_graph(pd.DataFrame({"u": [1], "v": [2], "wkt": "LINESTRING Z (1 2 0, 3 4 0)"}))
    assert network.pos.tolist() == [[1, 2], [3, 4]]


def test_osmnx_shapes_and_classes():
    graph = nx.MultiDiGraph(crs="epsg:4326")
    graph.add_nodes_from([(7, {"x": 0, "y": 0}), (3, {"x": 2, "y": 0})])
    graph.add_edge(7, 3, highway=["primary", "trunk"], geometry="LINESTRING (0 0, 1 1, 2 0)")
    graph.add_edge(3, 7, highway="primary")
    network = read_graph(graph)
    assert (network.crs, features(network)) == ("epsg:4326", {"class=primary": [1, 1]})
    assert lines(network) == [[[0, 0], [1, 1], [2, 0]], [[2, 0], [0, 0]]]


def test_sumo_offset_is_undone(save):
    text = """<net><location netOffset="-400,-5000" projParameter="+proj=utm +zone=33"/>
      <edge id="e" from="a" to="b" shape="0,0 1,1 2,0"><lane length="3"/></edge>
      <junction id="a" x="0" y="0"/><junction id="b" x="2" y="0"/></net>"""
    network = read_graph(save(text, "a.net.xml"))
    assert network.crs == "+proj=utm +zone=33"
    assert lines(network) == [[[400, 5000], [401, 5001], [402, 5000]]]
    assert network.pos.tolist() == [[400, 5000], [402, 5000]]


def test_averages_with_the_dates_of_their_surveys(by_id):
    dates = ["2023-03-14", "2023-03-15", "2023-06-02"]
    table = pd.DataFrame({"site": list("abc"), "date": dates, "aadt": [1, 2, 3]})
    with pytest.raises(InputError, match="--time-col none"):
        read_flows(table)
    assert by_id(read_flows(table, time_col="none")) == {"a": [1], "b": [2], "c": [3]}
