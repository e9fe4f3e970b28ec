import pandas as pd
import pytest
import torch

from torch_stden.data import FlowDataset, Scaler, StaticBatch
from torch_stden.training.augmentation import divert_flows, remove_inputs


def test_removing_inputs_leaves_the_batch_and_its_targets_alone():
    batch = StaticBatch(
        edge_flow=torch.ones(2000, 20, 4, 2), edge_target=torch.ones(2000, 20, 4, 2)
    )
    masked = remove_inputs(batch, share=1)
    assert masked.edge_flow.isnan().float().mean().item() == pytest.approx(0.28, abs=0.07)
    assert not batch.edge_flow.isnan().any()
    assert not masked.edge_target.isnan().any()


def test_a_diverted_edge_has_one_factor_in_all_its_series():
    """Each edge's flow is constant, so its profile is that flow and every deviation is known."""
    level = torch.stack([torch.arange(1.0, 21), torch.arange(1.0, 21) ** 2], 1)
    time = pd.date_range("2024-01-01", periods=24 * 21, freq="1h")
    flow, ring = level.expand(len(time), -1, -1).numpy(), torch.arange(20)
    data = FlowDataset(flow, torch.stack([ring, ring.roll(1)]), time=time, targets=["flow"])
    scaler, usual = data.scaler, level[:, None]
    batch = scaler(data.batch(range(200, 480)))
    diverted = divert_flows(batch, scaler)

    factors = scaler.inverse(diverted.edge_flow) / usual
    factor = factors[:, :, :1, :1]
    changed = (factor - 1).abs() > 1e-3
    assert changed.float().mean().item() == pytest.approx(0.03, abs=0.01)
    assert -1e-3 < factor.min() < 0.01 and 2.3 < factor.max() < 2.5

    def assert_ratio(values, expected):
        torch.testing.assert_close(values, expected.expand_as(values), atol=1e-3, rtol=0)

    assert_ratio(factors, factor)
    assert_ratio(scaler.inverse(diverted.edge_target) / usual[..., :1], factor)
    assert_ratio(diverted.edge_trend * scaler.std / usual, factor - 1)
    for context, share in zip(diverted.edge_context.unbind(2), (0.5, 0.2), strict=True):
        lasted = context[:, :, :1, :1].abs() > 1e-5
        assert_ratio(context * scaler.std / usual, lasted * (factor - 1))
        assert lasted[changed].float().mean().item() == pytest.approx(share, abs=0.12)
    assert diverted.edge_profile.equal(batch.edge_profile)
    assert_ratio(scaler.inverse(batch.edge_flow) / usual, torch.ones(()))


def test_a_level_far_from_zero_gives_no_huge_targets():
    scaler = Scaler(torch.full((1,), 1000.0), torch.ones(1), torch.zeros(0), torch.ones(0))
    values = torch.tensor([0, torch.nan]).view(2, 1).repeat(100, 20, 1, 1)
    target = divert_flows(StaticBatch(edge_flow=values, edge_target=values), scaler).edge_target
    assert 1 < target[:, :, 0].abs().max() < 5
    assert target[:, :, 1].isnan().all()
