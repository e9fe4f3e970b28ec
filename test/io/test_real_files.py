import numpy as np
import pandas as pd
import pytest

from torch_stden.io import read_flows, read_graph


def test_taiwan_as_published(real_data):
    names = "time,source,target,type,speed,volume"
    dataset = read_flows(real_data / "taiwan/raw", columns=names, aggregate="sum")
    expected = np.load(real_data / "taiwan/flow.npz")
    np.testing.assert_array_equal(dataset.flow[..., 0], expected["flow"][96:120])
    np.testing.assert_array_equal(dataset.time, expected["time"][96:120])
    np.testing.assert_array_equal(dataset.network.edge_index, expected["edge_index"])
    assert dataset.network.node_id == expected["node_id"].tolist()


def test_aarhus_as_published(real_data):
    columns = {"edge_col": "REPORT_ID", "source_col": "POINT_1_NAME", "target_col": "POINT_2_NAME"}
    folder = real_data / "aarhus"
    dataset = read_flows(folder / "streams", folder / "trafficMetaData.csv", **columns)
    expected = np.load(folder / "flow.npz")
    edges = pd.Index(expected["edge_id"].astype(str)).get_indexer(dataset.ids)
    np.testing.assert_array_equal(dataset.flow[..., 0], expected["flow"][:, edges])
    np.testing.assert_array_equal(dataset.time, expected["time"])
    assert (len(edges), dataset.network.num_edges, dataset.network.num_nodes) == (3, 449, 136)
    assert dataset.network.pos.isfinite().all()


def test_resampling_aarhus_does_not_undercount(real_data):
    dataset = read_flows(real_data / "aarhus/flow.npz", resample="15min")
    archive = np.load(real_data / "aarhus/flow.npz")
    expected = 3 * pd.DataFrame(archive["flow"], archive["time"]).resample("15min").mean()
    np.testing.assert_allclose(dataset.flow[..., 0], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "nodes", "edges", "has_coordinates"),
    [
        ("formats/dcrnn/adj_mx_bay.pkl", 325, 2694, False),
        ("formats/dcrnn/distances_bay_2017.csv", 325, 8358, False),
        ("formats/gmns/link.csv", 2232, 6095, True),
        ("formats/osmnx/piedmont.graphml", 353, 948, True),
        ("formats/pems03/PEMS03.csv", 358, 547, False),
        ("formats/sumo/net.net.xml.gz", 646, 1426, True),
        ("networks/SiouxFalls_net.tntp", 24, 76, True),
        ("networks/ChicagoSketch_net.tntp", 933, 2950, True),
        ("networks/Sydney_net.tntp", 33113, 75379, True),
        ("pems08/PEMS08.csv", 170, 277, False),
    ],
)
def test_graph_files(real_data, name, nodes, edges, has_coordinates):
    network = read_graph(real_data / name)
    assert (network.num_nodes, network.num_edges) == (nodes, edges)
    assert (network.pos is not None and network.pos.isfinite().all()) == has_coordinates


def test_pems03_id_list(real_data):
    dataset = read_flows(np.ones((3, 358)), real_data / "formats/pems03/PEMS03.csv")
    assert dataset.ids == (real_data / "formats/pems03/PEMS03.txt").read_text().split()


def test_sumo_counts(real_data):
    folder = real_data / "formats/sumo"
    dataset = read_flows(folder / "edgedata-file_Wildau.xml", folder / "net.net.xml.gz")
    assert dataset.flow.shape == (1, 18, 1)
