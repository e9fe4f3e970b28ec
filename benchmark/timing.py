"""Measurement for the speed benchmarks: interleaved medians, and peak memory."""

import multiprocessing
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch


def interleaved(jobs: list[Callable[[], Any]], seconds: float, least: int = 5) -> list[float]:
    """The median milliseconds of each job. They take turns, after one warm-up each."""
    for job in jobs:
        job()
    times: list[list[float]] = [[] for _ in jobs]
    deadline = time.perf_counter() + seconds
    while len(times[0]) < least or time.perf_counter() < deadline:
        for job, record in zip(jobs, times, strict=True):
            _wait()
            start = time.perf_counter()
            job()
            _wait()
            record.append(time.perf_counter() - start)
    return [1e3 * statistics.median(record) for record in times]


def _wait() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def peak_megabytes(make_job: Callable[..., Callable[[], Any]], *arguments: Any) -> float:
    """The memory that two runs of a job add to a fresh, idle process. Linux only."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["__main__", "torch._dynamo", "torch_geometric"])
    with context.Pool(1) as pool:
        return pool.apply(_peak, (make_job, arguments))


def _peak(make_job: Callable[..., Callable[[], Any]], arguments: tuple[Any, ...]) -> float:
    job = make_job(*arguments)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    idle = _status("VmRSS")
    job()
    job()
    if torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated() / 2**20
    return _status("VmHWM") - idle


def _status(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
