"""Makes a signature a command, whose module is imported only when it runs."""

import dataclasses
import sys
import warnings
from collections.abc import Callable
from importlib import import_module
from inspect import Parameter, signature
from typing import Annotated, Any

import typer

from ..errors import InputError, options_as_flags
from ..io.options import ReadOptions


def dispatcher(declaration: Callable[..., None]) -> Callable[..., None]:
    """A function that passes the given arguments to ``main`` in the module of the same name.

    ``**read_options`` in the signature stands for a flag per field of :class:`ReadOptions`.
    """
    declared = signature(declaration)
    parameters = [p for p in declared.parameters.values() if p.kind is not p.VAR_KEYWORD]
    if "read_options" in declared.parameters:
        parameters += map(_read_flag, dataclasses.fields(ReadOptions))

    def run(**arguments: Any) -> None:
        # Importing PyG sets off this warning, about which a user of the command can do nothing.
        warnings.filterwarnings("ignore", "`torch.jit.script`")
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
    return run


def _read_flag(field: dataclasses.Field) -> Parameter:
    choices = field.metadata.get("choices")
    flag = typer.Option(
        "--" + field.name.replace("_", "-"),
        help=field.metadata["help"],
        metavar="|".join(choices or ["TEXT"]),
        rich_help_panel="Reading the files",
    )
    kind = list[str] | None if field.metadata["many"] else str | None
    return Parameter(
        field.name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, flag]
    )
