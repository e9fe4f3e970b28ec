from pathlib import Path
from typing import Any

from .. import io
from ..errors import InputError
from ..forecasting import Forecaster
from ..io.write import check_output
from .inputs import protect_inputs
from .scores import print_metrics


def main(
    run: Path,
    every: int,
    flows: list[str] | None = None,
    out: Path | None = None,
    part: str | None = None,
    edge: list[str] | None = None,
    **options: Any,
) -> None:
    protect_inputs(flows or [], out)
    asked = {name: options.pop(name) for name in ("level", "total") if name in options}
    if asked and out is None:
        raise InputError(f"--{next(iter(asked))} shapes the table of past forecasts. Add --out.")
    if out is not None:
        check_output(out)
    forecaster = Forecaster.load(run)
    dataset = forecaster.read(flows, **options) if flows else None
    print_metrics(forecaster.evaluate(dataset, part))
    if out is not None:
        table = forecaster.backtest(dataset, part, every=every, ids=edge or None, **asked)
        io.write_table(table, out)
        print(f"\nWrote {len(table):,} rows to {out}")
