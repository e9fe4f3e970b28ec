"""Link flows from trips whose sizes are fitted to the counts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import block_array, block_diag, csr_array, diags_array, eye_array, hstack
from torch import Tensor

from .links import Links, row_shares
from .trips import Trips

RATE = 0.15
LINK, KIND = 0.25, 0.3  # prior standard deviations, as in Belief


class Belief(NamedTuple):
    """How closely trips follow the counts. Deviations are those of the factors' logarithms.

    Args:
        noise: The error of a count of average size, relative to it.
        place: The deviation of a node's factor.
        district: The deviation of a factor shared by nearby nodes.
        one_way: The deviation of a direction's own factor, over that of both directions'.
        iterations: Of the fit.
    """

    noise: float
    place: float
    district: float
    one_way: float
    iterations: int


# Noisy counts of traffic that comes back, as over a day; exact counts of a rush hour.
BELIEFS = Belief(0.18, 0.5, 0.5, 0.2, 50), Belief(0.08, 0.7, 0.3, 0.65, 90)


def route_flows(
    links: Links, trips: Trips, time: np.ndarray, counts: np.ndarray, belief: Belief
) -> np.ndarray:
    """Fits the trips to each column of ``counts`` (``[E, R]``, NaN if unknown), and adds them up.

    A trip's size is a product of log-normal factors: for its origin, its destination, its length
    and each of its links.
    """
    if not len(trips.origin):
        return np.zeros(counts.shape)
    design, basis = _design(links, trips, time), _basis(links, belief)
    to_trips, to_effects, to_links = map(_product, (design, basis, trips.paths.T))
    from_trips, from_effects, from_links = map(_product, (design.T, basis.T, trips.paths))
    count = torch.tensor(counts, dtype=torch.float32)
    known, root = ~count.isnan(), (count.nan_to_num() + 0.02).sqrt()
    load = torch.from_numpy(trips.paths.sum(0)).unsqueeze(1)
    base = count.nansum(0) / (load * known).sum(0).clamp(min=1)
    factors = torch.zeros(basis.shape[1], count.size(1))

    def sizes() -> Tensor:
        return to_trips(to_effects(factors)).clamp_(-30, 12).exp_().mul_(base)

    # The large eps leaves a factor on which the counts say little near its prior.
    optimizer = torch.optim.Adam([factors], RATE, betas=(0.8, 0.9), eps=3.0)
    for iteration in range(belief.iterations):
        optimizer.param_groups[0]["lr"] = RATE * min(1, 2 * (1 - iteration / belief.iterations))
        size = sizes()
        fitted = (to_links(size) + 0.02).sqrt()
        error = 2 * (fitted - root) / belief.noise
        # The gradient of a pseudo-Huber loss, by hand: it needs only the same sparse products.
        slope = known * error / (1 + error**2 / 4).sqrt() / (fitted * belief.noise)
        factors.grad = from_effects(from_trips(from_links(slope).mul_(size))) + factors
        optimizer.step()
    return to_links(sizes()).double().numpy()


def _design(links: Links, trips: Trips, time: np.ndarray) -> csr_array:
    """``[trips, E + 2 N + 3]``: the effects that add up to the logarithm of a trip's size."""
    places = eye_array(links.network.num_nodes, format="csr", dtype=np.float32)
    length = np.log(trips.paths @ time)
    length = (length - length.mean()) / (length.std() + 1e-9)
    decay = np.column_stack([np.ones(len(length)), length, length**2 - 1]).astype(np.float32)
    parts = [trips.paths, places[trips.origin], places[trips.destination], csr_array(decay)]
    return hstack(parts, format="csr")


def _basis(links: Links, belief: Belief) -> csr_array:
    """Builds the effects from unit normal factors."""
    link, place = LINK * eye_array(links.count), belief.place * eye_array(links.network.num_nodes)
    road = 0.7 * (link + LINK * links.neighbours["reverse"])
    on_links = hstack([1.2 * belief.one_way * link, road, csr_array(0.1 * KIND * links.features)])
    near = row_shares(links.ends @ links.ends.T)
    if near.nnz < 10 * len(near.indptr):  # two hops, unless the graph is dense
        near = near @ near
    district = diags_array(belief.district / np.sqrt(near.power(2).sum(1).clip(1e-9))) @ near
    shared = [place, district, csr_array(KIND * (row_shares(links.ends) @ links.features))]
    own = 0.8 * belief.one_way * place
    on_places = block_array([[own, None, *shared], [None, own, *shared]])
    return block_diag([on_links, on_places, 0.5 * eye_array(3)], format="csr")


def _product(matrix: csr_array) -> Callable[[Tensor], Tensor]:
    """Multiplies by ``matrix``, two to three times as fast as torch's sparse tensors do."""
    matrix = csr_array(matrix, dtype=np.float32)
    columns, rows = (torch.from_numpy(p.astype(np.int32)) for p in (matrix.indices, matrix.indptr))
    values = torch.from_numpy(matrix.data)
    return lambda x: F.embedding_bag(columns, x, rows[:-1], mode="sum", per_sample_weights=values)
