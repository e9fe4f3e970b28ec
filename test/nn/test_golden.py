from pathlib import Path

import numpy as np
import pytest
import torch
from torch_geometric.data import Data

from torch_stden.nn import STDEN

GOLDEN = Path(__file__).parents[1] / "golden"
NAMES = {
    "gru_": "encoder.gru.",
    "head0_": "encoder.head.0.",
    "head1_": "encoder.head.2.",
    "gate_": "ode.func.gate.",
    "hidden_": "ode.func.hidden.0.",
    "out_": "ode.func.out.",
}


def load(filter_type, **options):
    golden = {k: torch.from_numpy(v) for k, v in np.load(GOLDEN / f"{filter_type}.npz").items()}
    model = STDEN.published(
        horizon=5,
        rnn_units=8,
        gen_dim=6,
        gcn_step=3 if filter_type == "IncP" else 2,
        filter_type=filter_type,
        rtol=1e-9,
        atol=1e-9,
        **options,
    ).double()
    state = {
        key.replace(old, new): value
        for key, value in golden.items()
        for old, new in NAMES.items()
        if key.startswith(old)
    }
    model.load_state_dict({k: v.view_as(model.state_dict()[k]) for k, v in state.items()})
    return model.eval(), golden


@pytest.mark.parametrize("adjoint", [False, True])
@pytest.mark.parametrize("filter_type", ["default", "IncP", "unkP"])
def test_published_model_reproduces_golden_values(filter_type, adjoint):
    model, golden = load(filter_type, adjoint=adjoint)
    flow = golden["flow"].requires_grad_()
    graph = golden["edge_index"], golden["edge_weight"]
    data = Data(edge_index=graph[0], edge_weight=graph[1], edge_flow=flow, num_nodes=9)
    encodings = []
    model.encoder.register_forward_hook(lambda _, __, out: encodings.append(out))

    result = model.forecast(data, noise=golden["noise"])
    mean, std = encodings[0][:2]
    start = mean + std * golden["noise"]
    actual = {
        "z0_mean": mean,
        "z0_std": std,
        "dz_dt": model.ode.func(start, *graph),
        "potential": result.trajectories.movedim(-2, 0),
        "forecast": result.mean,
        "flow_grad": torch.autograd.grad(result.mean.square().sum(), flow)[0],
    }
    for key, value in actual.items():
        torch.testing.assert_close(value, golden[key], rtol=0, atol=1e-6, msg=key)
    states = model.ode(start, *graph, t=golden["times"])
    torch.testing.assert_close(states, golden["potential"], rtol=0, atol=1e-6)
