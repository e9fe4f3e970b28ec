"""Learn road embeddings without labels, and classify roads with labels.

    python examples/road_embeddings.py                # a simulated city: busy or quiet roads
    python examples/road_embeddings.py ChicagoSketch_net.tntp --label link_type

Each road is a node of the line graph, and knows only its length and its junctions' degrees.
"""

import argparse

import numpy as np
import torch
from scipy.sparse import coo_array
from torch_geometric.data import Data
from torch_geometric.utils import from_scipy_sparse_matrix
from torchmetrics.functional.classification import multiclass_f1_score

from torch_stden.datasets import simulate_city
from torch_stden.io import read_graph
from torch_stden.loader import dataflow
from torch_stden.nn import BlockGNN, SupervisedHead, UnsupervisedHead

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("network", nargs="?", help="any file that read_graph reads")
parser.add_argument("--label", default="link_type", help="the column that holds a road's class")
parser.add_argument("--length", default="length", help="the column that holds its length")
parser.add_argument("--steps", type=int, default=200)
args = parser.parse_args()
torch.manual_seed(0)

if args.network:
    network = read_graph(args.network, edge_attr=[args.length, args.label])
    length, label = network.edge_attr.T
else:
    print("Simulated city; the class of a road is whether it is busier than the median.")
    city = simulate_city(size=12, days=1)
    network, volume = city.network, torch.from_numpy(np.nanmean(city.flow, axis=(0, 2)))
    length = network.pos[network.edge_index].diff(dim=0)[0].norm(dim=1).float()
    label = volume > volume.median()
source, target = network.edge_index
roads, known = torch.arange(network.num_edges), ~label.isnan()
classes, y = label.nan_to_num().unique(return_inverse=True)

# Road a leads to road b when a ends where b starts.
shape = (network.num_edges, network.num_nodes)
starts, ends = (coo_array((np.ones(len(roads)), (roads, end)), shape) for end in (source, target))
lines = Data(edge_index=from_scipy_sparse_matrix(ends @ starts.T)[0], num_nodes=len(roads))
degrees = [end.bincount(minlength=network.num_nodes) for end in (source, target)]
x = torch.stack([length, *(d[end] for d in degrees for end in (source, target))], 1).log1p()
x = ((x - x.nanmean(0)) / x.nan_to_num().std(0)).nan_to_num()

# Both directions of a street go to the same side of the split.
street = network.edge_index.sort(0).values.unique(dim=1, return_inverse=True)[1]
held_out = (torch.rand(len(roads)) < 0.3)[street]
train, test = roads[known & ~held_out], roads[known & held_out]


def fit(module, loss, pool):
    optimizer = torch.optim.Adam(module.parameters(), lr=0.01)
    for _ in range(args.steps):
        optimizer.zero_grad()
        loss(pool[torch.randint(len(pool), (256,))]).backward()
        optimizer.step()


def report(name, predicted):
    accuracy = (predicted == y[test]).float().mean()
    f1 = multiclass_f1_score(predicted, y[test], len(classes))
    print(f"{name:<32} accuracy {accuracy:.3f}  macro F1 {f1:.3f}")


def linear_probe(name, inputs):
    probe = torch.nn.Linear(inputs.size(1), len(classes))
    fit(probe, lambda s: torch.nn.functional.cross_entropy(probe(inputs[s]), y[s]), train)
    report(name, probe(inputs[test]).argmax(1))


print(f"{len(roads)} roads in {len(classes)} classes; scores on {len(test)} held-out roads")
report("majority class", y[train].mode().values.expand(len(test)))
linear_probe("linear, on a road's features", x)

flow = dataflow("sage", lines, fanouts=[6, 6], directed=False)
embedder = UnsupervisedHead(
    BlockGNN("sage", [x.size(1), 32, 32]),
    flow,
    x,
    num_nodes=len(roads),
    positives=dataflow("sage", lines, fanouts=[1], directed=False),
)
before = embedder(test).score
fit(embedder, lambda s: embedder(s).loss, roads)
linear_probe("linear, on label-free embeddings", embedder.embed(roads).detach())

classifier = SupervisedHead(
    BlockGNN("sage", [x.size(1), 32, 32]), flow, x, num_classes=len(classes)
)
fit(classifier, lambda s: classifier(s, y[s]).loss, train)
report("supervised BlockGNN", classifier.predict(test).argmax(1))
print(f"MRR of a neighbour among 5 random roads: {before:.3f} -> {embedder(test).score:.3f}")
