import numpy as np
import pandas as pd
import pytest

from torch_stden.io import read_flows
from torch_stden.utils import InputError

FLOW = np.arange(1, 301, dtype=np.float32).reshape(100, 3)
RING = np.array([[0, 1, 2], [1, 2, 0]])
TIME = pd.date_range("2024", periods=100, freq="5min").to_numpy()


def test_flow_npz_is_matched_to_a_known_graph_by_id(tmp_path):
    np.savez(
        tmp_path / "a.npz", flow=FLOW, edge_index=RING, node_id=list("abc"), time=TIME, km=[1, 2, 3]
    )
    first = read_flows(tmp_path / "a.npz", edge_attr="km")
    assert first.ids == ["a->b", "b->c", "c->a"]
    assert first.network.edge_attr.tolist() == [[1], [2], [3]]
    order, rows = [2, 0, 1], np.r_[99:50:-1, 0:50]
    shuffled = {"flow": FLOW[rows][:, order], "edge_index": RING[:, order], "time": TIME[rows]}
    np.savez(tmp_path / "b.npz", node_id=list("abc"), **shuffled)
    second = read_flows(tmp_path / "b.npz", first.network, **first.options)
    expected = FLOW.copy()
    expected[50] = np.nan
    np.testing.assert_array_equal(second.flow[..., 0], expected)
    assert second.time.equals(first.time)


def test_pems_with_an_id_list(tmp_path, save):
    np.savez(tmp_path / "p.npz", data=np.stack([FLOW - 1, FLOW / 1000, FLOW + 60], -1))
    links = save("from,to,cost\n30,10,1.5\n30,10,1.5\n10,20,2\n", "p.csv")
    with pytest.raises(InputError, match="--ids"):
        read_flows(tmp_path / "p.npz", links)
    ids = save("30\n10\n20\n", "p.txt")
    dataset = read_flows(
        tmp_path / "p.npz", links, start="2018-09-01", step="5min", missing_value=0
    )
    assert dataset.network.edge_id == ["30", "10", "20", "link:30->10", "link:10->20"]
    np.testing.assert_array_equal(dataset.flow[0], [[np.nan], [1], [2]])
    ids.unlink()
    again = read_flows(tmp_path / "p.npz", dataset.network, **dataset.options, value_col="speed")
    assert again.ids == dataset.ids and again.flow[0, :, 0].tolist() == [61, 62, 63]


def test_pems_by_position(tmp_path, save):
    np.savez(tmp_path / "p.npz", data=FLOW[..., None])
    with pytest.warns(match="no link for the sensors '1'"):
        dataset = read_flows(tmp_path / "p.npz", save("from,to,cost\n2,0,9\n"))
    assert dataset.ids == ["0", "1", "2"]
    np.testing.assert_array_equal(dataset.flow[..., 0], FLOW)


@pytest.mark.parametrize("stride", [1, 3])
def test_authors_layout(tmp_path, stride):
    windows = np.stack([FLOW[w : w + 10, :, None] for w in range(0, 91, stride)])
    parts = dict(zip(("train", "val", "test"), np.split(windows, [18, 25]), strict=True))
    arrays = {f"x_{p}": w[:, :6] for p, w in parts.items()} | {
        f"y_{p}": w[:, 6:] for p, w in parts.items()
    }
    np.savez(tmp_path / "flow.npz", **arrays)
    np.save(tmp_path / "adj.npy", np.array([[0, 1, 1], [0, 0, 0], [1, 0, 0]]))
    dataset = read_flows(tmp_path / "flow.npz", tmp_path / "adj.npy")
    assert dataset.ids == ["0->1", "0->2", "2->0"]
    np.testing.assert_array_equal(dataset.flow[..., 0], FLOW)
    for part in ("val", "test"):
        batch = dataset.batch(dataset.windows(part)[:1])
        np.testing.assert_array_equal(batch.edge_flow[0].transpose(0, 1), arrays[f"x_{part}"][0])
        np.testing.assert_array_equal(batch.edge_target[0].transpose(0, 1), arrays[f"y_{part}"][0])


def test_unrelated_windows_are_kept_apart(tmp_path):
    x = np.stack([FLOW[:2], FLOW[50:52]])[..., None]
    np.savez(tmp_path / "flow.npz", x_train=x, y_train=x + 6)
    with pytest.warns(match="does not continue"):
        flow = read_flows(tmp_path / "flow.npz", RING).flow[:, 0, 0]
    np.testing.assert_array_equal(flow, [1, 4, 7, 10, np.nan, np.nan, 151, 154, 157, 160])


def test_npy_is_memory_mapped_and_never_changed(tmp_path):
    np.save(tmp_path / "flow.npy", FLOW)
    with pytest.raises(InputError, match="--kind"):
        read_flows(tmp_path / "flow.npy", RING)
    dataset = read_flows(tmp_path / "flow.npy", RING, kind="edges", missing_value=1)
    assert isinstance(dataset.flow, np.memmap) and np.isnan(dataset.flow[0, 0, 0])
    np.testing.assert_array_equal(np.load(tmp_path / "flow.npy"), FLOW)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"flow": FLOW.T}, r"\[steps, 3\]"),
        ({"flow": FLOW * np.inf}, "step 0, column 0 is infinite"),
        ({"flow": FLOW, "time": TIME[:5]}, "5 stamps"),
        ({"flow": FLOW, "node_id": np.array([{}, {}, {}])}, "allow_pickle"),
        ({"counts": FLOW}, "no array 'flow'"),
    ],
)
def test_bad_archive(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", edge_index=RING, **arrays)
    with pytest.raises(InputError, match=f"a.npz.*{message}"):
        read_flows(tmp_path / "a.npz")


@pytest.mark.parametrize("zone", [None, "America/Los_Angeles"])
@pytest.mark.parametrize("ids", [["30", "10", "20"], [30, 10, 20]])
def test_hdf5_as_pandas_writes_it(tmp_path, ids, zone):
    pytest.importorskip("tables")
    frame = pd.DataFrame(FLOW, pd.DatetimeIndex(TIME, tz=zone), ids).astype({ids[1]: int})
    frame.to_hdf(tmp_path / "a.h5", key="df")
    dataset = read_flows(tmp_path / "a.h5", pd.DataFrame({"from": [10, 20], "to": [20, 30]}))
    assert dataset.time.astype(str).equals(frame.index.astype(str))
    np.testing.assert_array_equal(dataset.flow[..., 0], frame.sort_index(axis=1))


def test_hdf5_with_a_fixed_offset(tmp_path):
    pytest.importorskip("tables")
    time = pd.date_range("2024-01-01T08:00+08:00", periods=100, freq="5min")
    pd.DataFrame(FLOW, time, list("abc")).to_hdf(tmp_path / "a.h5", key="df")
    assert read_flows(tmp_path / "a.h5").time.astype(str).equals(time.astype(str))


def test_largest_hdf5_with_its_unlabelled_matrix(tmp_path, save):
    pytest.importorskip("tables")
    pd.DataFrame(FLOW, TIME, ["30", "10", "20"]).to_hdf(tmp_path / "sd_his_2019.h5", key="t")
    np.save(tmp_path / "adj.npy", np.array([[1, 0.5, 0], [0, 1, 0], [0, 0, 1]]))
    meta = save("ID,Lat,Lng\n30,32,-117\n10,33,-118\n20,34,-119\n", "sd_meta.csv")
    for nodes in (None, meta):
        dataset = read_flows(tmp_path / "sd_his_2019.h5", tmp_path / "adj.npy", nodes=nodes)
        assert dataset.network.edge_id == ["30", "10", "20", "link:30->10"]
        assert dataset.channels == ["flow"]
        np.testing.assert_array_equal(dataset.flow[..., 0], FLOW)
    assert dataset.network.pos[1].tolist() == [-118, 33]


def test_largest_z_scores(tmp_path):
    clock = np.arange(100)[:, None] % 96 / 96 + 0 * FLOW
    data = np.stack([(FLOW.astype(float) - 151) / 87, clock, 0 * clock], -1)
    np.savez(tmp_path / "his.npz", data=data, mean=150.0, std=87.0)
    np.save(tmp_path / "idx_train.npy", np.arange(5))
    dataset = read_flows(tmp_path, start="2019-01-01")
    np.testing.assert_array_equal(dataset.flow, FLOW[..., None] - 1)
    assert dataset.step == pd.Timedelta("15min")


def test_dcrnn_windows(tmp_path):
    data = np.stack([FLOW, FLOW / 1000], -1)
    windows = np.stack([data[w : w + 8] for w in range(93)])
    for part, own in zip(("train", "val", "test"), np.split(windows, [65, 74]), strict=True):
        np.savez(tmp_path / f"{part}.npz", x=own[:, :4], y=own[:, 4:])
    dataset = read_flows(tmp_path, np.eye(3, k=1))
    np.testing.assert_array_equal(dataset.flow, FLOW[..., None])
    assert (dataset.channels, dataset.horizon, dataset.windows("test")) == (
        ["speed"],
        4,
        range(74, 93),
    )
    assert len(read_flows(tmp_path / "test.npz").flow) == 26
