from pathlib import Path
from typing import Any

from .. import io
from ..evaluation.health import describe
from ..forecasting import Forecaster
from .inputs import protect_inputs

_SHOWN = 10


def main(run: Path, flows: list[str], out: Path | None = None, **read_options: Any) -> None:
    protect_inputs(flows, out)
    forecaster = Forecaster.load(run)
    episodes = forecaster.check(forecaster.read(flows, **read_options))
    if episodes.empty:
        print("No counter faults, and no unusual traffic.")
    for kind, text in describe(episodes).items():
        print(f"{kind:<8}{text}")
    if out is not None:
        io.write_table(episodes, out)
        print(f"Wrote {len(episodes):,} rows to {out}")
    elif len(episodes):
        latest = episodes.sort_values("end", kind="stable").tail(_SHOWN)
        print(f"\nThe latest (--out writes all):\n{latest.to_string(index=False)}")
