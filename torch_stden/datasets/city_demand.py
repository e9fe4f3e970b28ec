"""How many trips the simulated city makes, by time of day and from day to day."""

import numpy as np
from scipy.signal import lfilter

from .city_routes import LONGEST_TRIP, STEP_MINUTES

STEPS_PER_HOUR = 60 // STEP_MINUTES
STEPS_PER_DAY = 24 * STEPS_PER_HOUR


def trip_demand(leaving: np.ndarray, days: int, rng: np.random.Generator) -> np.ndarray:
    """The demand of each stream of trips, from a Monday at midnight.

    Returns:
        ``[steps + 2 * LONGEST_TRIP, streams]``; the margins hold trips under way at either end.
    """
    steps = np.arange(-LONGEST_TRIP, days * STEPS_PER_DAY + LONGEST_TRIP)
    day, slot = np.divmod(steps, STEPS_PER_DAY)
    workday = (day % 7 < 5)[:, None]
    hour = slot / STEPS_PER_HOUR + rng.normal(0, 0.15, days + 2)[day]  # early and late days

    def peak(at: float, width: float) -> np.ndarray:
        return np.exp(-0.5 * (((hour - at + 12) % 24 - 12) / width) ** 2)

    # Columns: trips that arrive at a centre, trips that leave it.
    commuting = 2.6 * np.stack([peak(8.2, 0.9), 0.8 * peak(17.1, 1.2)], axis=1)
    errands = np.stack([peak(12.5, 3.4) + 0.4 * peak(19, 1.5), peak(15.5, 3.8)], axis=1)
    work = np.where(workday, commuting, 0) + 0.55 * errands + 0.05
    leisure = np.where(workday, 1.0, 1.4) * errands + 0.05
    weather = np.exp(_drift(len(steps), 1, hours=18, rng=rng) * 0.12)
    events = np.exp(_drift(len(steps), len(leaving), hours=5, rng=rng) * 0.25)
    offices, column = rng.uniform(0.2, 1, len(leaving)), leaving.astype(int)
    usual = work[:, column] * offices + leisure[:, column] * (1 - offices)
    return (usual * weather * events).astype(np.float32)


def _drift(steps: int, series: int, hours: float, rng: np.random.Generator) -> np.ndarray:
    """Random walks of variance 1 that forget their past in about ``hours``."""
    keep = np.exp(-1 / (hours * STEPS_PER_HOUR))
    shocks = rng.standard_normal((steps, series))
    shocks[1:] *= np.sqrt(1 - keep**2)
    return lfilter([1], [1, -keep], shocks, axis=0)
