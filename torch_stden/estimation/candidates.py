"""Simple estimates of each link's mean flow, and the facts that say which one to trust."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import diags_array

from ..ops.conservation import Conservation, factorize
from .baselines import Harmonic
from .links import Links, row_shares

SMALL = 0.05  # of the mean count; flows below it are not told apart
WALK_HOPS, WALK_DECAY = 8, 0.8


class Evidence(NamedTuple):
    """A row per link: ``candidates`` are flows, and ``facts`` are of about unit size."""

    candidates: np.ndarray
    facts: np.ndarray


def log_flow(flow: np.ndarray) -> np.ndarray:
    return np.log(flow.clip(0) + SMALL)


def gather_evidence(
    links: Links, count: np.ndarray, hops: np.ndarray, routed: np.ndarray, load: np.ndarray
) -> Evidence:
    """The evidence that one trial has.

    Args:
        links: The network.
        count: ``[E]``, NaN if unknown.
        hops: The distance to the nearest count.
        routed: The flows of trips fitted to the counts, ``[beliefs, E]``.
        load: The flow of trips of equal size.
    """
    known, seen = ~np.isnan(count), np.nan_to_num(count)
    typical = _typical_flow(links, known, seen)
    candidates, reverse = [typical, *routed], links.neighbours["reverse"]
    missed = log_flow(reverse @ seen) - log_flow(reverse @ (known * routed.mean(0)))
    facts = [log_flow(load), np.log(hops.clip(1, 30)), missed]

    # How much busier than their kind the links of this area are.
    weights = links.along + reverse + 0.1 * links.around
    excess = known * (log_flow(seen) - log_flow(typical)).clip(-1.5, 1.5)
    for grip in (1, 0.1):
        smoother = factorize(diags_array(weights.sum(1) + grip * known + 1e-3) - weights)
        candidates.append(typical * np.exp(smoother.solve(grip * excess)))

    values = np.column_stack([seen, log_flow(seen), typical])
    for weights in (links.around, links.along + reverse):
        mean, log_mean, mean_typical = Harmonic(weights, known)(values).T
        scaled = typical * mean / mean_typical
        candidates += [mean, np.exp(log_mean), scaled]

    priors = np.column_stack([seen, np.where(known, seen, scaled)])
    size = links.ends @ (priors[:, 1] + SMALL) / 2
    free = np.where(links.free_nodes(), np.inf, 0)
    for variance, leak in ((1.0, 0.01), ((scaled + SMALL) ** 2, 0.03 * size**2)):
        solved = Conservation(links.gradient, variance * ~known, leak + free).complete(priors)
        candidates += list(solved.T)
    for flow in (priors[:, 1], solved[:, 1]):  # what would balance each end alone
        outflow = links.gradient.T @ flow
        candidates += [flow - outflow[links.source], flow + outflow[links.target]]

    counted = known[:, None] * np.column_stack([np.ones(links.count), seen, typical])
    for turns in links.turns:
        found = counted
        for _ in ("the first counter along the road", "the second"):
            start, found = found, np.zeros_like(found)
            for _ in range(WALK_HOPS):
                found = turns @ np.where(known[:, None], start, WALK_DECAY * found)
            weight, total, expected = found.T
            candidates.append((total + 1e-3 * typical) / (weight + 1e-3))
            facts += [2 * weight, log_flow(total) - log_flow(expected)]

    for name, neighbours in links.neighbours.items():
        number, total, expected = (neighbours @ counted).T
        facts += [np.log1p(number), np.log1p(neighbours.sum(1) - number)]
        facts += [log_flow(total) * (number > 0), log_flow(total) - log_flow(expected)]
        if name == "reverse":
            candidates.append(np.where(number > 0, total / number.clip(1), scaled))
    return Evidence(
        np.stack(candidates, 1, dtype=np.float32).clip(0), np.stack(facts, 1, dtype=np.float32)
    )


def _typical_flow(links: Links, known: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """What links of this kind carry: a ridge regression on their features and their neighbours'."""
    own = links.features
    nearby = [row_shares(matrix) @ own for matrix in list(links.neighbours.values())[:4]]
    design = np.column_stack([np.ones(links.count), own, *nearby])
    ridge = np.repeat([1e-3, 3, 30], [1, own.shape[1], 4 * own.shape[1]])
    rows, logs = design[known], log_flow(seen[known])
    weights = np.linalg.solve(rows.T @ rows + np.diag(ridge), rows.T @ logs)
    typical = np.exp((design @ weights).clip(np.log(SMALL), logs.max()))
    return typical * max(seen.sum() / typical[known].sum(), 1e-6)
