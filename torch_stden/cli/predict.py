from pathlib import Path
from typing import Any

from .. import io
from ..forecasting import Forecaster
from .inputs import protect_inputs


def main(
    run: Path,
    flows: list[str],
    out: Path,
    at: str | None = None,
    potentials: Path | None = None,
    **options: Any,
) -> None:
    protect_inputs(flows, out, potentials)
    forecaster = Forecaster.load(run)
    asked = {name: options.pop(name) for name in ("max_age", "level", "total") if name in options}
    dataset = forecaster.read(flows, **options)
    table = forecaster.predict(dataset, at, **asked)
    io.write_table(table, out, dataset.network)
    print(f"Wrote {len(table):,} rows, issued at {table['issued_at'].iloc[0]}, to {out}")
    if potentials is not None:
        io.write_table(forecaster.potentials(dataset, at), potentials)
        print(f"Wrote the potentials to {potentials}")
