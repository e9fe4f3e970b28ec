"""The protocol between STDEN and its encoder and decoder."""

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GCNConv
from torch_geometric.transforms import Compose

from torch_stden.features.declared import EDGE_SERIES, EdgeSeries
from torch_stden.nn import STDEN, Encoding, GRUEncoder
from torch_stden.transforms import GraphGradient, RandomWalkSupports
from torch_stden.utils import InputError

TRANSFORMS = Compose([GraphGradient(), RandomWalkSupports()])


class Wrapped(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, *args, **kwargs):
        self.seen = args
        return self.inner(*args, **kwargs)


class LastFlows(torch.nn.Module):
    def __init__(self, channels=16):
        super().__init__()
        self.lin = torch.nn.Linear(2, channels)

    def forward(self, data):
        last = data.edge_flow[:, :, -1].nan_to_num().transpose(0, 1)
        return self.lin(torch.cat(data.graph.pool(last), -1)).transpose(0, 1)


@pytest.fixture
def data(awkward_graph):
    edge_index, weight, nodes = awkward_graph()
    flow = torch.randn(16, 12, 1)
    return Data(edge_index=edge_index, edge_weight=weight.float(), num_nodes=nodes, edge_flow=flow)


@pytest.mark.parametrize("preset", ["default", "published"])
def test_wrapping_a_part_changes_nothing(preset, data):
    model = STDEN(preset=preset).eval()
    other = STDEN(preset=preset, encoder=Wrapped(model.encoder), ode_func=model.ode.func).eval()
    other.decoder.load_state_dict(model.decoder.state_dict())
    assert other(data).equal(model(data))
    other.decoder = Wrapped(other.decoder)
    assert other(data).equal(model(data))
    assert "edge_state" not in other.decoder.seen[1]


def test_an_encoder_of_ones_own_forecasts_both_sides_of_a_road():
    # Equal flows both ways are all circulation: a plain gradient could only say 0.
    edge_index = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
    level = torch.randn(64, 2, 1, 1).repeat_interleave(2, 1)
    batch = Data(edge_index=edge_index, num_nodes=3, edge_flow=level.expand(-1, -1, 12, -1))
    model = STDEN(horizon=2, encoder=LastFlows())
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(40):
        optimizer.zero_grad()
        (error := (model(batch) - level).abs().mean()).backward()
        optimizer.step()
    assert error < 0.15 * level.abs().mean()
    assert all(parameter.grad is not None for parameter in model.parameters())


def test_the_default_decoder_takes_any_channels_and_sampled_trajectories(data):
    assert STDEN(encoder=LastFlows(5), ode_func=GCNConv(5, 5))(data).shape == (16, 12, 1)
    model = STDEN(encoder=GRUEncoder(latent_dim=16)).eval()
    result = model.forecast(data, noise=torch.zeros(2, 9, 16))
    assert_close(result.samples[1], model(data))
    assert_close(result.quantiles, model.forecast(data).quantiles)


def test_a_decoder_gets_the_arguments_that_it_names(data):
    class Persist(torch.nn.Module):
        def forward(self, data):
            return Encoding(torch.zeros(1, 9, 16), edge_state=data.edge_flow[:, :, -1:])

    class Ramp(torch.nn.Module):
        def forward(self, potential, data, steps, encoding):
            return encoding.edge_state * torch.tensor(steps).float()[:, None]

    result = STDEN(encoder=Persist(), decoder=Ramp()).forecast(data, steps=[1.5, 3])
    assert_close(result.mean, data.edge_flow[:, -1:] * torch.tensor([[1.5], [3]]))
    with pytest.raises(InputError, match="decoder of your own"):
        STDEN(encoder=Persist())(data)


def test_parts_see_observed_rows_and_can_reach_all_edges(data, dense):
    data.edge_observed = mask = torch.arange(16) % 3 > 0
    data.edge_target = torch.ones(16, 12, 1)
    model = STDEN(encoder=Wrapped(LastFlows()))
    model(data)
    (seen,), z = model.encoder.seen, torch.randn(9, 2)
    expected = dense(data.edge_index, None, 9).gradient.float() @ z
    assert_close(seen.graph.whole.gradient(z), expected)
    assert_close(seen.graph.gradient(z), expected[mask])
    assert seen.edge_flow[0].equal(data.edge_flow[mask])
    assert "edge_target" not in seen


def test_a_declared_series_needs_no_other_edit(data, monkeypatch):
    monkeypatch.setitem(EDGE_SERIES, "edge_extra", EdgeSeries(1, "none"))
    data.edge_extra, data.edge_observed = torch.randn(16, 1), torch.arange(16) < 5
    model = STDEN(encoder=Wrapped(LastFlows()))
    model(Batch.from_data_list([data, data]))
    (seen,) = model.encoder.seen
    assert seen.edge_extra.equal(data.edge_extra[:5].expand(2, -1, -1))


def test_the_model_computes_with_the_transforms_operators(data, dense):
    model, given = STDEN.published(ode_method="euler").eval(), TRANSFORMS(data)
    expected, scale = model(data), torch.rand(16).requires_grad_()
    given.grad_edge_weight = given.grad_edge_weight * scale.repeat_interleave(2)
    out = model(given)
    assert_close(out, expected * scale[:, None, None])
    assert_close(torch.autograd.grad(out.sum(), scale)[0], expected.sum((1, 2)))

    reweighted, given = data.clone(), TRANSFORMS(data)
    reweighted.edge_weight = torch.rand(16)
    for key in ("fwd_edge_weight", "bwd_edge_weight"):
        given[key] = TRANSFORMS(reweighted)[key]
    assert_close(model(given), model(reweighted))
    assert not torch.allclose(model(given), expected)


def test_trainable_weights_get_their_gradient_after_the_transforms(data):
    model, given = STDEN().eval(), TRANSFORMS(data)
    weight = data.edge_weight.requires_grad_()
    assert_close(*[torch.autograd.grad(model(one).square().sum(), weight) for one in (given, data)])
