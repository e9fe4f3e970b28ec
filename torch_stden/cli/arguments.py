"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

_FLOWS = "Flow files, folders or patterns."
Flows = Annotated[list[str], Argument(help=_FLOWS, show_default=False)]
OptionalFlows = Annotated[list[str] | None, Argument(help=f"{_FLOWS} Default: the run's own.")]
Run = Annotated[Path, Argument(help="A folder written by `stden fit`.", show_default=False)]
Graph = Annotated[Path | None, Option(help="The network: an edge table, a matrix or a graph file.")]
History = Annotated[int | None, Option(min=1, help="Steps to read.", show_default="12")]
Horizon = Annotated[int | None, Option(min=1, help="Steps to forecast.", show_default="12")]
Split = Annotated[
    tuple[str, str] | None,
    Option(
        metavar="A B",
        help="Shares for training and validation, or the dates at which validation and test start.",
        show_default="0.7 0.1 where the data allows",
    ),
]
Epochs = Annotated[int | None, Option(min=1, help="The most passes over the training data.")]
Seed = Annotated[int | None, Option(min=0, help="Fixes all random choices.", show_default="0")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an existing run.")]
Level = Annotated[
    float | None,
    Option(help="The share of values that the interval should hold.", show_default="0.9"),
]
Total = Annotated[
    str | None, Option(metavar="PERIOD", help="Sum over whole periods, such as 1h, 1D or 7D.")
]
Channel = Annotated[str | None, Option(help="The target.", show_default="first")]
Part = Annotated[
    Literal["train", "val", "test", "all"] | None,
    Option(help="The period to score.", show_default="test"),
]
