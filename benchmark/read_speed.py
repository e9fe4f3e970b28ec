"""Time read_flows on the Taiwan month as one long CSV, against a bare read_csv and pivot.

    STDEN_DATA=... python benchmark/read_speed.py [--tenfold]

Each reading runs in a fresh process, after its imports. --tenfold also reads ten months, for
which it writes a 1.6 GB file to the temporary folder.
"""

import argparse
import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from torch_stden.io import read_flows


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


def bare_pandas(path: Path) -> pd.DataFrame:
    return pd.read_csv(path).pivot(index="time", columns=["source", "target"], values="flow")


def measure(reader, path: Path) -> tuple[float, float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    reader(path)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return time.perf_counter() - wall, time.process_time() - cpu, peak


def in_fresh_process(function, *args):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def report(label: str, runs: list[tuple[float, float, float]]) -> float:
    wall, cpu, peak = map(median, zip(*runs, strict=True))
    print(f"{label:24} {wall:6.2f} s  ({cpu:.2f} s of CPU, peak {peak:.2f} GB)")
    return wall


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenfold", action="store_true")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with TemporaryDirectory() as folder:
        path = Path(folder, "flows.csv")
        print(f"{write_long(path, 1):,} rows")
        readers = (bare_pandas, read_flows)
        runs = [[in_fresh_process(measure, r, path) for r in readers] for _ in range(args.repeats)]
        bare = report("read_csv and pivot", [run[0] for run in runs])
        ours = report("read_flows", [run[1] for run in runs])
        print(f"ratio {ours / bare:.2f} (target: at most 1.5)")
        if args.tenfold:
            print(f"{write_long(path, 10):,} rows")
            runs = [in_fresh_process(measure, read_flows, path) for _ in range(args.repeats)]
            large = report("read_flows", runs)
            print(f"ratio to one month {large / ours:.1f} (target: at most 12, under 4 GB)")


if __name__ == "__main__":
    main()
