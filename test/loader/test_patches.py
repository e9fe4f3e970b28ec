import numpy as np
import pandas as pd
import pytest
import torch

from torch_stden.data import FlowDataset, Network
from torch_stden.loader import PatchLoader
from torch_stden.nn import STDEN
from torch_stden.utils import InputError


def chain(two_way=False, weighted=False, observed=None, nodes=120):
    edge_index = torch.stack([torch.arange(nodes - 1), torch.arange(1, nodes)])
    if two_way:
        edge_index = torch.cat([edge_index, edge_index.flip(0)], dim=1)
    edges = edge_index.size(1)
    network = Network(
        edge_index[:, torch.randperm(edges)],
        edge_weight=torch.rand(edges) + 0.1 if weighted else None,
        edge_attr=torch.randn(edges, 2),
    )
    columns = None if observed is None else range(0, edges, observed)
    flow = torch.randn(80, edges if columns is None else len(columns))
    time = pd.date_range("2024-01-01", periods=80, freq="h")
    return FlowDataset(flow, network, time=time, observed=columns, history=4, horizon=3)


def worst_gap(model, dataset, halo):
    """The largest difference between a seed's forecast on its subgraph and on the whole graph."""
    gaps = []
    for batch in PatchLoader(dataset, [5, 6], patch_edges=30, halo=halo, batch_size=2):
        assert batch.num_nodes < dataset.network.num_nodes
        rows = batch.get("edge_observed", slice(None))
        whole, columns = dataset.batch(batch.window), batch.edge_embedding_id[rows]
        # A float32 mean rounds differently at another width, which would hide a small gap.
        for key in ("edge_trend", "edge_scale", "edge_profile"):
            torch.testing.assert_close(batch[key], whole[key][:, columns])
            batch[key] = whole[key][:, columns]
        gap = model(batch) - model(whole)[:, columns]
        gaps.append(gap[:, batch.edge_seed[rows]].abs().max().item())
    return max(gaps)


@pytest.mark.parametrize("preset", ["default", "published"])
@pytest.mark.parametrize(
    "options", [{}, {"two_way": True}, {"two_way": True, "weighted": True, "observed": 2}]
)
def test_a_halo_as_wide_as_the_reach_gives_the_whole_graphs_forecast(preset, options):
    dataset = chain(**options)
    if "weighted" in options:  # or the subgraphs' supports would be rounded to float32
        dataset.graph.edge_weight = dataset.graph.edge_weight.double()
    solver = {"ode_method": "euler", "step_size": 0.5, "gcn_step": 1}
    model = STDEN(**dataset.model_sizes, **solver, preset=preset).double().eval()
    for parameter in model.parameters():  # Some start at zero, which would hide the graph.
        torch.nn.init.normal_(parameter, std=0.2)
    reach = 2 * model.ode.func.reach
    assert worst_gap(model, dataset, reach) < 1e-12
    assert worst_gap(model, dataset, reach - 1) > 1e-10
    assert worst_gap(model, dataset, 0) > 1e-4


@pytest.mark.parametrize("halo", [0, 3])
def test_a_batch_is_a_slice_of_the_whole_one(halo):
    dataset = chain(weighted=True)
    edge_index = dataset.network.edge_index
    for batch in PatchLoader(dataset, range(12), patch_edges=20, halo=halo, batch_size=4):
        whole, e_id, seed = dataset.batch(batch.window), batch.e_id, batch.edge_seed
        assert torch.equal(batch.n_id[batch.edge_index], edge_index[:, e_id])
        for key in ("edge_weight", "edge_attr", "edge_embedding_id"):
            assert torch.equal(batch[key], whole[key][e_id])
        assert torch.equal(batch.edge_flow, whole.edge_flow[:, e_id])
        assert torch.equal(batch.edge_target[:, seed], whole.edge_target[:, e_id[seed]])
        assert batch.edge_target[:, ~seed].isnan().all()
        distance = (edge_index[0, :, None] - edge_index[0, e_id[seed]]).abs().amin(1)
        assert torch.equal(e_id, (distance <= halo + 1).nonzero().flatten())


def test_supports_keep_the_whole_graphs_degrees():
    # 1 -> 2 is at the rim. In the whole graph it also shares node 2 with 3 -> 2.
    network = Network(torch.tensor([[0, 1, 1, 3], [1, 2, 4, 2]]), edge_weight=[1.0, 1, 3, 4])
    dataset = FlowDataset(torch.randn(60, 4), network)
    batch = PatchLoader(dataset, [0], patch_edges=1, halo=0).subgraph([0], torch.tensor([0]))
    assert batch.e_id.tolist() == [0, 1, 2]
    assert batch.fwd_edge_weight.tolist() == [1, 0.25, 0.75]
    assert batch.bwd_edge_weight.tolist() == pytest.approx([1, 0.2, 1])


@pytest.mark.parametrize("batch_size", [2, 40])
def test_an_epoch_covers_every_window_and_every_edge_evenly(batch_size):
    dataset = chain(two_way=True)
    loader = PatchLoader(dataset, range(40), patch_edges=40, batch_size=batch_size)
    batches = list(loader)
    assert len(batches) == len(loader) == max(40 // batch_size, len(loader.patches))
    assert torch.cat([b.window for b in batches]).unique().tolist() == list(range(40))
    visits = torch.cat([b.e_id[b.edge_seed] for b in batches]).bincount(minlength=238)
    assert 1 <= visits.min() <= visits.max() <= visits.min() + 1


def test_order_follows_the_seed_and_epoch_and_processes_share_it():
    dataset = chain()

    def epoch(number, **options):
        loader = PatchLoader(dataset, range(37), patch_edges=30, **options)
        loader.set_epoch(number)
        return [(sorted(b.window.tolist()), b.e_id.tolist()) for b in loader]

    single = epoch(1, batch_size=4)
    assert single == epoch(1, batch_size=4) != epoch(2, batch_size=4)
    assert single != epoch(1, batch_size=4, seed=1)
    ranks = [epoch(1, batch_size=2, rank=rank, world_size=2) for rank in (0, 1)]
    for (windows, edges), first, second in zip(single, *ranks, strict=True):
        assert sorted(first[0] + second[0]) == windows
        assert first[1] == second[1] == edges


def test_memory_mapped_series_and_patches_without_counters(tmp_path):
    np.save(tmp_path / "flow.npy", np.arange(60, dtype=np.float32)[:, None])
    flow = np.load(tmp_path / "flow.npy", mmap_mode="r")
    dataset = FlowDataset(flow, chain().network, observed=[7])
    (batch,) = PatchLoader(dataset, [3], patch_edges=10)
    assert batch.edge_target.flatten().tolist() == list(range(15, 27))


@pytest.mark.parametrize("options", [{"patch_edges": 0}, {"patch_edges": 9, "halo": -1}])
def test_bad_sizes_are_refused(options):
    with pytest.raises(InputError, match="'patch_edges' must be positive"):
        PatchLoader(chain(), [0], **options)


def test_an_absurd_halo_is_refused():
    with pytest.raises(InputError, match="at most 1000 hops"):
        PatchLoader(chain(), [5], patch_edges=30, halo=10**12)


def test_short_epochs_take_all_patches_and_windows_in_turn():
    loader = PatchLoader(chain(), range(12), patch_edges=30, batch_size=1, steps=2)
    seeds, windows = [], []
    for epoch in range(6 * len(loader.patches)):
        loader.set_epoch(epoch)
        for batch in loader:
            seeds += batch.e_id[batch.edge_seed].tolist()
            windows += batch.window.tolist()
    assert set(torch.tensor(seeds).bincount().tolist()) == {12}
    assert set(torch.tensor(windows).bincount().tolist()) == {len(loader.patches)}
