"""The rehearsals from which the estimator learns: counters hidden a few at a time."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from .links import Links

FOLDS = 8
TEAMS = 6  # even, so that the teams fall into two halves
EXAMPLES, MOST_ROUNDS = 5_000, 3


@dataclass(frozen=True)
class Trials:
    """A column per trial. The first ``FOLDS`` hide each counter once; the last hides none.

    Args:
        counts: What a trial may see, ``[E, R]``; NaN elsewhere.
        hops: The distance from each link to a counter that the trial sees, ``[E, R]``.
        scored: The hidden counters that are connected to one that is seen, ``[E, R]``.
        team: For each counter, a number below ``TEAMS``; -1 for other links. Whatever estimates a
            hidden counter has not been fitted to its team.
    """

    counts: np.ndarray
    hops: np.ndarray
    scored: np.ndarray
    team: np.ndarray

    @classmethod
    def draw(
        cls, links: Links, truth: np.ndarray, group: np.ndarray, rng: np.random.Generator
    ) -> Trials:
        """Hides the counters of ``truth`` (``[E]``); those of one ``group`` go together."""
        known = ~np.isnan(truth)
        group = _with_reverses(links, known, group, rng)
        groups = group.max() + 1
        rounds = int(np.clip(round(EXAMPLES / groups), 1, MOST_ROUNDS))
        folds = [rng.permutation(groups)[group] % FOLDS for _ in range(rounds)]
        hidden = [known & (fold == number) for fold in folds for number in range(FOLDS)]
        seen = known[:, None] & ~np.column_stack([*hidden, np.zeros_like(known)])
        hops = np.column_stack([links.nearest(column)[0] for column in seen.T])
        scored = known[:, None] & ~seen & np.isfinite(hops)
        team = np.where(known, rng.permutation(groups)[group] % TEAMS, -1)
        return cls(np.where(seen, truth[:, None], np.nan), hops, scored, team)

    @property
    def truth(self) -> np.ndarray:
        return self.counts[:, -1]


def _with_reverses(
    links: Links, known: np.ndarray, group: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Joins some groups to their opposite direction, so that trials are as hard as the task.

    Most counters count both ways. A hidden one would then have its reverse to go by, and an
    uncounted street has not.
    """
    link, reverse = links.neighbours["reverse"].nonzero()
    counted, helped = known[link], known[reverse]
    if counted.all() or not (counted & helped).any():
        return group
    keep = helped[~counted].mean() / (helped[counted].mean() * (1 - 1 / FOLDS))
    joined = counted & helped & (link < reverse) & (rng.random(len(link)) > keep)
    pairs = np.ones(joined.sum()), (group[link[joined]], group[reverse[joined]])
    return connected_components(csr_array(pairs, (group.max() + 1,) * 2), directed=False)[1][group]
