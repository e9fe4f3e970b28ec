"""The error for bad input, and how messages spell the options that they advise."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager

_as_flags = False


class InputError(ValueError):
    """Bad input or settings. The message names the cause and the remedy."""


def option(name: str, value: object = None) -> str:
    """An option as its user types it: ``max_age='1h'`` in Python, ``--max-age 1h`` in a shell."""
    if not _as_flags:
        return f"'{name}'" if value is None else f"{name}={value!r}"
    flag = "--" + name.replace("_", "-")
    if value is None or value is True:
        return flag
    values = value if isinstance(value, tuple) else (value,)
    return shlex.join([flag, *map(str, values)])


@contextmanager
def options_as_flags() -> Iterator[None]:
    """Makes :func:`option` spell command-line flags."""
    global _as_flags
    before, _as_flags = _as_flags, True
    try:
        yield
    finally:
        _as_flags = before
