"""Each link's mean flow: routes and simple estimates, mixed by a learned prior, then balanced."""

import numpy as np
from tqdm import tqdm

from .balance import balance
from .candidates import gather_evidence
from .links import Links
from .prior import learn_prior
from .routes import route_flows
from .trials import Trials
from .trips import draw_trips

STAGES = 5


def estimate_sizes(
    links: Links, trials: Trials, rng: np.random.Generator, progress: tqdm
) -> tuple[np.ndarray, np.ndarray]:
    """The mean flows and their expected errors in each trial, ``[E, R]``."""
    trips = draw_trips(links, rng)
    progress.update()
    routed = route_flows(links, trips, trials.counts)
    progress.update()
    evidence = [
        gather_evidence(links, *pair) for pair in zip(trials.counts.T, routed.T, strict=True)
    ]
    progress.update()
    prior, error = learn_prior(links, trials, evidence, rng)
    progress.update()
    size = np.where(np.isnan(trials.counts), balance(links, trials, prior, error), trials.counts)
    progress.update()
    return size, error
