from pathlib import Path
from typing import Any

from .. import io
from ..estimation import estimate_flows
from ..io.write import check_output
from .inputs import protect_inputs, read_dataset


def main(
    flows: list[str], out: Path, graph: Path | None = None, seed: int = 0, **read_options: Any
) -> None:
    protect_inputs([*flows, *([] if graph is None else [str(graph)])], out)
    dataset = read_dataset(flows, graph=graph, **read_options)
    check_output(out, dataset.network, times=len(dataset.flow))
    table = estimate_flows(dataset, seed=seed)
    io.write_table(table, out, dataset.network)
    first = table[: len(table) // len(dataset.flow)]
    estimated = ~first["counted"] & first["flow"].notna()
    print(
        f"Wrote {len(table):,} rows to {out}: {first['counted'].sum():,} counted series, "
        f"{estimated.sum():,} estimated and {first['flow'].isna().sum():,} left empty"
    )
