"""Incidents in the simulated city: a queue on one link, felt on the links around it."""

import numpy as np
from scipy.sparse import csr_array

from .city_demand import STEPS_PER_DAY, STEPS_PER_HOUR

REACH = 4  # links
DAILY_RISK = 0.02  # for a link of average load
DISCHARGE = 1.4  # a queue drains at this multiple of the arriving traffic
LONGEST_EFFECT = 5 * STEPS_PER_HOUR


class Incidents:
    """Blocks links, and passes the shortfall and the later surge on to their neighbours.

    Args:
        edge_index: The links, ``[2, E]``.
        load: The usual traffic of each link, ``[E]``.
    """

    def __init__(self, edge_index: np.ndarray, load: np.ndarray) -> None:
        self.load = load
        # A gap in traffic travels on with the cars; the tail of a queue moves back more slowly.
        self.directions = [(_turns(edge_index, load), 1), (_turns(edge_index[::-1], load), 2)]

    def strike_at_random(self, flow: np.ndarray, rng: np.random.Generator) -> None:
        """Add daytime incidents, mostly on busy links, to expected counts ``[steps, E]``."""
        risk = DAILY_RISK * self.load / max(self.load.mean(), 1e-9)
        for midnight in range(0, len(flow), STEPS_PER_DAY):
            for edge in np.flatnonzero(rng.random(len(risk)) < risk).tolist():
                start = midnight + int(rng.integers(6 * STEPS_PER_HOUR, 18 * STEPS_PER_HOUR))
                self.strike(flow, edge, start, int(rng.integers(6, 19)), rng.uniform(0.1, 0.5))

    def strike(self, flow: np.ndarray, edge: int, start: int, steps: int, passing: float) -> None:
        """Let only the share ``passing`` of the traffic through ``edge`` for ``steps`` steps."""
        arriving = flow[start : start + LONGEST_EFFECT, edge].astype(np.float64)
        capacity = np.where(np.arange(len(arriving)) < steps, passing, DISCHARGE) * arriving
        queue = np.cumsum(arriving - capacity).clip(min=0)
        change = -np.diff(queue, prepend=0) / arriving

        for (other, delay), share in self._affected(edge).items():
            series = flow[start + delay : start + delay + len(change), other]
            series *= 1 + share * change[: len(series)]

    def _affected(self, edge: int) -> dict[tuple[int, int], float]:
        """For each link and delay, the share of the link's traffic that also uses ``edge``."""
        affected = {(edge, 0): 1.0}
        for turns, steps_per_link in self.directions:
            frontier = [(edge, 1.0)]
            for hop in range(1, REACH + 1):
                frontier = [
                    (turns.indices[turn], share * turns.data[turn])
                    for link, share in frontier
                    for turn in range(turns.indptr[link], turns.indptr[link + 1])
                    if share * turns.data[turn] > 0.1
                ]
                for link, share in frontier:
                    affected.setdefault((link, hop * steps_per_link), share)
        return affected


def _turns(edge_index: np.ndarray, load: np.ndarray) -> csr_array:
    """Entry ``[a, b]`` is the share of link b's traffic that came from link a. No U-turns."""
    source, target = edge_index
    edge, shape = np.arange(len(load)), (len(load), edge_index.max() + 1)
    ends = csr_array((load, (edge, target)), shape=shape)
    starts = csr_array((np.ones(len(load)), (edge, source)), shape=shape)
    pairs = (ends @ starts.T).tocoo()
    onward = source[pairs.row] != target[pairs.col]
    before, after, traffic = pairs.row[onward], pairs.col[onward], pairs.data[onward]
    share = traffic / np.bincount(after, traffic, len(load))[after]
    return csr_array((share, (before, after)), shape=pairs.shape)
