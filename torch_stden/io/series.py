"""What every flow reader returns, before it is matched with a graph."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..data import Network
from .files import natural_key
from .tables.names import Quantity


class Key(NamedTuple):
    """What a file says a series belongs to: an id, two end nodes, or both."""

    id: str | None = None
    ends: tuple[str, str] | None = None

    def __str__(self) -> str:
        return self.id or "->".join(self.ends or ())

    def order(self) -> list[Any]:
        """Sort key: by target and then source, as PyG sorts edges, or else by id."""
        return [natural_key(part) for part in (*reversed(self.ends or ("", "")), self.id or "")]


@dataclass
class Series:
    """Flows on a regular grid.

    Args:
        name: The file, for messages.
        flow: ``[steps, columns, channels]``; NaN is missing.
        channels: A name per channel.
        keys: What each column belongs to, or None if only its position says so.
        time: The time of each step, if known.
        kind: ``"edges"`` or ``"sensors"``, if the file suggests either.
        hidden: How many of the last channels only serve as weights.
        network: The graph, if the file holds one.
        settled: Options that the data settled and a later, shorter file may not.
        implied: Options that the file's format implies, which a later file need not share.
        windows: The history, horizon and split, if the file prescribes them.
        quantities: What some channels are, whatever their names say; None if that is unknown.
        order: The ids of a wide table, in the order of its columns.
        account: How the file was understood, for people to read.
    """

    name: str
    flow: np.ndarray
    channels: list[str]
    keys: list[Key] | None = None
    time: pd.DatetimeIndex | None = None
    kind: str | None = None
    hidden: int = 0
    network: Network | None = None
    settled: dict[str, Any] = field(default_factory=dict)
    implied: dict[str, Any] = field(default_factory=dict)
    windows: dict[str, Any] = field(default_factory=dict)
    quantities: dict[str, Quantity | None] = field(default_factory=dict)
    order: list[str] | None = None
    account: dict[str, str] = field(default_factory=dict)
