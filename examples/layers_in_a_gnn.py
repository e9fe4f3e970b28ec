"""DiffusionConv and GraphODE inside an ordinary node classifier, on Zachary's karate club."""

import torch
from torch_geometric.datasets import KarateClub
from torch_geometric.nn import GCNConv, Sequential

from torch_stden.nn import DiffusionConv, GraphODE, ODEFunc

torch.manual_seed(0)
data = KarateClub()[0]
labelled = torch.arange(data.num_nodes) % 2 == 0
model = Sequential(
    "x, edge_index",
    [
        (GCNConv(data.num_features, 16), "x, edge_index -> x"),
        torch.nn.Tanh(),
        (DiffusionConv(16, 16, K=2), "x, edge_index -> x"),
        torch.nn.Tanh(),
        (GraphODE(ODEFunc(16, gen_dim=16), "rk4", step_size=0.5), "x, edge_index -> x"),
        (GraphODE(GCNConv(16, 16), "midpoint"), "x, edge_index -> x"),  # any PyG convolution
        torch.nn.Linear(16, 4),
    ],
)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

for _ in range(30):
    scores = model(data.x, data.edge_index)
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(scores[labelled], data.y[labelled]).backward()
    optimizer.step()

correct = model(data.x, data.edge_index).argmax(1) == data.y
print(f"Accuracy on the unlabelled members: {correct[~labelled].float().mean():.2f}")
