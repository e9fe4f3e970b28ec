from pathlib import Path
from typing import Any

from .. import io
from ..forecasting import Forecaster
from .inputs import protect_inputs
from .scores import print_metrics


def main(
    run: Path,
    every: int,
    flows: list[str] | None = None,
    out: Path | None = None,
    part: str | None = None,
    edge: list[str] | None = None,
    **read_options: Any,
) -> None:
    protect_inputs(flows or [], out)
    forecaster = Forecaster.load(run)
    dataset = forecaster.read(flows, **read_options) if flows else None
    print_metrics(forecaster.evaluate(dataset, part))
    if out is not None:
        table = forecaster.backtest(dataset, part, every=every, ids=edge or None)
        io.write_table(table, out)
        print(f"\nWrote {len(table):,} rows to {out}")
