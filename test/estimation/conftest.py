import numpy as np
import pytest

from torch_stden.data import FlowDataset
from torch_stden.datasets import simulate_city
from torch_stden.estimation import balance, prior, sizes, trials, trips


@pytest.fixture(scope="package", autouse=True)
def short_training():
    """The same method with fewer repeats."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trials, "MOST_ROUNDS", 1)
        patch.setattr(trips, "ROUNDS", 6)
        patch.setattr(
            sizes, "BELIEFS", [belief._replace(iterations=20) for belief in sizes.BELIEFS]
        )
        patch.setattr(prior, "STEPS", (40, 40))
        patch.setattr(balance, "STEPS", 4)
        yield


@pytest.fixture(scope="package")
def city():
    """Four days of a simulated city by the hour, without gaps, and a quarter of its links."""
    full = simulate_city(days=4)
    flow = np.nan_to_num(full.flow[..., 0], nan=np.nanmean(full.flow, 0).T)
    hourly = flow.reshape(-1, 12, flow.shape[1]).sum(1).round()
    hidden = np.random.default_rng(0).permutation(flow.shape[1])[::4]
    return FlowDataset(hourly, full.network, time=full.time[::12], history=4, horizon=3), hidden
