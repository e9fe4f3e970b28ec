import shutil
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import numpy as np
import pandas as pd
import pytest
from torch_geometric.loader import DataLoader

from torch_stden.datasets import METRLA, PEMS03, PEMS04, PEMS07, PEMS08, PEMSBAY
from torch_stden.datasets.dcrnn import kernel_graph
from torch_stden.io import read_graph
from torch_stden.transforms import RandomWalkSupports
from torch_stden.utils import InputError

FLOW = np.arange(369, dtype=np.float32).reshape(123, 3)
LINKS = "from,to,cost\n0,0,0\n0,1,10\n1,2,100\n"


@pytest.fixture
def server(tmp_path, monkeypatch):
    """The address of a loopback server for ``tmp_path``."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as http:
        Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


def write_files(kind, folder):
    folder.mkdir(parents=True)
    flows, links, *ids = (folder / names[0] for names in kind.files)
    if flows.suffix == ".npz":
        np.savez(flows, data=np.stack([FLOW] * 3, -1))
    else:
        pytest.importorskip("tables")
        pd.DataFrame(FLOW, pd.date_range("2012", periods=123, freq="5min")).to_hdf(flows, key="df")
    links.write_text(LINKS)
    for path in ids:
        path.write_text("0\n1\n2\n")


@pytest.mark.parametrize("kind", [PEMS03, PEMS04, PEMS07, PEMS08, METRLA, PEMSBAY])
def test_download(kind, tmp_path, server):
    write_files(kind, tmp_path / "files")
    shutil.make_archive(tmp_path / "data", "zip", tmp_path, "files")
    dataset = kind(tmp_path / "root", url=f"{server}/data.zip")
    np.testing.assert_array_equal(dataset.flow[..., 0], np.where(FLOW == 0, np.nan, FLOW))
    assert (dataset.ids, dataset.step) == (["0", "1", "2"], pd.Timedelta("5min"))
    assert dataset.windows("val").start == (70 if kind in (METRLA, PEMSBAY) else 60)
    (tmp_path / "data.zip").unlink()
    assert len(kind(tmp_path / "root", url=f"{server}/data.zip")) == 100


@pytest.mark.parametrize("name", ["absent.zip", "page.html", "empty.zip"])
def test_failed_download_says_where_to_put_the_files(tmp_path, server, name):
    (tmp_path / "page.html").write_text("Please log in")
    zipfile.ZipFile(tmp_path / "empty.zip", "w").close()
    with pytest.raises(InputError, match=r"Put pems08.npz, distance.csv into .*raw by hand"):
        PEMS08(tmp_path, url=f"{server}/{name}")
    assert not list((tmp_path / "PEMS08/raw").iterdir())


def test_files_placed_by_hand_give_a_pyg_dataset(tmp_path, server):
    raw = tmp_path / "PEMS08/raw"
    write_files(PEMS08, raw)
    (raw / "pems08.npz").rename(raw / "PEMS08.npz")
    (raw / "distance.csv").rename(raw / "PEMS08.csv")
    for where in ("transform", "pre_transform"):
        dataset = PEMS08(tmp_path, url=server, history=6, **{where: RandomWalkSupports()})
        batch = next(iter(DataLoader(dataset[10:], batch_size=2)))
        assert batch.edge_flow[0, :, 0].tolist() == FLOW[10:16, 0].tolist()
        assert batch.fwd_edge_index.shape == batch.edge_index.shape == (2, 10)


def test_pems08_protocol(real_data, tmp_path, server):
    shutil.copytree(real_data / "pems08", tmp_path / "PEMS08/raw", copy_function=shutil.copyfile)
    dataset = PEMS08(tmp_path, url=server)
    assert (dataset.windows("val")[0], len(dataset.windows("test"))) == (10_700, 3_567)
    assert dataset.network.num_edges == 170 + 277


def test_kernel_reproduces_the_published_adjacency(real_data):
    published = read_graph(real_data / "formats/dcrnn/adj_mx_bay.pkl")
    ours = kernel_graph(real_data / "formats/dcrnn/distances_bay_2017.csv", published.node_id)
    weights = [dict(zip(n.edge_id, n.edge_weight.tolist(), strict=True)) for n in (ours, published)]
    assert weights[0] == pytest.approx(weights[1], abs=1e-5)
