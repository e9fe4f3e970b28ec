"""Time read_flows on the Taiwan month: as one long CSV, and as a file per step.

    STDEN_DATA=... python benchmark/read_speed.py [--tenfold] [--against CHECKOUT]

The long CSV is also read by a bare read_csv and pivot. --against names a checkout of another
version, whose read_flows then reads the 8,928 small files too. Each reading runs in a fresh
process, after its imports. The temporary folder needs 1 GB, and 1.6 GB more for --tenfold.
"""

import argparse
import os
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

RAW_OPTIONS = {"columns": "time,source,target,type,speed,volume", "aggregate": "sum"}


def write_long(path: Path, months: int) -> int:
    data = np.load(Path(os.environ["STDEN_DATA"], "taiwan", "flow.npz"))
    flow, (source, target) = data["flow"], data["node_id"][data["edge_index"]]
    step, edge = np.nonzero(~np.isnan(flow))
    rows = pa.table(
        {
            "source": pa.array(source).take(edge),
            "target": pa.array(target).take(edge),
            "flow": flow[step, edge].astype(int),
        }
    )
    with path.open("wb") as file:
        file.write(b"time,source,target,flow\n")
        options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
        for month in range(months):
            times = pd.DatetimeIndex(data["time"]) + month * len(flow) * pd.Timedelta("5min")
            stamps = pa.array(times.astype(str)).take(step)
            pyarrow.csv.write_csv(rows.add_column(0, "time", stamps), file, options)
    return months * len(step)


def write_small_files(folder: Path) -> int:
    """A month of files, made by giving the 24 published ones new times."""
    raw = sorted(Path(os.environ["STDEN_DATA"], "taiwan", "raw").iterdir())
    contents, rows = [file.read_bytes() for file in raw], 0
    folder.mkdir()
    for step, stamp in enumerate(pd.date_range("2024-05-01", periods=8928, freq="5min")):
        content = contents[step % len(contents)]
        content = content.replace(content[:16], f"{stamp:%Y/%m/%d %H:%M}".encode())
        (folder / f"TDCS_M05A_{stamp:%Y%m%d_%H%M%S}.csv").write_bytes(content)
        rows += content.count(b"\n")
    return rows


def bare_pandas(path: Path) -> pd.DataFrame:
    return pd.read_csv(path).pivot(index="time", columns=["source", "target"], values="flow")


def measure(path: Path, bare: bool = False, checkout: str | None = None) -> tuple[float, ...]:
    """Seconds, seconds of CPU, peak GB, and the sum of the flows."""
    if checkout:
        sys.path.insert(0, checkout)
    from torch_stden.io import read_flows

    reader = bare_pandas if bare else partial(read_flows, **RAW_OPTIONS if path.is_dir() else {})
    wall, cpu = time.perf_counter(), time.process_time()
    result = reader(path)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return wall, cpu, peak, np.nansum(result if bare else result.flow, dtype=np.float64)


def compare(path: Path, readers: dict[str, dict], repeats: int) -> None:
    """Time each of the ``readers``, in turn, and hold it against the last."""
    runs: dict[str, list] = {label: [] for label in readers}
    for label in list(readers) * repeats:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            runs[label].append(pool.submit(measure, path, **readers[label]).result())
    results = {label: list(map(median, zip(*own, strict=True))) for label, own in runs.items()}
    *_, last = results.values()
    for label, (wall, cpu, peak, total) in results.items():
        assert total == last[3], "the readers disagree"
        print(
            f"  {label:20}{wall:6.2f} s {wall / last[0]:5.2f}x  {cpu:6.2f} s of CPU  {peak:.2f} GB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenfold", action="store_true")
    parser.add_argument("--against")
    parser.add_argument("--repeats", type=int, default=3)
    args, ours = parser.parse_args(), {"read_flows": {}}
    with TemporaryDirectory() as folder:
        path, small = Path(folder, "flows.csv"), Path(folder, "small")
        print(f"One file, {write_long(path, 1):,} rows")
        compare(path, {"read_csv and pivot": {"bare": True}} | ours, args.repeats)
        print(f"8,928 files, {write_small_files(small):,} rows")
        other = {args.against: {"checkout": args.against}} if args.against else {}
        compare(small, other | ours, args.repeats)
        if args.tenfold:
            print(f"One file, {write_long(path, 10):,} rows")
            compare(path, ours, args.repeats)


if __name__ == "__main__":
    main()
