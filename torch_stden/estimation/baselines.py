"""The two classical estimates. Each maps flows ``[E, K]``, read only where known, to all links."""

import numpy as np
from scipy.sparse import csr_array, diags_array

from ..ops.conservation import Conservation, factorize
from .links import Links


class Harmonic:
    """Makes each unknown link the weighted mean of its neighbours.

    Args:
        weights: Symmetric, ``[E, E]``.
        known: ``[E]``.
        pull: The weight of the known links' mean, which is all that a link without neighbours has.
    """

    def __init__(self, weights: csr_array, known: np.ndarray, pull: float = 1e-3) -> None:
        rows = weights[~known]
        self._known, self._pull, self._inflow = known, pull, rows[:, known]
        self._factors = factorize(diags_array(rows.sum(1) + pull) - rows[:, ~known])

    def __call__(self, flow: np.ndarray) -> np.ndarray:
        given, filled = flow[self._known], flow.astype(float)
        supply = self._inflow @ given + self._pull * given.mean(0)
        filled[~self._known] = self._factors.solve(supply)
        return filled


def harmonic_interpolation(links: Links, known: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Each unknown link is the mean of the links that lead into it or out of it."""
    onward = links.neighbours["next"] + links.neighbours["reverse"]
    return Harmonic(csr_array(onward + onward.T), known, 1e-9)(flow)


def least_divergence(links: Links, known: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Minimises ``|∇ᵀf|² + 0.01 |f|²`` (Jia, Schaub, Segarra and Benson, KDD 2019)."""
    leak = np.full(links.network.num_nodes, 0.01)
    return Conservation(links.gradient, 1.0 * ~known, leak).complete(flow * known[:, None])
