import pytest
import torch

from torch_stden.evaluation.calibration import Calibration, Outlook


def sample(noise):
    """A forecast of 0 with widths of 1, and normal errors of the size ``noise`` at each hour."""
    zero, hour = torch.zeros(240, 200, 1, 1), torch.arange(240).unsqueeze(1) % 24
    target = torch.randn_like(zero) * torch.as_tensor(noise).expand(24)[hour][..., None, None]
    return Outlook(zero, zero + 1, zero + 1, zero, hour), target


def widths(val, train, days):
    calibration = Calibration.fit(val, train, torch.tensor([-torch.inf]), 480, days)
    return calibration.width(val[0])[:24, 0, 0, 0]


@pytest.mark.parametrize("noises", [(1.0, 2.0), (2.0, 1.0)])
def test_the_harder_part_sets_the_width(noises):
    found = widths(*map(sample, noises), days=20).mean().item()
    assert found == pytest.approx(2 * 1.645, rel=0.03)


@pytest.mark.parametrize(("days", "ratio"), [(1000, 2), (10, 2**0.5)])
def test_hours_differ_less_the_fewer_days_show_it(days, ratio):
    noise = torch.tensor([1.0, 2.0]).repeat(12)
    found = widths(sample(noise), sample(noise), days)
    assert (found[1::2].mean() / found[::2].mean()).item() == pytest.approx(ratio, rel=0.1)


@pytest.mark.parametrize("broken", [0, 5])
def test_broken_counters_do_not_shift_the_means_of_the_others(broken):
    outlook, noise = sample(1.0)
    target = noise.square()  # its mean is 1
    target[:50, :broken] = 60_000
    calibration = Calibration.fit(*[(outlook, target)] * 2, floor := torch.zeros(1), 480, 20)
    assert calibration.mean(outlook, floor).mean().item() == pytest.approx(1, abs=0.03)
