"""Finding and opening files."""

import glob
import gzip
import re
from os import PathLike
from pathlib import Path
from typing import Any

from ..errors import InputError


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def suffix(path: Path) -> str:
    """The format's suffix, under any compression."""
    return Path(path.stem if is_gzipped(path) else path).suffix.lower()


def open_bytes(path: Path, mode: str = "rb") -> Any:
    return gzip.open(path, mode, compresslevel=6) if is_gzipped(path) else path.open(mode)


def natural_key(text: object) -> list[Any]:
    """Sort key that puts 2 before 10."""
    parts = re.split(r"([0-9]+)", str(text))
    return [[int(part) if i % 2 else part for i, part in enumerate(parts)], str(text)]


def existing(name: str | PathLike) -> Path:
    path = Path(name).expanduser()
    if not path.is_file():
        raise InputError(f"{name}: no such file. Check the path.")
    return path


def expand(sources: Any) -> list[Any]:
    """Paths for every file, folder and glob in ``sources``; other objects pass through."""
    found: list[Any] = []
    for source in sources if isinstance(sources, list | tuple) else [sources]:
        if not isinstance(source, str | PathLike):
            found.append(source)
            continue
        path = Path(source).expanduser()
        if path.is_file():
            found.append(path)
            continue
        pattern = f"{glob.escape(str(path))}/*" if path.is_dir() else str(path)
        matches = map(Path, glob.glob(pattern, recursive=True))  # noqa: PTH207 (absolute patterns)
        # Excel leaves a lock file named ~$... beside an open workbook.
        files = [file for file in matches if file.is_file() and not file.name.startswith("~$")]
        if not files:
            raise InputError(f"{source}: no such file. Check the path or pattern.")
        found += sorted(files, key=natural_key)
    if not found:
        raise InputError("No flow files were given.")
    return found
