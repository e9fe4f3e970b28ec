"""The files of a run.

``run.json`` is written last and names the weights and data that belong to it, so a reader sees
the old run or the new one, whenever a writer is killed.
"""

import json
import os
import pickle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from ..errors import InputError
from ..io import atomic_path, write_table
from ..io.messages import reading

FORMAT_VERSION = 1


class SavedRun(NamedTuple):
    settings: dict[str, Any]
    tensors: dict[str, Any]
    flow: np.ndarray | None
    history: pd.DataFrame
    metrics: dict[str, Any]


class RunFolder:
    """Reads and writes one run. Other files in the folder are left alone."""

    def __init__(self, path: str | os.PathLike) -> None:
        self.path = Path(path).expanduser()
        self.manifest, self.checkpoint = self.path / "run.json", self.path / "checkpoint.ckpt"
        self.metrics, self.history = self.path / "metrics.json", self.path / "history.csv"

    def claim(self, overwrite: bool, resume: bool = False) -> None:
        """Fails unless a run can be written here without losing anything unasked."""
        nearest = next(p for p in (self.path, *self.path.absolute().parents) if p.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(f"{nearest} is not a folder that can be written. Choose another path.")
        if resume and (self.checkpoint.exists() or self.manifest.exists()):
            return
        ours = self.manifest, self.checkpoint, self.metrics, self.history, *self._files(1)
        if not overwrite and (taken := next((file for file in ours if file.exists()), None)):
            other = "--resume to continue it, " if taken == self.checkpoint else ""
            raise InputError(
                f"{self.path} already holds a run ({taken.name}). Pass {other}--overwrite to "
                "replace it, or choose another folder."
            )

    def write(self, run: SavedRun) -> None:
        try:
            previous = int(self.settings()["revision"])
        except InputError:
            previous = 0
        weights, holdout = self._files(previous + 1)
        with atomic_path(weights) as partial:
            torch.save(run.tensors, partial)
        if run.flow is not None:
            with atomic_path(holdout) as partial:
                np.save(partial, run.flow)
        write_table(run.history, self.history)
        _write_json(run.metrics, self.metrics)
        header = {"format_version": FORMAT_VERSION, "revision": previous + 1}
        _write_json(header | run.settings, self.manifest)
        for stale in (*(self._files(previous) if previous else ()), self.checkpoint):
            stale.unlink(missing_ok=True)

    def settings(self) -> dict[str, Any]:
        if not self.manifest.is_file():
            remedy = "Give the folder that `stden fit --out` wrote."
            if self.checkpoint.exists():
                remedy = "Its training has not finished; run `stden fit` again with --resume."
            raise InputError(f"{self.path} holds no run.json. {remedy}")
        with reading(self.manifest, "a run"):
            settings = json.loads(self.manifest.read_text("utf-8"))
            if settings["format_version"] != FORMAT_VERSION:
                raise InputError(
                    f"{self.manifest} has format version {settings['format_version']}, and this "
                    f"torch_stden reads version {FORMAT_VERSION}. Upgrade torch_stden."
                )
        return settings

    def read(self) -> SavedRun:
        settings = self.settings()
        with reading(self.path, "a run"):
            weights, holdout = self._files(int(settings["revision"]))
            flow = np.load(holdout, mmap_mode="r") if holdout.exists() else None
            history = pd.read_csv(self.history)
            metrics = json.loads(self.metrics.read_text("utf-8"))
        return SavedRun(settings, load_tensors(weights), flow, history, metrics)

    def _files(self, revision: int) -> tuple[Path, Path]:
        return self.path / f"model-{revision}.pt", self.path / f"holdout-{revision}.npy"


def load_tensors(path: Path) -> dict[str, Any]:
    """Loads tensors and plain values, and nothing that could run code."""
    with reading(path, "saved weights"):
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:  # torch's own message advises turning the check off
            raise ValueError("it is damaged, or holds more than tensors and plain values") from None


def _write_json(value: dict[str, Any], path: Path) -> None:
    with atomic_path(path) as partial:
        partial.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", "utf-8")
