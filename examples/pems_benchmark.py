"""Trains on a public sensor benchmark, and prints the errors as papers report them.

    python examples/pems_benchmark.py PEMS08 --root data

The files are downloaded unless they are in data/PEMS08/raw. Without a name, a few simulated
sensors stand in for the benchmark.
"""

import argparse

from torch_stden import Forecaster, datasets
from torch_stden.data import Network


def simulated_sensors():
    """A sensor on each street of a simulated city, linked to those on the streets that follow."""
    city = datasets.simulate_city(size=3, days=10)
    source, target = city.network.edge_index
    links = (target[:, None] == source).nonzero().T
    network = Network(links, node_id=city.ids).sensors_to_edges()
    return city.replace(network=network, split=(0.6, 0.2))


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
names = ["PEMS03", "PEMS04", "PEMS07", "PEMS08", "METRLA", "PEMSBAY"]
parser.add_argument("name", nargs="?", choices=names)
parser.add_argument("--root", default="data")
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

if args.name:
    dataset, forecaster = getattr(datasets, args.name)(args.root), Forecaster(seed=args.seed)
else:
    dataset, forecaster = simulated_sensors(), Forecaster(seed=args.seed, epochs=2)
metrics = forecaster.fit(dataset).evaluate(dataset)

print(f"{args.name or 'Simulated sensors'}: {metrics['windows']} test windows")
print(f"{'':<22}{'MAE':>7}{'RMSE':>7}{'MAPE':>7}   MAE at steps 3, 6 and 12")
for name, scores in {"STDEN": metrics["test"], **metrics["baselines"]}.items():
    steps = "".join(f"{scores['horizon']['mae'][step - 1]:8.2f}" for step in (3, 6, 12))
    print(f"{name:<22}{scores['mae']:7.2f}{scores['rmse']:7.2f}{scores['mape']:7.1%}{steps}")
