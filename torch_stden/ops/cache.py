from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

from .checks import is_traced


class GraphCache[T]:
    """Keeps what was built for the latest graph, for as long as the graph stays the same.

    It compares values with private copies, so edits in place are noticed. On an accelerator,
    where that would stall the host, the very same unmodified tensor is trusted.
    Copies and pickles of a cache are empty.
    """

    def __init__(self) -> None:
        self._entry: tuple[Hashable, list[Tensor | None], T] | None = None
        self._seen: list[tuple[Tensor | None, int | None]] = []

    def get(self, build: Callable[..., T], tensors: Sequence[Tensor | None], *sizes: Any) -> T:
        """Returns ``build(*tensors, *sizes)``."""
        if is_traced() or any(t is not None and t.requires_grad for t in tensors):
            return build(*tensors, *sizes)
        # Tensors made in inference mode cannot take part in training.
        key = (sizes, torch.is_inference_mode_enabled(), [_form(t) for t in tensors])
        entry: Any = self._entry
        fits = entry is not None and entry[0] == key
        if not (fits and all(map(_same, tensors, entry[1], self._seen, strict=True))):
            copies = [None if t is None else t.clone() for t in tensors]
            entry = self._entry = (key, copies, build(*copies, *sizes))  # type: ignore[assignment]
        self._seen = [(t, _version(t)) for t in tensors]
        return entry[2]

    def clear(self) -> None:
        self._entry, self._seen = None, []

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return GraphCache, ()


def _form(tensor: Tensor | None) -> Hashable:
    return None if tensor is None else (tensor.shape, tensor.dtype, tensor.device)


def _version(tensor: Tensor | None) -> int | None:
    return None if tensor is None or tensor.is_cpu or tensor.is_inference() else tensor._version


def _same(tensor: Tensor | None, copy: Any, seen: tuple[Tensor | None, int | None]) -> bool:
    if tensor is None:
        return True
    trusted = tensor is seen[0] and seen[1] is not None and seen[1] == _version(tensor)
    return trusted or torch.equal(tensor, copy)
