"""Each link's mean flow: routes and simple estimates, mixed by a learned prior, then balanced."""

import numpy as np
from tqdm import tqdm

from .balance import balance
from .candidates import gather_evidence
from .links import Links
from .prior import learn_prior
from .routes import BELIEFS, route_flows
from .trials import Trials
from .trips import draw_trips, likeliest_time

STAGES = len(BELIEFS) + 3


def estimate_sizes(
    links: Links, trials: Trials, rng: np.random.Generator, progress: tqdm
) -> tuple[np.ndarray, np.ndarray]:
    """The mean flows and their expected errors in each trial, ``[E, R]``."""
    time, routed = likeliest_time(links, trials.truth, rng), []
    for belief in BELIEFS:
        trips = draw_trips(links, time, rng)
        routed.append(route_flows(links, trips, time, trials.counts, belief))
        progress.update()
    load = trips.paths.sum(0) / max(trips.paths.nnz / links.count, 1)
    evidence = [
        gather_evidence(links, *trial, load)
        for trial in zip(
            trials.counts.T, trials.hops.T, np.stack(routed).transpose(2, 0, 1), strict=True
        )
    ]
    progress.update()
    prior, error = learn_prior(links, trials, evidence, rng)
    progress.update()
    size = np.where(np.isnan(trials.counts), balance(links, trials, prior, error), trials.counts)
    progress.update()
    return size, error
