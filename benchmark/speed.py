"""Times the models and layers against baseline.py and PyG, and prints a Markdown table.

STDEN_DATA=folder python benchmark/speed.py [WORK ...] [--device cuda] [--compile]
"""

import argparse
import statistics
from functools import partial
from typing import Any

import torch
from baseline import Baseline
from jobs import FILES, Job, graph, noise_dataset, training_step
from timing import interleaved, peak_megabytes
from torch.utils.flop_counter import FlopCounterMode
from torch_geometric.data import Batch, Data
from torch_geometric.nn import ChebConv

from torch_stden.nn import STDEN, DiffusionConv
from torch_stden.nn.kernels.dense import linear
from torch_stden.training.recipe import Recipe


def twin(baseline: Baseline, **options: Any) -> STDEN:
    """The published model with the baseline's weights, so that both solve the same ODE."""
    model = STDEN.published(**options)
    model.encoder.gru.load_state_dict(baseline.gru.state_dict())
    model.encoder.head.load_state_dict(baseline.head.state_dict())
    func = model.ode.func
    layers = {func.gate: baseline.gate, func.hidden[0]: baseline.hidden, func.out: baseline.out}
    for ours, theirs in layers.items():
        weight = theirs.mix.weight.unflatten(1, (-1, 5)).permute(2, 0, 1)
        ours.load_state_dict({"weight": weight, "bias": theirs.mix.bias})
    return model


def published(side: str, name: str, batch: int, train: bool, args: argparse.Namespace) -> Job:
    torch.manual_seed(0)
    edge_index = graph(name)
    nodes = int(edge_index.max()) + 1
    flow, target = torch.randn(2, batch, edge_index.size(1), 12, 1).to(args.device)
    data = Data(edge_index=edge_index.to(args.device), edge_flow=flow, num_nodes=nodes)
    if side == "baseline":
        model = Baseline(edge_index, nodes).to(args.device)
        run = partial(model, flow)
    else:
        real = name in FILES  # the baseline's dense matrices would swamp a large graph's memory
        model = (twin(Baseline(edge_index, nodes)) if real else STDEN.published()).to(args.device)
        model.train(train)
        if args.compile:
            model.compile()
        run = partial(model, data) if train else lambda: model.forecast(data, 3)
    if train:
        return training_step(model, lambda: (run() - target).abs().mean())
    return torch.no_grad()(lambda: (run(), model)[1])


def default(
    name: str,
    args: argparse.Namespace,
    preset: str = "default",
    pyg: bool = False,
    **overrides: Any,
) -> Job:
    torch.manual_seed(0)
    dataset = noise_dataset(name)
    batch = (
        Batch.from_data_list([dataset[i] for i in range(32)]) if pyg else dataset.batch(range(32))
    )
    batch = dataset.scaler(batch).to(args.device)
    model = STDEN(preset=preset, **dataset.model_sizes).to(args.device)
    if args.compile:
        model.compile()
    recipe = Recipe.for_model(model, **overrides)
    return training_step(model, partial(recipe.loss, model, batch, dataset.scaler))


def report(work: str, theirs: float, ours: float, unit: str = "ms", note: str = "") -> float:
    row = f"| {work} | {theirs:.1f} {unit} | {ours:.1f} {unit} | {theirs / ours:.2f} | {note} |"
    print(row, flush=True)
    return theirs / ours


def against_baseline(work: str, name: str, batch: int, train: bool, args: Any) -> float:
    jobs = [published(side, name, batch, train, args) for side in ("baseline", "ours")]
    times = interleaved(jobs, args.seconds, args.repeats)
    note = f"{jobs[0]().nfe} and {jobs[1]().ode.nfe} evaluations"
    return report(f"{work}, batch {batch}, {name}", *times, note=note)


def steps(args: Any, train: bool, batch: int = 32) -> None:
    work = "Training step" if train else "Inference"
    ratios = {name: against_baseline(work, name, batch, train, args) for name in args.graphs}
    large = [ratio for name, ratio in ratios.items() if graph(name).size(1) >= 400]
    mean = statistics.geometric_mean(large)
    print(f"| {work}, batch {batch}, geometric mean from 400 edges | | | {mean:.2f} | |")


def single(args: Any) -> None:
    steps(args, train=True, batch=1)
    steps(args, train=False, batch=1)


def memory(args: Any) -> None:
    for name in ("Taiwan", "Aarhus"):
        peaks = [peak_megabytes(published, s, name, 32, True, args) for s in ("baseline", "ours")]
        report(f"Peak memory of a training step, {name}", *peaks, unit="MB")


def default_step(args: Any) -> None:
    jobs = [published("baseline", "Taiwan", 32, True, args), default("Taiwan", args)]
    report("Default model, training step, Taiwan", *interleaved(jobs, args.seconds, args.repeats))


def batches(args: Any) -> None:
    for preset in ("default", "published"):
        jobs = [default("Taiwan", args, preset, pyg, masking=0) for pyg in (True, False)]
        report(f"PyG Batch against static batch, {preset}", *interleaved(jobs, args.seconds))


def layers(args: Any) -> None:
    for name in ("Taiwan", "Chicago Sketch"):
        edges = graph(name).to(args.device)
        for sizes in ((4, 64), (64, 4), (64, 64)):
            x = torch.randn(32, int(edges.max()) + 1, sizes[0], device=args.device).requires_grad_()
            grad = torch.randn(*x.shape[:2], sizes[1], device=args.device)
            cheb = [(ChebConv(*sizes, K=3).to(args.device), e) for e in (edges, edges.flip(0))]
            conv = DiffusionConv(*sizes).to(args.device)
            jobs = [partial(_pass, convs, x, grad) for convs in (cheb, [(conv, edges)])]
            work = "DiffusionConv {}→{} against two ChebConv, {}".format(*sizes, name)
            report(work, *interleaved(jobs, args.seconds / 2))


def _pass(convs: list[Any], x: torch.Tensor, grad: torch.Tensor) -> None:
    outputs = [conv(x, edges) for conv, edges in convs]
    torch.autograd.backward(outputs, [grad] * len(outputs))


def growth(args: Any) -> None:
    names = ("ring 1000", "ring 10000", "hub 10000")
    makers = {"published": partial(published, "ours", batch=32, train=True), "default": default}
    for preset, make in makers.items():
        make = partial(make, args=args)
        times = interleaved([make(name) for name in names], 0, args.repeats)
        peaks = [peak_megabytes(make, name) for name in names]
        for i, work in ((1, "10,000 edges"), (2, "10,000 edges, 5,000 at a hub,")):
            report(f"{work} against 1,000, {preset}", times[i], times[0])
            report(f"{work} against 1,000, {preset}", peaks[i], peaks[0], "MB")


def limit(args: Any) -> None:
    x, weight = torch.randn(2, 2048, 2048, device=args.device)
    (milliseconds,) = interleaved([partial(linear, x, weight)], 1)
    rate = 2 * 2048**3 / milliseconds
    jobs = {
        "published": published("ours", "Taiwan", 32, True, args),
        "default": default("Taiwan", args),
    }
    for preset, job in jobs.items():
        with FlopCounterMode(display=False) as counter:
            job()
        flops = counter.get_total_flops()
        note = f"{flops / 1e9:.1f} GFLOP at {rate / 1e6:.0f} GFLOP/s"
        work = f"Training step against its matrix products alone, {preset}, Taiwan"
        report(work, *interleaved([job], args.seconds), flops / rate, note=note)


WORK = {
    "train": partial(steps, train=True),
    "infer": partial(steps, train=False),
    "single": single,
    "memory": memory,
    "default": default_step,
    "batches": batches,
    "layers": layers,
    "growth": growth,
    "limit": limit,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", help=f"any of {', '.join(WORK)}; by default all")
    parser.add_argument("--graphs", nargs="+", default=list(FILES), choices=FILES)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--compile", action="store_true", help="compile our models")
    parser.add_argument("--seconds", type=float, default=2, help="the least time per row")
    parser.add_argument("--repeats", type=int, default=5, help="the fewest runs per row")
    arguments = parser.parse_args()
    print(f"torch {torch.__version__}, {arguments.device}, {torch.get_num_threads()} threads\n")
    print("| Work | First | Second | Ratio | |\n|---|---|---|---|---|")
    for name in arguments.work or WORK:
        WORK[name](arguments)
