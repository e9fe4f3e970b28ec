"""Trains STDEN on a simulated city in a plain PyTorch loop, with PyG's DataLoader."""

import torch
from torch_geometric.loader import DataLoader

from torch_stden.datasets import simulate_city
from torch_stden.nn import STDEN

torch.manual_seed(0)
dataset = simulate_city(size=3, days=9)
scaler = dataset.scaler  # fitted on the training steps; STDEN works in the units it is given
model = STDEN(**dataset.model_sizes)
optimizer = torch.optim.AdamW(model.parameters(), lr=0.003)

for batch in DataLoader(dataset.subset("train"), batch_size=32, shuffle=True):
    batch = scaler(batch)
    observed = ~batch.edge_target.isnan()  # NaN is missing; 0 is a measurement
    loss = (model(batch)[observed] - batch.edge_target[observed]).abs().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

model.eval()
with torch.no_grad():
    errors = [
        scaler.inverse(model(scaler(batch))) - batch.edge_target
        for batch in DataLoader(dataset.subset("test"), batch_size=64)
    ]
print(f"Test MAE on simulated traffic after one epoch: {torch.cat(errors).abs().nanmean():.2f}")
