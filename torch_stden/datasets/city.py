"""Simulated traffic counts, for the demo, tests and scaling studies."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from ..data import FlowDataset, Network
from ..errors import InputError
from .city_demand import STEPS_PER_DAY, STEPS_PER_HOUR, trip_demand
from .city_incidents import Incidents
from .city_routes import LONGEST_TRIP, STEP_MINUTES, plan_routes

FIRST_MONDAY = "2024-04-01"
LOCAL_TRAFFIC = 3  # vehicles a step that belong to no routed trip, at a demand of 1
CHUNK_VALUES = 2**22


def simulate_city(size: int = 6, days: int = 21, seed: int = 0) -> FlowDataset:
    """Simulate a city of two-way streets, and its traffic as in :func:`simulate_flows`.

    Args:
        size: Junctions along each side. The city has about ``4 * size * (size - 1)`` edges.
        days: Days of 5-minute counts.
        seed: The same seed gives the same streets and the same counts.
    """
    if size < 2:
        raise InputError(f"A city needs a 'size' of at least 2 junctions a side, got {size}.")
    return simulate_flows(_streets(size, np.random.default_rng(seed)), days, seed)


def simulate_flows(
    network: Network, days: int = 7, seed: int = 0, out: str | os.PathLike[str] | None = None
) -> FlowDataset:
    """Simulate 5-minute vehicle counts on every edge of a road network.

    Trips run between homes and activity centres along quickest paths, and take time to do so.
    Demand has rush hours and weekends, and drifts from hour to hour and day to day. An incident
    builds a queue, which holds up the links behind it and starves those ahead, then drains.
    Counts have Poisson noise, and counters fail now and then (NaN). No part of this is a
    potential field, so the data does not favour STDEN.

    Args:
        network: The roads. Its coordinates, if any, set the travel times.
        days: Days to simulate, from a Monday at midnight.
        seed: The same seed gives the same counts.
        out: A new ``.npy`` file to hold the counts, memory-mapped, in place of RAM.

    Returns:
        A data set with ``flow`` of shape ``[288 * days, E, 1]`` and ``options["simulated"]``.
    """
    if days < 1 or network.num_edges < 1:
        raise InputError(
            f"A simulation needs at least one day and one edge, got {days} days and "
            f"{network.num_edges} edges."
        )
    if out is not None and Path(out).exists():
        raise InputError(f"{out} already exists. Remove it, or name a new file in 'out'.")
    shape = (days * STEPS_PER_DAY, network.num_edges)
    flow = (
        np.empty(shape, np.float32)
        if out is None
        else np.lib.format.open_memmap(out, "w+", np.float32, shape)
    )
    rng = np.random.default_rng(seed)
    routes = plan_routes(network, rng)
    demand = trip_demand(routes.leaving, days, rng)
    local = LOCAL_TRAFFIC * demand[LONGEST_TRIP:-LONGEST_TRIP].mean(axis=1, keepdims=True)

    chunk = max(1, CHUNK_VALUES // network.num_edges)
    for start in range(0, len(flow), chunk):
        trips = routes.flows(demand[start : start + chunk + 2 * LONGEST_TRIP])
        flow[start : start + chunk] = trips + local[start : start + chunk]
    load = routes.usage.sum(axis=1) + LOCAL_TRAFFIC
    Incidents(network.edge_index.numpy(), load).strike_at_random(np.asarray(flow), rng)
    for start in range(0, len(flow), chunk):
        flow[start : start + chunk] = rng.poisson(flow[start : start + chunk])
    _fail_counters(np.asarray(flow), rng)

    time = pd.date_range(FIRST_MONDAY, periods=len(flow), freq=f"{STEP_MINUTES}min")
    return FlowDataset(flow, network, time=time, options={"simulated": True})


def _streets(size: int, rng: np.random.Generator) -> Network:
    """A bent grid with one diagonal avenue and a few missing streets; coordinates in km."""
    node = np.arange(size**2).reshape(size, size)
    across = np.stack([node[:, :-1].ravel(), node[:, 1:].ravel()])
    along = np.stack([node[:-1].ravel(), node[1:].ravel()])
    avenue = np.stack([node.diagonal()[:-1], node.diagonal()[1:]])
    # The first row and all columns stay whole, so every junction can be reached.
    built = (across[0] < size) | (rng.random(across.shape[1]) > 0.12)
    streets = np.concatenate([across[:, built], along, avenue], axis=1)

    row, column = np.divmod(node.ravel(), size)
    pos = np.stack([column + 0.3 * np.sin(0.9 * row), row + 0.25 * np.sin(0.8 * column)], axis=1)
    return Network(
        np.concatenate([streets, streets[::-1]], axis=1),
        node_id=[f"r{r}c{c}" for r, c in zip(row, column, strict=True)],
        pos=pos + rng.normal(0, 0.07, pos.shape),
    )


def _fail_counters(flow: np.ndarray, rng: np.random.Generator) -> None:
    """Each day, lose single readings, and hours of readings from a few counters."""
    num_edges = flow.shape[1]
    for midnight in range(0, len(flow), STEPS_PER_DAY):
        day = flow[midnight : midnight + STEPS_PER_DAY]
        day.flat[rng.integers(day.size, size=day.size // 200)] = np.nan
        for edge in np.flatnonzero(rng.random(num_edges) < 0.05):
            start = midnight + rng.integers(STEPS_PER_DAY)
            flow[start : start + rng.integers(1, 8 * STEPS_PER_HOUR), edge] = np.nan
