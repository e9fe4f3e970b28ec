"""Times this checkout beside another, or beside itself with one speed device switched off.

STDEN_DATA=folder python benchmark/compare.py CHECKOUT_OR_DEVICE ... [--graphs Taiwan]

Each side has a process of its own, and they take turns. Ratios are this checkout over the other.
"""

import argparse
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from timing import peak_megabytes

HERE = Path(__file__).resolve().parents[1]
WORK = {
    "default": ("model_step", "default"),
    "published": ("model_step", "published"),
    **{f"conv{i}-{o}": ("conv_pass", (i, o)) for i, o in ((4, 64), (64, 4), (64, 64))},
}
# A module of torch_stden, and the name and value that switch the device off.
DEVICES: dict[str, tuple[str, str, Any]] = {
    "fused-hop": ("nn.conv.diffusion_layer", "is_traced", lambda: True),
    "narrow-first": ("nn.conv.diffusion_layer", "DiffusionLayer.is_linear", False),
    "graph-cache": ("ops.cache", "is_traced", lambda: True),
    "adjoint-recurrence": ("nn.conv.diffusion_layer", "DiffusionLayer.hooked_steps", {"fused"}),
    "onednn": ("nn.kernels.dense", "_ONEDNN", False),
    "blocked-gru": ("nn.kernels.gru", "is_traced", lambda: True),
    "blocked-mlp": ("nn.kernels.tanh_mlp", "is_traced", lambda: True),
}


@cache
def make_job(side: str, work: str, graph: str) -> Callable[[], Any]:
    if side in DEVICES:
        module, path, value = DEVICES[side]
        owner, _, name = path.rpartition(".")
        target = import_module(f"torch_stden.{module}")
        target = getattr(target, owner) if owner else target
        getattr(target, name)  # a renamed device must fail, not measure nothing
        setattr(target, name, value)
    maker, argument = WORK[work]
    return getattr(import_module("jobs"), maker)(argument, graph)


def milliseconds(clock: str, *job: str) -> float:
    """The mean over a burst of runs, since a process that has waited starts with cold caches."""
    run, now = make_job(*job), getattr(time, clock)
    start, runs = now(), 0
    while now() - start < 0.1:
        run()
        runs += 1
    return 1e3 * (now() - start) / runs


def worker(side: str) -> ProcessPoolExecutor:
    checkout = HERE if side in DEVICES else Path(side).resolve()
    if not (checkout / "torch_stden").is_dir():
        sys.exit(f"{side} is neither a checkout nor one of {', '.join(DEVICES)}")
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    sys.path.insert(0, str(checkout))  # a new process copies it
    pool.submit(int).result()
    sys.path.pop(0)
    return pool


def compare(pools: dict[str, ProcessPoolExecutor], job: tuple[str, str], args: Any) -> str:
    turns = [
        [pool.submit(milliseconds, args.clock, side, *job).result() for side, pool in pools.items()]
        for _ in range(1 + args.repeats)
    ][1:]
    theirs, ours = map(statistics.median, zip(*turns, strict=True))
    row = f"{theirs:.1f} | {ours:.1f} | {statistics.median(b / a for a, b in turns):.2f}"
    if not args.memory:
        return row
    theirs, ours = (
        pool.submit(peak_megabytes, make_job, side, *job).result() for side, pool in pools.items()
    )
    return f"{row} | {theirs:.0f} | {ours:.0f} | {ours / theirs:.2f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("others", nargs="+", help=f"checkouts, or any of {', '.join(DEVICES)}")
    parser.add_argument("--work", nargs="+", default=list(WORK), choices=WORK)
    parser.add_argument("--graphs", nargs="+", default=["Taiwan"])
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--memory", action="store_true", help="also measure peak memory")
    parser.add_argument("--clock", default="perf_counter", choices=["perf_counter", "process_time"])
    arguments = parser.parse_args()
    columns = ["Other", "Work", "Other, ms", "This, ms", "Ratio"]
    columns += ["Other, MB", "This, MB", "Ratio"] * arguments.memory
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    with worker(str(HERE)) as this:
        for other in arguments.others:
            with worker(other) as that:
                for job in ((work, graph) for graph in arguments.graphs for work in arguments.work):
                    row = compare({other: that, f"{HERE}/": this}, job, arguments)
                    print(f"| {other} | {', '.join(job)} | {row} |", flush=True)
