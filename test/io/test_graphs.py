import pickle
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from torch_geometric.data import Data

from torch_stden.io import read_graph
from torch_stden.utils import InputError

MATRIX = np.array([[0, 1, 0.5], [0, 0, 0], [0.25, 0, 0]], np.float32)


def weights(network):
    return dict(zip(network.edge_id, network.edge_weight.tolist(), strict=True))


def test_edge_table(save):
    path = save("ID,From,To,Cost,from_x,from_y,to_x,to_y\na,2,10,7,0,1,2,3\nb,2,10,,0,1,2,3\n")
    network = read_graph(path)
    assert (network.node_id, network.edge_id) == (["2", "10"], ["a", "b"])
    assert network.pos.tolist() == [[0, 1], [2, 3]]
    assert network.edge_weight is None and network.edge_attr is None
    np.testing.assert_array_equal(read_graph(path, edge_attr="cost").edge_attr, [[7], [np.nan]])
    with pytest.raises(InputError, match="line 3: the weight"):
        read_graph(path, weight_col="cost")


def test_one_id_for_two_links(save):
    with pytest.raises(InputError, match=r"line 3.*'a'"):
        read_graph(save("link_id,from,to\na,1,2\na,2,3\n"))


@pytest.mark.parametrize("text", ["1,2,5.5\n2,3,1\n", "1,2\n2,3\n", "from\tto\n1\t2\n2\t3\n"])
def test_plain_edge_lists(save, text):
    assert read_graph(save(text, "links.txt")).edge_id == ["1->2", "2->3"]


def test_gmns(save, tmp_path):
    save("link_id,from_node_id,to_node_id,directed\n1,5,6,TRUE\n2,6,7,FALSE\n", "link.csv")
    save("node_id,x_coord,y_coord\n7,0,1\n6,2,3\n5,4,5\n9,6,7\n", "node.csv")
    network = read_graph(tmp_path)
    assert network.edge_id == ["1", "2", "7->6"]
    assert network.edge_index.tolist() == [[2, 1, 0], [1, 0, 1]]
    assert network.pos[3].tolist() == [6, 7]


def test_tntp(save):
    save("Node\tX\tY\t;\n1\t-96.5\t43.5\t;\n2\t-96\t43\t;\n", "Town_node.tntp")
    text = "<NUMBER OF LINKS> 2\n<END OF METADATA>\n\n~ \tInit node \tTerm node \tCapacity\t;\n"
    network = read_graph(save(text + "\t1\t2\t9\t;\n" * 2, "Town_net.tntp"), edge_attr="capacity")
    assert network.edge_id == ["1->2", "1->2#2"]
    assert network.pos.tolist() == [[-96.5, 43.5], [-96, 43]]
    assert network.edge_attr.tolist() == [[9], [9]]


def test_matrices(tmp_path, save):
    np.save(tmp_path / "a.npy", MATRIX)
    scipy.sparse.save_npz(tmp_path / "a.npz", scipy.sparse.csc_array(MATRIX))
    frame = pd.DataFrame(MATRIX)
    files = [save(frame.to_csv()), save(frame.to_csv(header=False, index=False), "bare.csv")]
    objects = [MATRIX, torch.from_numpy(MATRIX), scipy.sparse.coo_array(MATRIX), frame]
    for source in (tmp_path / "a.npy", tmp_path / "a.npz", *files, *objects):
        assert list(weights(read_graph(source)).items()) == [
            ("0->1", 1),
            ("0->2", 0.5),
            ("2->0", 0.25),
        ]
    labelled = pd.DataFrame(MATRIX, list("abc"), list("abc"))[list("cab")]
    assert weights(read_graph(save(labelled.to_csv()))) == {"a->b": 1, "a->c": 0.5, "c->a": 0.25}


def test_distances_are_not_weights():
    with pytest.raises(InputError, match="distance is not a weight"):
        read_graph(np.abs(np.subtract.outer(range(5), range(5))) * 100.0)


@pytest.mark.parametrize("protocol", [0, 2, 4, 5])
def test_dcrnn_pickle(tmp_path, protocol):
    content = [list("abc"), {"a": np.int64(0), "b": 1, "c": 2}, np.asfortranarray(MATRIX)]
    (tmp_path / "adj.pkl").write_bytes(pickle.dumps(content, protocol))
    assert weights(read_graph(tmp_path / "adj.pkl")) == {"a->b": 1, "a->c": 0.5, "c->a": 0.25}


def test_a_pickle_runs_no_code(tmp_path):
    class Opens:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    (tmp_path / "adj.pkl").write_bytes(pickle.dumps([Opens()]))
    with pytest.raises(InputError, match="only plain arrays"):
        read_graph(tmp_path / "adj.pkl")
    assert not (tmp_path / "made").exists()


def test_osmnx_graphml(tmp_path, monkeypatch):
    graph = nx.MultiDiGraph()
    graph.add_nodes_from([(7, {"x": "1.5", "y": "2"}), (3, {"x": "3", "y": "4"})])
    graph.add_edges_from([(7, 3, {"maxspeed": "25 mph"}), (7, 3), (3, 7, {"maxspeed": "30"})])
    nx.write_graphml(graph, tmp_path / "a.graphml")
    network = read_graph(tmp_path / "a.graphml", edge_attr="maxspeed")
    assert network.edge_id == ["7->3", "7->3#2", "3->7"]
    assert network.pos.tolist() == [[1.5, 2], [3, 4]]
    np.testing.assert_array_equal(network.edge_attr[:, 0], np.float32([40.2336, np.nan, 30]))
    monkeypatch.setitem(sys.modules, "networkx", None)
    with pytest.raises(InputError, match=r"extra \[graphml\]"):
        read_graph(tmp_path / "a.graphml")


def test_networkx_and_pyg():
    graph = nx.Graph([("a", "b", {"weight": 2, "id": "x"})])
    graph.add_node("alone", pos=(1, 2))
    network = read_graph(graph)
    assert weights(network) == {"a->b": 2, "b->a": 2}
    assert network.pos[network.node_id.index("alone")].tolist() == [1, 2]
    assert read_graph(nx.path_graph(3)).num_edges == 4
    data = Data(edge_index=torch.tensor([[1], [0]]), edge_weight=torch.ones(1), pos=torch.eye(3))
    assert weights(read_graph(data)) == {"1->0": 1}
    assert read_graph(data).pos.shape == (3, 2)


def test_nodes_that_differ_only_in_case(save):
    links = save("from,to\nAsh,Birch\nBIRCH,Cedar\n")
    with pytest.raises(InputError, match=r"'BIRCH', 'Birch'.*--nodes"):
        read_graph(links)
    assert read_graph(links, nodes=save("id\nBirch\nBIRCH\n", "n.csv")).num_nodes == 4


def test_a_weight_that_may_be_a_length_is_mentioned(save):
    path = save("from,to,weight\na,b,850\n")
    with pytest.warns(match=r"'weight', up to 850, was taken as the strength.*--weight-col none"):
        assert weights(read_graph(path)) == {"a->b": 850}
    assert read_graph(path, weight_col="none").edge_weight is None


@pytest.mark.parametrize("ids", [["a", "b", "c"], ["7", "8", "9"]])
def test_a_pickle_with_nodes_that_have_no_header(tmp_path, save, ids):
    (tmp_path / "adj.pkl").write_bytes(pickle.dumps([ids, {}, MATRIX]))
    nodes = save(f"{ids[1]},37.5,-121.5\n{ids[0]},37,-122\n", "nodes.csv")
    pos = read_graph(tmp_path / "adj.pkl", nodes=nodes).pos
    np.testing.assert_array_equal(pos, [[-122, 37], [-121.5, 37.5], [np.nan, np.nan]])
    with pytest.raises(InputError, match="--nodes lists 'z'"):
        read_graph(tmp_path / "adj.pkl", nodes=save("id,x,y\nz,1,2\n"))
