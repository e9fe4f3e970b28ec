"""Finding and opening files."""

import bz2
import glob
import gzip
import lzma
import re
import zipfile
from os import PathLike
from os.path import splitext
from pathlib import Path
from typing import Any

from ..errors import InputError
from .messages import reading

type File = Path | zipfile.Path

_CODECS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
_NOTES = re.compile(r"(?i)(readme|licen[cs]e).*|.*\.(pdf|docx?|md|html?|json)")


def is_compressed(path: File) -> bool:
    return path.name.lower().endswith(tuple(_CODECS))


def suffix(path: File) -> str:
    """The format's suffix, under any compression."""
    return _split(path)[1].lower()


def stem(path: File) -> str:
    return _split(path)[0]


def _split(path: File) -> tuple[str, str]:
    return splitext(path.stem if is_compressed(path) else path.name)  # noqa: PTH122 (quicker)


def beside(path: Any, name: str) -> File:
    return path.parent / name


def size(path: File) -> int:
    return path.stat().st_size if isinstance(path, Path) else path.root.getinfo(path.at).file_size


def open_bytes(path: File, mode: Any = "rb") -> Any:
    if not is_compressed(path):
        return path.open(mode)
    level = {"compresslevel": 6} if path.suffix.lower() == ".gz" else {}
    file = path if isinstance(path, Path) else path.open(mode)
    return _CODECS[path.suffix.lower()].open(file, mode, **level)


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
        if path.is_dir():
            files = _in_folder(path)
        else:
            matches = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207 (absolute)
            files = [file for file in matches if file.is_file() and not _is_litter(file)]
        if not files:
            raise InputError(f"{source}: no such file. Check the path or pattern.")
        found += sorted(files, key=natural_key)
    if not found:
        raise InputError("No flow files were given.")
    return found


def unzip(source: Any) -> list[Any]:
    """The files in a zip, which stand for a folder; anything else as it is."""
    if not isinstance(source, Path) or source.suffix.lower() != ".zip":
        return [source]
    with reading(source, "a zip file"):
        files = _in_folder(zipfile.Path(source))
    if not files:
        raise InputError(f"{source}: there is no table in it. Check the file.")
    return sorted(files, key=natural_key)


def _in_folder(folder: Any) -> list[Any]:
    """Its files. Folders in it count if they are partitions (``year=2024``), or all it holds."""
    entries = [e for e in folder.iterdir() if not (_is_litter(e) or _NOTES.fullmatch(e.name))]
    files = [entry for entry in entries if entry.is_file()]
    inner = [e for e in entries if (not files or "=" in e.name) and e.is_dir()]
    return files + [file for entry in inner for file in _in_folder(entry)]


def _is_litter(path: File) -> bool:
    """What Excel, Spark and macOS leave beside the data."""
    marks = (".", "~$", "_SUCCESS", "_metadata", "_common_metadata", "__MACOSX")
    return path.name.startswith(marks)
