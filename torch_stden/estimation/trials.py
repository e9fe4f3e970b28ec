"""The rehearsals from which the estimator learns: counters hidden a few at a time."""

from dataclasses import dataclass

import numpy as np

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
    ) -> "Trials":
        """Hides the counters of ``truth`` (``[E]``); those of one ``group`` go together."""
        known, groups = ~np.isnan(truth), group.max() + 1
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
