"""The table of scores."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

_SCORES = {"mae": "#.4g", "rmse": "#.4g", "mape": ".1%", "wape": ".1%"}


def print_metrics(metrics: dict[str, Any]) -> None:
    console, part = Console(markup=False, highlight=False, emoji=False), metrics["part"]
    source = " of simulated (synthetic) data" if metrics["simulated"] else ""
    for channel, scores in metrics["channels"].items():
        horizon = len(scores[part]["horizon"]["mae"])
        steps = sorted({1, -(-horizon // 2), horizon})
        names = [*map(str.upper, _SCORES), *(f"MAE@{step}" for step in steps)]
        columns = (Column(name, justify="right") for name in names)
        table = Table("", *columns, box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
        for name, row in {"STDEN": scores[part], **scores["baselines"]}.items():
            table.add_row(
                name.replace("_", " "),
                *(_cell(row[score], form) for score, form in _SCORES.items()),
                *(_cell(row["horizon"]["mae"][step - 1], "#.4g") for step in steps),
            )
        print(f"\n{channel}: {metrics['windows']:,} {part} windows{source}")
        console.print(table)
        print(
            f"The 90% interval covers {_cell(scores[part]['coverage_90'], '.1%')} of the values; "
            f"pinball loss {_cell(scores[part]['pinball'], '#.4g')}."
        )
    if metrics.get("gradient_share") is not None:
        print(
            f"Gradient share: {metrics['gradient_share']:.1%} of this flow is a difference of node "
            "potentials, which, with one constant, is all that the published model can express."
        )


def _cell(value: float | None, form: str) -> str:
    if value is None:
        return "-"
    return f"{value:.0f}" if form.endswith("g") and value >= 999.95 else format(value, form)
