import copy

import pytest
import torch
from torch.testing import assert_close

from torch_stden.nn import STDEN, GraphODE, ODEFunc
from torch_stden.utils import InputError


class Bound(torch.nn.Module):
    """Fixes all of a call but one tensor."""

    def __init__(self, module, call):
        super().__init__()
        self.module, self.call = module, call

    def forward(self, x):
        return self.call(self.module, x)


def bound_model(dataset, window):
    def call(model, flow):
        data = copy.copy(window)
        data.edge_flow = flow
        return model(data)

    model = STDEN(**dataset.model_sizes, step_size=1, gcn_step=1)
    for parameter in model.parameters():  # some start at zero, which would hide faults
        parameter.data += 0.03 * torch.randn_like(parameter)
    return Bound(model, call).eval()


def with_gaps(like):
    return torch.randn_like(like).masked_fill(torch.rand_like(like) < 0.2, torch.nan)


@pytest.fixture(scope="module")
def partly_counted(hourly):
    full = hourly(9)
    return full.replace(flow=full.flow[:, :3], observed=[0, 2, 3])


@pytest.mark.parametrize("method", ["euler", "midpoint", "heun2", "heun3", "rk4"])
def test_exported_steps_equal_torchdiffeq(method):
    class Cubic(torch.nn.Module):
        def forward(self, x, edge_index):
            return x.flip(0) - x**3

    ode = GraphODE(Cubic(), method, step_size=0.5)
    bound = Bound(ode, lambda ode, x: ode(x, None, t=[0.3, 1]))
    example, x = torch.rand(2, 3, 2).double()
    assert_close(torch.export.export(bound, (example,)).module()(x), bound(x))


def test_an_adaptive_method_is_refused():
    bound = Bound(GraphODE(ODEFunc(2)), lambda ode, x: ode(x, torch.tensor([[0], [1]])))
    with pytest.raises(InputError, match="fixed-step"):
        torch.export.export(bound, (torch.ones(2, 2),))


def test_a_batch_of_observed_rows_exports(partly_counted):
    batch = partly_counted.scaler(partly_counted.batch([170, 180]))
    bound, flow = bound_model(partly_counted, batch), with_gaps(batch.edge_flow)
    assert_close(torch.export.export(bound, (batch.edge_flow,)).module()(flow), bound(flow))


@pytest.mark.filterwarnings("ignore")
def test_the_default_model_runs_in_onnxruntime(partly_counted):
    pytest.importorskip("onnxruntime")
    window = partly_counted.scaler(partly_counted[180])
    bound, flow = bound_model(partly_counted, window), with_gaps(window.edge_flow)
    program = torch.onnx.export(bound, (window.edge_flow,), verbose=False)
    assert_close(program(flow)[0], bound(flow), atol=1e-4, rtol=1e-4)
