"""The paper's model on a simulated city: its ablations, and tolerance against evaluations.

Each fit is cut short to keep the example quick. Drop `epochs` and `limit_train_batches` for the
paper's schedule.
"""

import torch

from torch_stden import Forecaster
from torch_stden.datasets import simulate_city

dataset = simulate_city(size=3, days=3)
short = {"epochs": 1, "limit_train_batches": 4, "enable_progress_bar": False}

print("Filter      test MAE (simulated traffic)")
for filter_type in ("unkP", "IncP", "continuity", "default"):
    forecaster = Forecaster("published", {"filter_type": filter_type}, **short).fit(dataset)
    print(f"{filter_type:<12}{forecaster.metrics['test']['mae']:.2f}")
print(f"A gradient can explain {forecaster.metrics['gradient_share']:.0%} of this flow.\n")

model = forecaster.model.cpu().double().eval()
batch = dataset.scaler(dataset.batch(dataset.windows("test")[:32]))


@torch.no_grad()
def solve(tolerance):
    model.ode.rtol = model.ode.atol = tolerance
    return model.forecast(batch)


exact = solve(1e-10).mean
print("Tolerance  evaluations  largest error")
for tolerance in (1e-1, 1e-3, 1e-5, 1e-7):
    result = solve(tolerance)
    print(f"{tolerance:<11.0e}{result.nfe:<13}{(result.mean - exact).abs().max():.1e}")
