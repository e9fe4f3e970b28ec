import copy
import pickle

import numpy as np
import pytest
import torch
import torch_geometric.transforms as T
from torch.testing import assert_close
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GATConv

from torch_stden.nn import STDEN
from torch_stden.transforms import GraphGradient, RandomWalkSupports
from torch_stden.utils import InputError

TRANSFORMS = T.Compose([GraphGradient(), RandomWalkSupports()])
SIZES = {"history": 5, "horizon": 3, "input_dim": 2, "num_edges": 16, "edge_dim": 2}
SIZES |= {"covariate_dim": 1, "context_dim": 2}
PER_WINDOW = ("edge_flow", "edge_profile", "edge_context", "edge_trend", "timestamp", "covariate")


def build(preset="default", **options):
    options |= {"embedding_dropout": 0} if preset == "default" else {}
    model = STDEN(preset=preset, **{**SIZES, "ode_method": "rk4", "step_size": 0.5, **options})
    for parameter in model.parameters():  # some start at zero, which would hide faults
        parameter.data += 0.03 * torch.randn_like(parameter)
    return model.double().eval()


@pytest.fixture(params=["default", "published"])
def model(request):
    return build(request.param)


@pytest.fixture
def window(awkward_graph):
    def make(seed=0, nodes=9):
        edge_index, weight, nodes = awkward_graph(seed, nodes)
        flow = torch.randn(16, 5, 2).double()
        flow[torch.rand(flow.shape) < 0.2] = torch.nan
        return Data(
            edge_index=edge_index,
            edge_weight=weight,
            num_nodes=nodes,
            edge_flow=flow,
            edge_profile=torch.randn(16, 8, 2).double(),
            edge_context=torch.randn(16, 2, 8, 2).double(),
            edge_trend=torch.randn(16, 1, 2).double(),
            edge_attr=torch.linspace(-1, 1, 32).view(16, 2).double(),
            edge_embedding_id=torch.arange(16),
            timestamp=torch.randint(2 * 10**9, (1,)),
            covariate=torch.randn(1, 8, 1).double(),
        )

    return make


def static_batch(windows):
    batch = copy.copy(windows[0])
    for key in PER_WINDOW:
        join = torch.stack if key.startswith("edge") else torch.cat
        batch[key] = join([data[key] for data in windows])
    return batch


@pytest.mark.parametrize("nodes", [9, 16])
@pytest.mark.parametrize("seed", range(3))
class TestSameForecast:
    def test_with_relabelled_nodes_and_reordered_edges(self, model, window, seed, nodes):
        data, order = window(seed, nodes), torch.randperm(16)
        other = data.clone()
        for key in data.keys():  # noqa: SIM118
            if key.startswith("edge") and key != "edge_index":
                other[key] = data[key][order]
        other.edge_index = torch.randperm(nodes)[data.edge_index[:, order]]
        assert_close(model(other), model(data)[order])

    @pytest.mark.parametrize("transform", [T.Compose([]), TRANSFORMS])
    def test_in_any_batch(self, model, window, seed, nodes, transform):
        windows = [window(seed, nodes) for _ in range(3)] + [window(seed + 1, nodes), window(7, 12)]
        expected = torch.stack([model(data) for data in windows])
        windows = [transform(data) for data in windows]
        assert_close(model(windows[0]), expected[0])
        assert_close(model(static_batch(windows[:3])), expected[:3])
        for count in (1, 3, 4, 5):  # one repeated graph, then different ones
            batch = Batch.from_data_list(windows[:count])
            assert_close(model(batch), expected[:count].flatten(0, 1))


def test_same_forecast_and_gradients_on_any_device(model, window, device):
    results = []
    data = static_batch([window(), window()])
    for place in ("cpu", device):
        model.to(place).train().n_traj_samples = 0
        out = model(data.clone().to(place))
        grads = torch.autograd.grad(out.square().sum(), model.parameters())
        results.append([value.cpu() for value in (out, *grads)])
    assert_close(*results)


def test_unobserved_edges_only_shape_the_supports(model, window):
    data = window()
    data.edge_observed = observed = torch.arange(16) % 3 > 0
    out = model(data)
    compact = data.clone()
    for key in PER_WINDOW[:4]:
        compact[key] = data[key][observed]
    assert_close(model(compact), out[observed])
    assert not out[~observed].any()
    assert not torch.allclose(model(data.edge_subgraph(observed)), out[observed])


@pytest.mark.parametrize("preset", ["default", "published"])
@pytest.mark.parametrize("filter_type", ["default", "IncP", "unkP", "continuity"])
@pytest.mark.parametrize("horizon", [1, 12])
def test_a_bare_graph_trains_every_parameter(preset, filter_type, horizon, awkward_graph):
    model = STDEN(horizon=horizon, preset=preset, filter_type=filter_type)
    shapes = {name: value.shape for name, value in model.named_parameters()}
    data = Data(edge_index=awkward_graph()[0], edge_flow=torch.randn(16, 12, 1), num_nodes=9)
    flow, widths = model.decode(data)
    (flow.sum() + (0 if widths is None else widths.sum())).backward()
    assert flow.shape == (16, horizon, 1)
    assert {name: value.grad.shape for name, value in model.named_parameters()} == shapes


def test_no_observations_give_no_nan(model, window):
    data = window()
    for key in (*PER_WINDOW[:4], "covariate", "edge_attr"):
        data[key] = torch.full_like(data[key], torch.nan)
    assert model(data).isfinite().all()


def test_an_empty_batch_or_graph(model, window):
    data = static_batch([window()])
    for key in PER_WINDOW:
        data[key] = data[key][:0]
    assert model(data).shape == (0, 16, 3, 1)
    assert model(window().edge_subgraph(torch.zeros(16, dtype=torch.bool))).shape == (0, 3, 1)


def test_only_training_and_requests_sample(window):
    model, data = build("published"), window()
    assert model(data).equal(model(data))
    draws = [model.forecast(data, 9, generator=torch.Generator().manual_seed(1)) for _ in range(2)]
    assert draws[0].samples.equal(draws[1].samples)
    assert_close(draws[0].mean, draws[0].samples.mean(0))
    levels = torch.tensor([0.05, 0.95]).double()
    assert_close(draws[0].quantiles, draws[0].samples.quantile(levels, 0))
    assert not model.train()(data).equal(model(data))


def test_default_samples_follow_the_interval(window):
    result = build().forecast(window(), 4000)
    for quantile, level in zip(result.quantiles, (0.05, 0.95), strict=True):
        assert (result.samples < quantile).double().mean().item() == pytest.approx(level, abs=0.005)


def test_forecast_between_steps_and_its_field(model, window, dense):
    data = window()
    whole, result = model(data), model.forecast(data, steps=[2, 1.5, 1])
    assert_close(result.mean[:, [2, 0]], whole[:, :2])
    assert_close(model.forecast(data, steps=[1.0001]).mean, whole[:, :1], atol=1e-3, rtol=0)
    assert_close(result.potential[:, 1], result.potential[:, [0, 2]].mean(1))  # one solver step
    gradient = dense(data.edge_index, None, 9).gradient
    assert_close(result.inflow, -torch.einsum("en,etf->ntf", gradient, result.mean))
    assert result.nfe > 0
    with pytest.raises(InputError, match="between 1 and 3"):
        model.forecast(data, steps=[3.5])


def test_output_channels_average_groups_of_potentials(window):
    data = window()
    result = build("published", output_dim=2).forecast(data)
    source, target = result.potential[data.edge_index]
    assert_close(result.mean, (source - target).unflatten(-1, (2, 2)).mean(-1))


def test_parts_from_outside(window):
    class LastOutflow(torch.nn.Module):
        def forward(self, data):
            last = data.edge_flow[:, :, -1].nan_to_num()
            return last.new_zeros(len(last), data.num_nodes, 2).index_add(
                1, data.edge_index[0], last
            )

    class Decay(torch.nn.Module):
        def forward(self, x, edge_index, edge_weight):
            return -x

    class AtSource(torch.nn.Module):
        def forward(self, potential, data):
            return potential[..., data.edge_index[0], :].movedim(0, -2)

    parts = {"encoder": LastOutflow(), "ode_func": Decay(), "decoder": AtSource()}
    data = window()
    model = STDEN(5, 3, input_dim=2, ode_method="dopri5", **parts)
    same_source = (data.edge_index[0, :, None] == data.edge_index[0]).float()
    start = same_source @ data.edge_flow[:, -1].nan_to_num().float()
    expected = start[:, None] * torch.exp(-torch.arange(3) / 3)[:, None]
    assert_close(model(data), expected, atol=1e-3, rtol=1e-3)
    assert model.config is None
    data.edge_weight = None
    for one_part in (
        {"encoder": LastOutflow()},
        {"ode_func": GATConv(2, 2)},
        {"decoder": AtSource()},
    ):
        for preset in ("default", "published"):
            model = build(preset, latent_dim=2, **one_part)
            assert_close(model(Batch.from_data_list([data, data]))[16:], model(data))


def test_copies_and_config(model, window):
    data, rebuilt = window(), STDEN.from_config(model.config).double().eval()
    expected = model(data)
    rebuilt.load_state_dict(model.state_dict())
    for other in (rebuilt, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_close(other(data), expected)
    assert type(STDEN(horizon=np.int64(3)).config["horizon"]) is int
    model.reset_parameters()
    assert not torch.allclose(model(data), expected)


def test_a_changed_graph_is_noticed(model, window):
    data, fresh = window(), copy.deepcopy(model)
    with torch.inference_mode():
        model(data)
    model(data).sum().backward()
    data.edge_index[1, :5] = 8
    assert_close(model(data), fresh(data))
    assert_close(model.float()(data), fresh(data).float(), atol=1e-4, rtol=0)


def test_bfloat16_autocast(model, window, device):
    model, data = model.float().to(device).train(), window().to(device)
    noise = {"noise": torch.zeros(1, 9, 4, device=device)} if model.preset == "published" else {}
    with torch.autocast(device.type, torch.bfloat16):
        result = model.forecast(data, **noise)
    result.mean.float().sum().backward()
    assert result.potential.dtype == torch.float32
    assert_close(result.mean.float(), model.forecast(data, **noise).mean, atol=0.1, rtol=0.05)


def test_compiled_parts_give_the_same_forecast(model, window):
    data = window()
    expected = model(data)
    model.compile(backend="eager")
    assert_close(model(data), expected)


def without_supports(data):  # ToUndirected itself fails on them
    return Data(**{key: value for key, value in data if key[:3] not in ("fwd", "bwd")})


def reweighted(data):
    data.edge_weight = torch.rand(4)
    return data


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.subgraph(torch.arange(1, 4)), "no longer fit"),
        (T.RemoveDuplicatedEdges(), "no longer fit"),
        (T.AddSelfLoops(), "no longer fit"),
        (lambda data: T.ToUndirected()(without_supports(data)), "no longer fit"),
        (reweighted, "apply that transform again"),
    ],
)
def test_a_graph_changed_after_the_transforms_is_refused(change, message):
    edge_index = torch.tensor([[2, 0, 0, 1], [3, 2, 1, 2]])
    data = TRANSFORMS(Data(edge_index=edge_index, edge_flow=torch.ones(4, 5, 2), num_nodes=5))
    with pytest.raises(InputError, match=message):
        build("published")(change(data))


def test_edges_without_flows_are_refused(window):
    with pytest.raises(InputError, match="added or removed edges"):
        build()(T.AddSelfLoops()(window()))
    batch = static_batch([window(), window()])
    with pytest.raises(InputError, match="added or removed edges"):
        build()(batch.subgraph(torch.arange(4)))


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("edge_flow", None, "SensorsToEdges"),
        ("edge_flow", torch.zeros(5, 16, 2), r"'edge_flow' .* \[16, steps, 2\].*transpose"),
        ("edge_flow", torch.zeros(5, 4, 32), r"reshape\(T, B, 16, 2\).permute\(1, 2, 0, 3\)"),
        ("edge_flow", torch.zeros(16, 4, 2), r"'edge_flow' must end in the sizes \[5, 2\]"),
        ("edge_flow", torch.full((16, 5, 2), -torch.inf), "'edge_flow' holds an infinite"),
        ("edge_profile", torch.zeros(16, 3, 2), r"'edge_profile' must end in the sizes \[8, 2\]"),
        ("edge_profile", torch.zeros(15, 8, 2), "'edge_profile' must have shape"),
        ("edge_index", torch.full((2, 16), 9), r"'edge_index' .* \[0, 9\)"),
        ("edge_weight", -torch.ones(16), "'edge_weight' .* not negative"),
        ("edge_embedding_id", None, "'edge_embedding_id' is required"),
        ("edge_embedding_id", torch.full((16,), 16), r"'edge_embedding_id' .* \[-1, 16\)"),
        ("edge_attr", torch.zeros(16, 3), "'edge_attr' must end in"),
        ("edge_attr", torch.full((16, 2), torch.inf), "'edge_attr' holds an infinite"),
        ("timestamp", torch.zeros(2), r"'timestamp' must have shape \[1\]"),
    ],
)
def test_bad_input_is_named(key, value, message, window):
    data = window()
    data[key] = value
    with pytest.raises(InputError, match=message):
        build()(data)


def test_an_unknown_setting_is_named():
    with pytest.raises(InputError, match="no setting 'latent_dims'"):
        STDEN(latent_dims=3)
