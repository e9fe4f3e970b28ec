"""The table of scores."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from ..estimation.table import describe
from ..evaluation.score_table import cell, score_table


def print_metrics(metrics: dict[str, Any]) -> None:
    console, part = Console(markup=False, highlight=False, emoji=False), metrics["part"]
    source = " of simulated (synthetic) data" if metrics["simulated"] else ""
    for channel, scores in metrics["channels"].items():
        (_, *names), *rows = score_table(metrics, channel)
        columns = (Column(name, justify="right", no_wrap=True) for name in names)
        table = Table("", *columns, box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
        for row in rows:
            table.add_row(*row)
        print(f"\n{channel}: {metrics['windows']:,} {part} windows{source}")
        console.print(table)
        print(
            f"The 90% interval covers {cell(scores[part]['coverage_90'], '.1%')} of the values; "
            f"pinball loss {cell(scores[part]['pinball'])}."
        )
    if metrics.get("uncounted"):
        print(f"\n{describe(metrics['uncounted'])}", end="")
        print("A forecast for an edge without a counter has this error on top of its own.")
    if metrics.get("gradient_share") is not None:
        print(
            f"Gradient share: {metrics['gradient_share']:.1%} of this flow is a difference of node "
            "potentials, which, with one constant, is all that the published model can express."
        )
