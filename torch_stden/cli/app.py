"""Argument parsing for ``stden``. The work, and every slow import, is in its siblings."""

import dataclasses
import sys
import warnings
from collections.abc import Callable
from importlib import import_module
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from .. import __version__
from ..io.options import ReadOptions

app = typer.Typer(
    help="Forecast flows on the edges of a network.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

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
        show_default="0.7 0.1",
    ),
]
Epochs = Annotated[int | None, Option(min=1, help="The most passes over the training data.")]
Seed = Annotated[int | None, Option(min=0, help="Fixes all random choices.", show_default="0")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an existing run.")]


def command(declaration: Callable[..., None]) -> Callable[..., None]:
    """Makes a signature a command, which passes the given arguments on to its module.

    ``**read_options`` in the signature stands for a flag per field of :class:`ReadOptions`.
    """
    declared = signature(declaration)
    parameters = [p for p in declared.parameters.values() if p.kind is not p.VAR_KEYWORD]
    if "read_options" in declared.parameters:
        parameters += map(_read_flag, dataclasses.fields(ReadOptions))

    def run(**arguments: Any) -> None:
        from ..errors import InputError, options_as_flags

        module = import_module(f".{declaration.__name__}", __package__)
        with warnings.catch_warnings(), options_as_flags():
            warnings.showwarning = lambda text, *_: print(f"Warning: {text}", file=sys.stderr)
            try:
                module.main(**{k: v for k, v in arguments.items() if v is not None})
            except InputError as error:
                print(f"Error: {error}", file=sys.stderr)
                raise typer.Exit(2) from None

    run.__signature__ = declared.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return app.command(declaration.__name__, help=declaration.__doc__)(run)


def _read_flag(field: dataclasses.Field) -> Parameter:
    choices = field.metadata.get("choices")
    flag = Option(
        "--" + field.name.replace("_", "-"),
        help=field.metadata["help"],
        metavar="|".join(choices or ["TEXT"]),
        rich_help_panel="Reading the files",
    )
    kind = list[str] | None if field.metadata["many"] else str | None
    return Parameter(
        field.name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, flag]
    )


def _show_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


@command
def demo(
    out: Annotated[Path | None, Option(help="The run folder.", show_default="stden-demo")] = None,
    epochs: Epochs = None,
    seed: Seed = None,
    overwrite: Overwrite = False,
) -> None:
    """Train on a simulated city, print the scores and save a picture."""


@command
def inspect(
    flows: Flows,
    graph: Graph = None,
    history: History = None,
    horizon: Horizon = None,
    split: Split = None,
    **read_options: Any,
) -> None:
    """Describe a data set: size, step, span, gaps, dead sensors, components, gradient share."""


@command
def fit(
    flows: Flows,
    out: Annotated[Path, Option(help="The run folder.", show_default=False)],
    graph: Graph = None,
    model: Annotated[
        Literal["default", "published"] | None, Option(help="Ours, or the paper's.")
    ] = None,
    epochs: Epochs = None,
    batch_size: Annotated[int | None, Option(min=1, help="Windows per step and device.")] = None,
    lr: Annotated[float | None, Option(help="The peak learning rate.")] = None,
    seed: Seed = None,
    history: History = None,
    horizon: Horizon = None,
    split: Split = None,
    patch_edges: Annotated[int | None, Option(min=1, help="Train on subgraphs this large.")] = None,
    halo: Annotated[int | None, Option(min=0, help="Hops of context around a subgraph.")] = None,
    accelerator: Annotated[str | None, Option(help="cpu or gpu. Default: gpu if found.")] = None,
    devices: Annotated[int | None, Option(min=1, help="Processes on this machine.")] = None,
    config: Annotated[Path | None, Option(help="A YAML file of settings; flags win.")] = None,
    init_from: Annotated[Path | None, Option(help="Start from this run's weights.")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue an interrupted run.")] = False,
    overwrite: Overwrite = False,
    **read_options: Any,
) -> None:
    """Train a model and write a run folder."""


@command
def evaluate(
    run: Run,
    flows: OptionalFlows = None,
    out: Annotated[Path | None, Option(help="Write past forecasts beside actual values.")] = None,
    part: Annotated[
        Literal["train", "val", "test", "all"] | None,
        Option(help="The period to score.", show_default="test"),
    ] = None,
    every: Annotated[int, Option(min=1, help="Write one forecast in this many.")] = 1,
    edge: Annotated[list[str] | None, Option(help="Write only this edge or sensor.")] = None,
    **read_options: Any,
) -> None:
    """Score a run beside the baselines."""


@command
def predict(
    run: Run,
    flows: Flows,
    out: Annotated[Path, Option(help="A .csv, .tsv, .parquet or .xlsx file.", show_default=False)],
    at: Annotated[str | None, Option(metavar="TIME", help="Forecast from this past time.")] = None,
    max_age: Annotated[
        str | None, Option(help="Fail if the newest reading is older than this, such as 30min.")
    ] = None,
    potentials: Annotated[
        Path | None, Option(help="Also write potentials and net inflow by node.")
    ] = None,
    **read_options: Any,
) -> None:
    """Forecast the steps after the data ends."""


@command
def plot(
    run: Run,
    forecast: Annotated[Path | None, Option(help="A table from `predict` or `evaluate`.")] = None,
    out: Annotated[
        Path | None, Option(help="The picture.", show_default="RUN/overview.png")
    ] = None,
    edge: Annotated[str | None, Option(help="The edge or sensor.", show_default="busiest")] = None,
    channel: Annotated[str | None, Option(help="The target.", show_default="first")] = None,
) -> None:
    """Draw the network, a forecast, the error by horizon and the training curves."""


def main() -> None:
    app(prog_name="stden")
