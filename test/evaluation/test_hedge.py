import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Data

from torch_stden.evaluation.hedge import best_share, untrained_forecast
from torch_stden.features.declared import CONTEXTS


def window(truth, profile, **days):
    """One window of 12 + 4 steps; each argument is ``[edges, 16]``."""
    unknown = torch.full_like(profile, torch.nan)
    context = torch.stack([days.get(name, unknown) - profile for name in CONTEXTS], 1)
    flow, target = truth.split(12, 1)
    series = {"flow": flow, "target": target, "profile": profile, "context": context}
    return Data(**{f"edge_{key}": value[None, ..., None] for key, value in series.items()})


@pytest.mark.parametrize("right", ["profile", "yesterday", "same weekday", "latest"])
def test_the_rule_that_has_just_been_right_is_followed(right):
    days = dict(zip(["profile", "yesterday", "same weekday"], torch.rand(3, 9, 16), strict=True))
    batch = window(days.get(right, torch.rand(9, 1).expand(9, 16)), **days)
    assert_close(untrained_forecast(batch, 1), batch.edge_target, atol=1e-4, rtol=0)


def test_the_size_of_a_series_moves_no_other():
    truth, profile, yesterday = torch.rand(3, 9, 16)
    size = torch.logspace(-2, 3, 9).unsqueeze(1)
    plain = untrained_forecast(window(truth, profile, yesterday=yesterday), 1)
    scaled = untrained_forecast(window(truth * size, profile * size, yesterday=yesterday * size), 1)
    assert_close(scaled / size[..., None], plain)


def test_without_readings_the_forecast_stays_with_the_profile():
    batch = window(torch.full((9, 16), torch.nan), torch.full((9, 16), 7.0))
    assert_close(untrained_forecast(batch, 1), torch.full((1, 9, 4, 1), 7.0))


def test_the_share_is_the_one_with_the_least_error():
    batch = window(*torch.rand(2, 9, 16))
    truth, rules = batch.edge_target, untrained_forecast(batch, 1)
    assert best_share([(truth, batch)]) == 1
    assert best_share([(2 * truth - rules, batch)]) == 0.5
    assert best_share([(truth + 9, batch)]) == 0
