import shutil
from collections.abc import Callable
from http.client import HTTPException
from os import PathLike
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any
from urllib.request import urlopen
from zipfile import BadZipFile, ZipFile

from torch_geometric.data import Dataset

from ..data import FlowData, FlowDataset
from ..errors import InputError
from ..io import atomic_path

SWITCH_DRIVE = "https://drive.switch.ch/index.php/s/{}/download"


class Benchmark(FlowDataset, Dataset):
    """A public sensor benchmark: a PyG ``Dataset`` of windows that is also a ``FlowDataset``.

    Its files are looked for in ``root/<class name>/raw``, and downloaded if they are not there.
    A zero is missing, and the split is the literature's.

    Args:
        root: The folder for data sets.
        transform: Applied to each window as it is taken by index.
        pre_transform: Applied once, to the graph that all windows share.
        url: A zip of the files, in place of the public link.
        **options: Passed to :func:`~torch_stden.io.read_flows`, such as ``history``.
    """

    url: str
    files: tuple[tuple[str, ...], ...]  # each file's name, then the names that other copies have

    def __init__(
        self,
        root: str | PathLike,
        transform: Callable | None = None,
        pre_transform: Callable | None = None,
        *,
        url: str | None = None,
        **options: Any,
    ) -> None:
        self.url = url or self.url
        Dataset.__init__(self, str(root), transform, pre_transform)
        self.__dict__.update(vars(self.read(*self.raw_paths, **{"missing_value": 0, **options})))
        self._cutter  # noqa: B018 - fitted now, since a slice has no training part
        if pre_transform is not None:
            self.graph = pre_transform(self.graph)

    def read(self, *paths: str, **options: Any) -> FlowDataset:
        """The data set in ``paths``, which follow the order of ``files``."""
        raise NotImplementedError

    @property
    def raw_dir(self) -> str:
        return str(Path(self.root, type(self).__name__, "raw"))

    @property
    def raw_file_names(self) -> list[str]:
        present = {path.name.lower(): path.name for path in Path(self.raw_dir).glob("*")}
        return [next((present[n] for n in names if n in present), names[0]) for names in self.files]

    def download(self) -> None:
        missing = [path for path in map(Path, self.raw_paths) if not path.exists()]
        try:
            with TemporaryFile() as file:
                # PyG's download_url skips certificate checks, and keeps a broken download.
                with urlopen(self.url, timeout=60) as response:
                    shutil.copyfileobj(response, file)
                archive = ZipFile(file)
                members = {Path(name).name.lower(): name for name in archive.namelist()}
                for path in missing:
                    with archive.open(members[path.name]) as member, atomic_path(path) as partial:
                        partial.write_bytes(member.read())
        except (OSError, HTTPException, BadZipFile, KeyError) as error:
            raise InputError(
                f"{self.url}: the download failed ({error!r}). Put "
                f"{', '.join(path.name for path in missing)} into {self.raw_dir} by hand."
            ) from error

    __len__, __getitem__ = Dataset.__len__, Dataset.__getitem__  # slices and transforms

    def len(self) -> int:
        return FlowDataset.__len__(self)

    def get(self, idx: int) -> FlowData:
        return FlowDataset.__getitem__(self, idx)

    def windows(self, part: str) -> range:
        if self._indices is not None:
            raise InputError("A slice or shuffle of a benchmark has no split. Use the whole one.")
        return super().windows(part)
