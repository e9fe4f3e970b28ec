import numpy as np
import pytest
import torch

from torch_stden.data import Scaler, StaticBatch
from torch_stden.nn import STDEN, Decoding
from torch_stden.training import recipe as recipes
from torch_stden.training.recipe import Recipe

SCALER = Scaler(torch.zeros(1), torch.full((1,), 10.0), torch.zeros(0), torch.ones(0))


class Fixed:
    def __init__(self, *decoding):
        self.decode = lambda _: Decoding(*decoding)


def batch_of(*targets):
    values = torch.tensor(targets).view(1, -1, 1, 1)
    return StaticBatch(edge_flow=values, edge_target=values)


def test_the_published_loss_is_the_masked_mae_in_real_units():
    recipe, model = Recipe.for_model(STDEN.published()), Fixed(torch.ones(1, 3, 1, 1))
    assert recipe.loss(model, batch_of(0.0, -2, torch.nan), SCALER).item() == 20
    assert recipe.loss(model, batch_of(*[torch.nan] * 3), SCALER).item() == 0


def test_the_interval_loss_is_least_at_the_quantiles():
    batch, flow = batch_of(*np.linspace(-20, 80, 1001).tolist()), torch.zeros(1, 1001, 1, 1)
    widths = torch.tensor([15.0, 75.0], requires_grad=True)
    model = Fixed(flow, widths.view(2, 1, 1, 1, 1).expand(2, *flow.shape))
    Recipe(masking=0).loss(model, batch, SCALER).backward()
    assert widths.grad.abs().max() < 3e-4


def test_a_batch_in_pieces_has_the_same_loss_and_gradient(data, monkeypatch):
    model = STDEN(**data.model_sizes, embedding_dropout=0).double()
    batch, results, sizes = data.scaler(data.batch(range(200, 207))), [], []
    model.encoder.register_forward_pre_hook(lambda _, given: sizes.append(len(given[0].edge_flow)))
    for rows in (100, 15):
        monkeypatch.setattr(recipes, "_PIECE_ROWS", rows)
        loss = Recipe(masking=0).loss(model, batch, data.scaler)
        results.append((loss, *torch.autograd.grad(3 * loss, model.parameters())))
    assert sizes == [7, 3, 3, 1]
    torch.testing.assert_close(*results)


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
        assert parameter.mean().item() == pytest.approx(0.97 if is_held else 0.99), name
