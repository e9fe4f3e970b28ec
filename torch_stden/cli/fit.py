import sys
from pathlib import Path
from typing import Any

from ..forecasting import Forecaster
from ..forecasting.run_folder import RunFolder
from .inputs import DATA_SETTINGS, read_config, read_dataset
from .scores import print_metrics


def main(
    flows: list[str],
    out: Path,
    resume: bool,
    overwrite: bool,
    config: Path | None = None,
    **flags: Any,
) -> None:
    RunFolder(out).claim(overwrite, resume)  # before the files are read, which may take long
    settings = (read_config(config) if config else {}) | flags
    data = {name: settings.pop(name) for name in DATA_SETTINGS if name in settings}
    init_from = settings.pop("init_from", None)
    forecaster = Forecaster(**settings)
    dataset = read_dataset(flows, **data)
    try:
        forecaster.fit(dataset, out, resume=resume, overwrite=overwrite, init_from=init_from)
    except KeyboardInterrupt, SystemExit:
        if forecaster.is_global_zero:
            advice = "Repeat the command with --resume to go on from the last finished epoch."
            print(f"\nStopped before the run was complete. {advice}", file=sys.stderr)
        raise
    if forecaster.is_global_zero:
        print_metrics(forecaster.metrics)
        print(f"\nSaved the run in {out}")
