from pathlib import Path
from typing import Any

from ..errors import InputError
from ..forecasting import Forecaster
from ..visualization import write_report


def main(
    run: Path,
    flows: list[str] | None = None,
    out: Path | None = None,
    part: str | None = None,
    channel: str | None = None,
    **read_options: Any,
) -> None:
    out = out or run / "report.html"
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out}: a report is a web page. End the name in .html.")
    forecaster = Forecaster.load(run)
    dataset = forecaster.read(flows, **read_options) if flows else None
    title = f"Forecast report: {run.resolve().name}"
    write_report(forecaster, out, dataset, part=part, channel=channel, title=title)
    print(f"Saved the report in {out}")
