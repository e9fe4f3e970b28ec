"""Pieces that the readers' errors and warnings share."""

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from ..errors import InputError, option


def notice(message: str) -> None:
    warnings.warn(message, stacklevel=2)


def listing(items: Iterable[Any], most: int = 5) -> str:
    shown = [repr(str(item)[:40]) for item in items]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"This format needs torch_stden's extra [{extra}]: pip install {module}"
        ) from None


@contextmanager
def reading(name: object, form: str) -> Iterator[None]:
    """Name the file in whatever a format's library raises on it; they share no error class."""
    try:
        yield
    except InputError, MemoryError, Warning:
        raise
    except Exception as error:
        raise InputError(
            f"{name}: cannot be read as {form} ({error}). Check that the file is complete and "
            "that its suffix fits its format"
            + (
                f", or see {option('encoding')}."
                if re.search("utf|codec|encoding", str(error), re.I)
                else "."
            )
        ) from error


@contextmanager
def naming(name: object) -> Iterator[None]:
    """Put the file's name before errors that lack it."""
    try:
        yield
    except InputError as error:
        if str(name) in str(error):
            raise
        raise InputError(f"{name}: {error}") from error
