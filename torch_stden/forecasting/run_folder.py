"""The files of a run, which change as a whole or not at all.

A writer puts the next revision's files beside the current ones, with its number in their names,
and commits by replacing ``run.json``. The scores and the history carry a number only around that
moment, so ``metrics.json`` and ``history.csv`` never describe another model than ``run.json``.
"""

import json
import os
import pickle
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pandas as pd
import torch

from ..errors import InputError, option
from ..io.messages import notice, reading
from ..io.write import partial_files, writing

FORMAT_VERSION = 2


class SavedRun(NamedTuple):
    """What a folder holds. Forecasts need only the first two; a user may delete the rest."""

    settings: dict[str, Any]
    tensors: dict[str, Any]
    flow: np.ndarray | None
    history: pd.DataFrame
    metrics: dict[str, Any] | None


class RunFolder:
    """Reads and writes one run. Other files in the folder are left alone."""

    def __init__(self, path: str | os.PathLike) -> None:
        self.path = Path(path).expanduser()
        self.manifest, self.checkpoint = self.path / "run.json", self.path / "checkpoint.ckpt"
        self.metrics, self.history = self.path / "metrics.json", self.path / "history.csv"
        self._weights, self._holdout = self.path / "model.pt", self.path / "holdout.npy"

    def claim(self, overwrite: bool, resume: bool = False) -> None:
        """Fails unless a run can be written here without losing anything unasked."""
        nearest = next(p for p in (self.path, *self.path.absolute().parents) if p.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(f"{nearest} is not a folder that can be written. Choose another path.")
        if overwrite or (resume and (self.checkpoint.exists() or self.manifest.exists())):
            return
        first = (_numbered(file, 1) for file in self._parts)
        ours = self.manifest, self.checkpoint, self.metrics, self.history, *first
        if taken := next((file for file in ours if file.exists()), None):
            other = f"{option('resume', True)} to continue it, " if taken == self.checkpoint else ""
            raise InputError(
                f"{self.path} already holds a run ({taken.name}). Pass {other}"
                f"{option('overwrite', True)} to replace it, or choose another folder."
            )

    @contextmanager
    def lock(self, overwrite: bool, resume: bool = False) -> Iterator[None]:
        """Claims the folder and keeps other writers out. Readers need no lock.

        A thread may nest it, and the system releases it when the process dies.
        """
        from filelock import FileLock, Timeout  # a forecast need not wait for this import

        self.claim(overwrite, resume)
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path.resolve() / ".lock", is_singleton=True)
            try:
                lock.acquire(blocking=False)
            except Timeout:
                raise InputError(
                    f"Another fit is writing to {self.path}. Wait for it, or choose another folder."
                ) from None
        try:
            self.claim(overwrite, resume)  # another writer may have finished meanwhile
            _remove(*partial_files(self.checkpoint))
            yield
        finally:
            lock.release()

    def write(self, run: SavedRun) -> None:
        """Replaces the folder's run, if it has one."""
        with self.lock(overwrite=True), writing(self.path):
            previous = self._settle()
            try:
                self._stage(run, previous + 1)
                for file in (self.metrics, self.history):
                    with suppress(FileNotFoundError):
                        file.replace(_numbered(file, previous))
                _numbered(self.manifest, previous + 1).replace(self.manifest)
            finally:
                self._settle()
            _remove(self.checkpoint)

    def settings(self) -> dict[str, Any]:
        """The contents of ``run.json``, in its own ``format_version``."""
        if not self.manifest.is_file():
            remedy = "Give the folder that `stden fit --out` wrote."
            if self.checkpoint.exists():
                remedy = f"Its training has not finished; fit again with {option('resume', True)}."
            raise InputError(f"{self.path} holds no run.json. {remedy}")
        with reading(self.manifest, "a run"):
            settings = json.loads(self.manifest.read_bytes())
            if not 1 <= settings["format_version"] <= FORMAT_VERSION:
                raise InputError(
                    f"{self.manifest} has format version {settings['format_version']}, and this "
                    f"torch_stden reads up to version {FORMAT_VERSION}. Upgrade torch_stden."
                )
            return settings | {"revision": int(settings["revision"])}

    def read(self) -> SavedRun:
        """One whole revision: a read that an overwrite has overtaken starts again."""
        while True:
            settings = self.settings()
            revision = settings["revision"]
            try:
                run = SavedRun(
                    settings,
                    load_tensors(_numbered(self._weights, revision)),
                    _optional(self._holdout, revision, lambda file: np.load(file, mmap_mode="r")),
                    _optional(self.history, revision, pd.read_csv, pd.DataFrame()),
                    _optional(self.metrics, revision, lambda file: json.loads(file.read_bytes())),
                )
            except InputError:
                if self._revision() == revision:
                    raise
            else:
                if self._revision() == revision:
                    return run

    @property
    def _parts(self) -> tuple[Path, ...]:
        return self._weights, self._holdout, self.metrics, self.history, self.manifest

    def _revision(self) -> int:
        try:
            return int(json.loads(self.manifest.read_bytes())["revision"])
        except FileNotFoundError, ValueError, LookupError, TypeError:
            return 0

    def _stage(self, run: SavedRun, revision: int) -> None:
        weights = BytesIO()  # writing to a full disk, torch would hide the cause
        torch.save(run.tensors, weights)
        header = {"format_version": FORMAT_VERSION, "revision": revision}
        contents = {
            self._weights: weights.getvalue(),
            self.metrics: _json(run.metrics),
            self.history: run.history.to_csv(index=False, lineterminator="\n").encode(),
            self.manifest: _json(header | run.settings | header),
        }
        for path, content in contents.items():
            with _durable(_numbered(path, revision)) as file:
                file.write(content)
        if run.flow is not None:
            with _durable(_numbered(self._holdout, revision)) as file:
                np.save(file, run.flow)

    def _settle(self) -> int:
        """Completes or undoes an interrupted write, and returns the revision that stands."""
        revision = self._revision()
        for file in (self.metrics, self.history):
            with suppress(FileNotFoundError):
                _numbered(file, revision).replace(file)
        for part in self._parts:
            for file in self.path.glob(f"{part.stem}-*{part.suffix}"):
                number = re.fullmatch(rf"{part.stem}-([0-9]+)", file.stem)
                if number and (int(number[1]) < revision or int(number[1]) == revision + 1):
                    _remove(file)
        return revision


def load_tensors(path: Path) -> dict[str, Any]:
    """Loads tensors and plain values, and nothing that could run code."""
    with reading(path, "saved weights"):
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:  # torch's own message advises turning the check off
            raise ValueError("it is damaged, or holds more than tensors and plain values") from None


def _numbered(path: Path, revision: int) -> Path:
    return path.with_stem(f"{path.stem}-{revision}")


def _optional(path: Path, revision: int, load: Callable[[Path], Any], default: Any = None) -> Any:
    numbered = _numbered(path, revision)
    # A writer may move the scores and the history from one name to the other as we look.
    for file in (numbered,) if path.suffix == ".npy" else (numbered, path, numbered):
        try:
            return load(file)
        except FileNotFoundError:
            continue
        except (OSError, ValueError, EOFError) as error:
            notice(f"{file} cannot be read ({error}). Forecasts do not need it.")
            break
    return default


def _json(value: Any) -> bytes:
    return (json.dumps(value, indent=1, ensure_ascii=False) + "\n").encode()


@contextmanager
def _durable(path: Path) -> Iterator[BinaryIO]:
    """A file that is on the disk before the commit, in case the power fails."""
    with path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _remove(*files: Path) -> None:
    for file in files:
        # Windows keeps a file that a loaded run has mapped; a later write removes it.
        with suppress(FileNotFoundError, PermissionError):
            file.unlink()
