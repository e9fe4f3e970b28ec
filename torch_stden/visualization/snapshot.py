"""One forecast for the whole network, as the arrays that a map needs."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..data import Network
from ..errors import InputError, option


class Snapshot(NamedTuple):
    """The latest forecast of a table.

    Args:
        flow: ``[steps, E]``, with NaN for the edges that it lacks.
        counted: Whether an edge's forecast rests on its own counter, ``[E]``.
        times: The time of each step.
        issued_at: The last time that the forecast has read.
    """

    flow: np.ndarray
    counted: np.ndarray
    times: pd.Index
    issued_at: object

    @classmethod
    def of(cls, table: pd.DataFrame, network: Network, channel: str) -> Snapshot:
        key = "sensor" if network.sensors else "edge"
        needed = "time", "issued_at", "step", key, "channel", "forecast"
        if table.empty or not set(needed) <= set(table):
            raise InputError(f"This is not a forecast of the run: it needs {', '.join(needed)}.")
        issued_at = table["issued_at"].max()
        table = table[(table["issued_at"] == issued_at) & (table["channel"] == channel)]
        edges = pd.Index(network.edge_id).get_indexer(table[key])
        table, edges = table[edges >= 0], edges[edges >= 0]
        if table.empty:
            raise InputError(f"This is not a forecast of the run: it has none of its {key}s.")
        step, times = pd.factorize(table["time"], sort=True)
        flow = np.full((len(times), network.num_edges), np.nan)
        flow[step, edges] = table["forecast"]
        counted = np.zeros(network.num_edges, bool)
        counted[edges] = table.get("counted", True)
        return cls(flow, counted, times, issued_at)

    def caption(self, step: int) -> str:
        """Says which forecast a map of ``step``, counted from 1, shows."""
        if not 1 <= step <= len(self.times):
            raise InputError(f"{option('step')} must be at most {len(self.times)} (got {step}).")
        ahead = f"step {step} of {len(self.times)}"
        return f"Forecast for {spell_time(self.times[step - 1])}, {ahead}"


def spell_time(time: object) -> str:
    if not isinstance(time, pd.Timestamp):
        return f"time {time}"
    return time.strftime("%a %Y-%m-%d %H:%M" + (":%S" if time.second else ""))
