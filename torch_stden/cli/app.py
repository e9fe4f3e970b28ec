"""The commands of ``stden``. The work, and every slow import, is in a module per command."""

import signal
import sys
from collections.abc import Callable
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

from .. import __version__
from . import arguments as shared
from .dispatch import dispatcher

app = typer.Typer(
    help="Forecast flows on the edges of a network.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


def command(declaration: Callable[..., None]) -> Callable[..., None]:
    return app.command(declaration.__name__, help=declaration.__doc__)(dispatcher(declaration))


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
    epochs: shared.Epochs = None,
    seed: shared.Seed = None,
    overwrite: shared.Overwrite = False,
) -> None:
    """Train on a simulated city, print the scores and save a picture."""


@command
def inspect(
    flows: shared.Flows,
    graph: shared.Graph = None,
    history: shared.History = None,
    horizon: shared.Horizon = None,
    split: shared.Split = None,
    **read_options: Any,
) -> None:
    """Describe a data set: size, step, span, gaps, dead sensors, components, gradient share."""


@command
def fit(
    flows: shared.Flows,
    out: Annotated[Path, Option(help="The run folder.", show_default=False)],
    graph: shared.Graph = None,
    model: Annotated[
        Literal["default", "published"] | None, Option(help="Ours, or the paper's.")
    ] = None,
    epochs: shared.Epochs = None,
    batch_size: Annotated[int | None, Option(min=1, help="Windows per step and device.")] = None,
    lr: Annotated[float | None, Option(help="The peak learning rate.")] = None,
    seed: shared.Seed = None,
    history: shared.History = None,
    horizon: shared.Horizon = None,
    split: shared.Split = None,
    all_edges: Annotated[
        bool | None, Option("--all-edges", help="Also forecast the edges without a counter.")
    ] = None,
    patch_edges: Annotated[int | None, Option(min=1, help="Train on subgraphs this large.")] = None,
    halo: Annotated[int | None, Option(min=0, help="Hops of context around a subgraph.")] = None,
    accelerator: Annotated[str | None, Option(help="cpu or gpu. Default: gpu if found.")] = None,
    devices: Annotated[int | None, Option(min=1, help="Processes on this machine.")] = None,
    config: Annotated[Path | None, Option(help="A YAML file of settings; flags win.")] = None,
    init_from: Annotated[Path | None, Option(help="Start from this run's weights.")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue an interrupted run.")] = False,
    overwrite: shared.Overwrite = False,
    **read_options: Any,
) -> None:
    """Train a model and write a run folder."""


@command
def evaluate(
    run: shared.Run,
    flows: shared.OptionalFlows = None,
    out: Annotated[Path | None, Option(help="Write past forecasts beside actual values.")] = None,
    part: shared.Part = None,
    every: Annotated[int, Option(min=1, help="Write one forecast in this many.")] = 1,
    edge: Annotated[list[str] | None, Option(help="Write only this edge or sensor.")] = None,
    level: shared.Level = None,
    total: shared.Total = None,
    **read_options: Any,
) -> None:
    """Score a run beside the baselines."""


@command
def predict(
    run: shared.Run,
    flows: shared.Flows,
    out: Annotated[Path, Option(help="A table, or a .geojson file.", show_default=False)],
    at: Annotated[str | None, Option(metavar="TIME", help="Forecast from this past time.")] = None,
    level: shared.Level = None,
    total: shared.Total = None,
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
def check(
    run: shared.Run,
    flows: shared.Flows,
    out: Annotated[Path | None, Option(help="Write a row per episode to this table.")] = None,
    **read_options: Any,
) -> None:
    """Find counters that are silent, stuck, at zero or wild, and unusual traffic."""


@command
def estimate(
    flows: shared.Flows,
    out: Annotated[Path, Option(help="A table, or a .geojson file.", show_default=False)],
    graph: shared.Graph = None,
    seed: shared.Seed = None,
    **read_options: Any,
) -> None:
    """Estimate the flow on every edge, with or without a counter."""


@command
def report(
    run: shared.Run,
    flows: shared.OptionalFlows = None,
    out: Annotated[
        Path | None, Option(help="The HTML file.", show_default="RUN/report.html")
    ] = None,
    part: shared.Part = None,
    channel: shared.Channel = None,
    **read_options: Any,
) -> None:
    """Write one HTML file with the map, the scores and the counters' health."""


@command
def plot(
    run: shared.Run,
    forecast: Annotated[Path | None, Option(help="A table from `predict` or `evaluate`.")] = None,
    out: Annotated[
        Path | None, Option(help="The picture.", show_default="RUN/overview.png")
    ] = None,
    edge: Annotated[str | None, Option(help="The edge or sensor.", show_default="busiest")] = None,
    channel: shared.Channel = None,
    step: Annotated[
        int | None, Option(min=1, help="The step ahead that the map shows.", show_default="1")
    ] = None,
) -> None:
    """Draw the network, a forecast, the error by horizon and the training curves."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):  # an id may lie outside the console's character set
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Unlike the default death, an exit removes the temporary files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    app(prog_name="stden")
