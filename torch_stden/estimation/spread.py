"""From the counters' flows at one step to all links' flows, by a linear map."""

import numpy as np

from ..ops.conservation import Conservation
from .baselines import Harmonic
from .candidates import SMALL
from .links import Links

LEAKS = (0.3, 0.003)  # a node's variance, over that of the flow through it
CAUTION = 3  # the starting weights count as much as this many counters


class Spread:
    """Scales each link's mean flow by the level around it, and corrects that by conservation.

    Args:
        links: The network.
        known: The links whose flows are given, ``[E]``.
        size: Each link's mean absolute flow, ``[E]``, in units of the counters' mean.
        signed: Whether flows can be negative.
    """

    def __init__(self, links: Links, known: np.ndarray, size: np.ndarray, signed: bool) -> None:
        self.known, self.size, self.signed = known, size[:, None], signed
        self._means = [Harmonic(weights, known) for weights in (links.along, links.around)]
        self._usual = [mean(self.size) + 1e-6 for mean in self._means]
        variance = size + SMALL
        free = np.where(links.free_nodes(signed), np.inf, 0)
        self._solves = [
            Conservation(links.gradient, variance * ~known, leak * (links.ends @ variance) + free)
            for leak in LEAKS
        ]
        # The means' own imbalance has been judged already: only changes in it are corrected.
        self._lasting = [(s.complete(self.size) - self.size) * (not signed) for s in self._solves]

    def level(self, flow: np.ndarray) -> np.ndarray:
        """The flows ``[E, K]`` near each link, over their means."""
        return self._means[1](flow) / self._usual[1]

    def terms(self, flow: np.ndarray) -> list[np.ndarray]:
        """Arrays like ``flow`` whose weighted sum is the estimate; see :func:`fit_weights`."""
        around, along = self.level(flow), self._means[0](flow) / self._usual[0]
        overall = flow[self.known].sum(0) / (self.size[self.known].sum() + 1e-6)
        terms = [self.size * level for level in (around, along - around, overall - around)]
        level = (along + around) / 2
        prior = np.where(self.known[:, None], flow, 0 if self.signed else self.size * level)
        for solve, lasting in zip(self._solves, self._lasting, strict=True):
            terms.append(solve.complete(prior) - prior - lasting * level)
        return terms

    def __call__(self, flow: np.ndarray, weights: np.ndarray) -> np.ndarray:
        estimate = np.tensordot(weights, self.terms(flow), 1)
        return estimate if self.signed else estimate.clip(0)


def fit_weights(terms: np.ndarray, truth: np.ndarray, counters: int, signed: bool) -> np.ndarray:
    """The weights of ``terms`` (``[rows, terms]``) with the least absolute error.

    Unless flows are signed, the first stays at 1, which keeps each link's mean.
    """
    start = np.array([0, 0, 0, 0, 1.0] if signed else [1, 0.6, 0.1, 0.5, 0.1])
    free, weights = slice(0 if signed else 1, None), start.copy()
    x, target = terms[:, free], truth - terms @ start
    for _ in range(20):  # reweighted least squares
        weighted = x.T / abs(truth - terms @ weights).clip(0.01)
        normal = weighted @ x
        ridge = np.diag(normal.diagonal() * CAUTION / (counters + 1) + 1e-6)
        weights[free] = start[free] + np.linalg.solve(normal + ridge, weighted @ target)
    return weights
