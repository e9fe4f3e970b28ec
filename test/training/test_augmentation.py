import pandas as pd
import pytest
import torch

from torch_stden.data import FlowDataset, StaticBatch
from torch_stden.training.augmentation import divert_flows, remove_inputs


def ring_of(flow):
    time, ring = pd.date_range("2024-01-01", periods=len(flow), freq="1h"), torch.arange(20)
    data = FlowDataset(flow, torch.stack([ring, ring.roll(1)]), time=time, targets=["flow"])
    return data.scaler, data.scaler(data.batch(range(200, 480)))


def daily_wave(level):
    wave = 2 + torch.sin(torch.arange(24 * 21) * torch.pi / 12)
    return wave[:, None, None] * level


def test_removing_inputs_leaves_the_batch_and_its_targets_alone():
    ones = torch.ones(2000, 20, 4, 2)
    batch = StaticBatch(edge_flow=ones, edge_target=ones)
    masked = remove_inputs(batch, share=1)
    assert masked.edge_flow.isnan().float().mean().item() == pytest.approx(0.29, abs=0.02)
    assert not batch.edge_flow.isnan().any()
    assert not masked.edge_target.isnan().any()


def test_a_diverted_edge_has_one_factor_which_its_contexts_show_in_turn():
    """Each edge repeats its day, so its profile is its flow and every deviation is known."""
    level = torch.arange(1.0, 21)
    scaler, batch = ring_of(daily_wave(torch.stack([level, level**2], 1)))
    diverted = divert_flows(batch)
    factor = (scaler.inverse(diverted.edge_target) / scaler.inverse(batch.edge_target))[:, :, :1]
    changed = (factor - 1).abs() > 1e-2
    assert changed.float().mean().item() == pytest.approx(0.06, abs=0.03)
    assert factor.min().abs() < 1e-3 and 3 < factor.max() <= 4
    for key in ("edge_flow", "edge_target"):
        found, expected = scaler.inverse(diverted[key]), factor * scaler.inverse(batch[key])
        edges = changed[..., 0, 0]
        torch.testing.assert_close(found[edges], expected[edges], atol=0.05, rtol=1e-3)
    whole = (factor - 1) * scaler.inverse(batch.edge_profile) / scaler.std
    day, week = ((diverted.edge_context[:, :, i] / whole)[:, :, :1, :1][changed] for i in (0, 1))
    assert (week > -0.01).all() and (day > week - 0.01).all() and (day < 1.01).all()
    assert day.mean() > 0.5 > week.mean()
    assert diverted.edge_profile.equal(batch.edge_profile)


def test_a_change_that_has_ended_shows_in_the_past_alone():
    _, batch = ring_of(daily_wave(torch.arange(1.0, 21).unsqueeze(1)))
    diverted = divert_flows(batch)
    flow, target, context = (
        (diverted[key] - batch[key]).nan_to_num().flatten(2) != 0
        for key in ("edge_flow", "edge_target", "edge_context")
    )
    has_ended = context.any(2) & ~target.any(2)
    assert has_ended.float().mean().item() == pytest.approx(0.02, abs=0.01)
    assert flow[has_ended][:, 0].any() and not flow[has_ended][:, -3:].any()


def test_a_level_far_from_zero_gives_no_huge_targets():
    _, batch = ring_of(1000 + torch.randn(24 * 21, 20))
    assert 6 < divert_flows(batch).edge_target.abs().max() < 100
