import numpy as np
import pytest
import torch

from torch_stden.data import Scaler, StaticBatch
from torch_stden.nn import STDEN, Decoding
from torch_stden.training import PublishedRecipe, Recipe
from torch_stden.training.muon import orthogonalised

SCALER = Scaler(torch.zeros(1), torch.full((1,), 10.0), torch.zeros(0), torch.ones(0))
PLAIN = Recipe(masking=0)


def fixed(*decoding):
    return lambda _: Decoding(*decoding)


def batch_of(*targets, **series):
    values = torch.tensor(targets).view(1, -1, 1, 1)
    return StaticBatch(edge_flow=values, edge_target=values, **series)


def test_the_published_loss_is_the_masked_mae_in_real_units():
    recipe, model = Recipe.for_model(STDEN.published()), fixed(torch.ones(1, 3, 1, 1))
    assert isinstance(recipe, PublishedRecipe)
    assert recipe.loss(model, batch_of(0.0, -2, torch.nan), SCALER).item() == 20
    assert recipe.loss(model, batch_of(*[torch.nan] * 3), SCALER).item() == 0


def test_no_series_dwarfs_the_others_in_the_loss():
    scale = torch.tensor([1e-3, 1, 2, 4, 1e3])
    batch = batch_of(*scale.tolist(), edge_scale=scale.view(1, 5, 1, 1))
    loss = PLAIN.loss(fixed(torch.zeros(1, 5, 1, 1)), batch, SCALER)
    assert loss.item() == pytest.approx((1 / 4 + 1 / 2 + 1 + 2 + 4) / 5)


def test_a_forecast_that_clipping_makes_right_costs_nothing():
    model = fixed(-torch.ones(1, 2, 1, 1))
    assert PLAIN.loss(model, batch_of(0.0, 3), SCALER, torch.zeros(1)).item() == (0 + 4) / 2
    assert PLAIN.loss(model, batch_of(0.0, 3), SCALER, torch.tensor([-torch.inf])).item() == 2.5


def test_a_loss_of_ones_own_gets_the_observed_values_in_real_units():
    model, batch = fixed(torch.ones(1, 3, 1, 1)), batch_of(0.0, -2, torch.nan)
    assert PLAIN.loss(model, batch, SCALER, criterion=torch.nn.MSELoss()).item() == (100 + 900) / 2


def test_the_interval_loss_is_least_at_the_quantiles():
    batch, flow = batch_of(*np.linspace(-20, 80, 1001).tolist()), torch.zeros(1, 1001, 1, 1)
    widths = torch.tensor([15.0, 75.0], requires_grad=True)
    model = fixed(flow, widths.view(2, 1, 1, 1, 1).expand(2, *flow.shape))
    PLAIN.loss(model, batch, SCALER).backward()
    assert widths.grad.abs().max() < 3e-4


def test_more_data_gets_more_steps_unless_the_epochs_are_given():
    month, year = (Recipe().sized_for(windows, 400, 400, 12) for windows in (500, 4 * 500))
    assert year.epoch_steps == pytest.approx(2 * month.epoch_steps, abs=2)
    assert Recipe(epochs=3).sized_for(500, 400, 400, 12).epoch_steps is None


def test_muon_steps_keep_the_singular_vectors_and_even_out_the_values():
    matrix = torch.randn(30, 20) * torch.linspace(0.1, 1, 20)
    matrix[:, 0] = 0
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    result, flipped, _ = orthogonalised([matrix, 3 * matrix.T, torch.randn(20, 50)])
    torch.testing.assert_close(flipped.T, result)
    values = left.T @ result @ right.T
    torch.testing.assert_close(values, values.diag().diag(), atol=1e-4, rtol=0)
    assert (values.diag()[:-1] - 1).abs().max() < 0.35
    assert not result[:, 0].any()


def test_the_published_schedule_drives_its_optimiser():
    model = STDEN.published()
    optimizer, scheduler = Recipe.for_model(model).optimizer(model, steps_per_epoch=2)
    rates = []
    for _ in range(102):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    assert [rates[i] for i in (39, 40, 60, 80, 100)] == pytest.approx(10.0 ** -np.arange(2, 7))


@pytest.mark.parametrize("filter_type", ["default", "continuity"])
def test_only_the_weights_of_the_ode_are_held_back(filter_type):
    """With a zero gradient, a step only decays: by the learning rate times the weight decay."""
    model = STDEN(filter_type=filter_type).double()
    optimizer, _ = Recipe(epochs=1, lr=0.1).optimizer(model, steps_per_epoch=9)
    for parameter in model.parameters():
        parameter.grad = torch.zeros_like(parameter.detach().fill_(1))
    optimizer.step()
    for name, parameter in model.named_parameters():
        is_held = name.startswith("ode.") and not name.endswith("log_alpha")
        assert parameter.mean().item() == pytest.approx(0.967 if is_held else 0.99), name
