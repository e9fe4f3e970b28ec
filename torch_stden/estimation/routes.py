"""Link flows from trips whose sizes are fitted to the counts."""

import warnings

import numpy as np
import torch
from scipy.sparse import block_array, block_diag, csr_array, eye_array, hstack
from torch import Tensor

from .links import Links, row_shares
from .trips import Trips

ITERATIONS, RATE = 60, 0.15
NOISE = 0.18  # of a count, in units of the mean count, at the mean count
# Prior standard deviations of the logarithms of the factors.
PLACE, LINK, KIND = 0.5, 0.25, 0.3


def route_flows(links: Links, trips: Trips, counts: np.ndarray) -> np.ndarray:
    """Fits the trips to each column of ``counts`` (``[E, R]``, NaN if unknown), and adds them up.

    A trip's size is a product of log-normal factors: for its origin, its destination, its length
    and each of its links.
    """
    if not len(trips.origin):
        return np.zeros(counts.shape)
    design, basis = _design(links, trips), _basis(links)
    to_trips, to_effects, to_links = map(_tensor, (design, basis, trips.paths.T))
    from_trips, from_effects, from_links = map(_tensor, (design.T, basis.T, trips.paths))
    count = torch.tensor(counts, dtype=torch.float32)
    known, root = ~count.isnan(), (count.nan_to_num() + 0.02).sqrt()
    load = torch.from_numpy(trips.paths.sum(0)).unsqueeze(1)
    base = count.nansum(0) / (load * known).sum(0).clamp(min=1)
    factors = torch.zeros(basis.shape[1], count.size(1))

    def sizes() -> Tensor:
        return (to_trips @ (to_effects @ factors)).clamp_(-30, 12).exp_().mul_(base)

    # The large eps leaves a factor on which the counts say little near its prior.
    optimizer = torch.optim.Adam([factors], RATE, betas=(0.8, 0.9), eps=3.0)
    for iteration in range(ITERATIONS):
        optimizer.param_groups[0]["lr"] = RATE * min(1, 2 * (1 - iteration / ITERATIONS))
        size = sizes()
        fitted = (to_links @ size + 0.02).sqrt()
        error = 2 * (fitted - root) / NOISE
        # The gradient of a pseudo-Huber loss, by hand: autograd would transpose at each step.
        slope = known * error / (1 + error**2 / 4).sqrt() / (fitted * NOISE)
        factors.grad = from_effects @ (from_trips @ (from_links @ slope).mul_(size)) + factors
        optimizer.step()
    return (to_links @ sizes()).double().numpy()


def _design(links: Links, trips: Trips) -> csr_array:
    """``[trips, E + 2 N + 3]``: the effects that add up to the logarithm of a trip's size."""
    places = eye_array(links.network.num_nodes, format="csr", dtype=np.float32)
    length = np.log(trips.paths @ links.travel_time)
    length = (length - length.mean()) / (length.std() + 1e-9)
    decay = np.column_stack([np.ones(len(length)), length, length**2 - 1]).astype(np.float32)
    parts = [trips.paths, places[trips.origin], places[trips.destination], csr_array(decay)]
    return hstack(parts, format="csr")


def _basis(links: Links) -> csr_array:
    """Builds the effects from unit normal factors, most of them shared by both directions."""
    link, place = eye_array(links.count), eye_array(links.network.num_nodes)
    road = link + links.neighbours["reverse"]
    kind = csr_array(KIND * (row_shares(links.ends) @ links.features))
    on_links = hstack(
        [0.6 * LINK * link, 0.7 * LINK * road, csr_array(0.1 * KIND * links.features)]
    )
    on_places = block_array(
        [
            [0.4 * PLACE * place, None, PLACE * place, kind],
            [None, 0.4 * PLACE * place, PLACE * place, kind],
        ]
    )
    return block_diag([on_links, on_places, 0.5 * eye_array(3)], format="csr")


def _tensor(matrix: csr_array) -> Tensor:
    matrix = csr_array(matrix, dtype=np.float32)
    matrix.sum_duplicates()
    index = (torch.from_numpy(part.astype(np.int32)) for part in (matrix.indptr, matrix.indices))
    with warnings.catch_warnings(action="ignore"):  # torch calls its CSR tensors beta
        return torch.sparse_csr_tensor(*index, torch.from_numpy(matrix.data), matrix.shape)
