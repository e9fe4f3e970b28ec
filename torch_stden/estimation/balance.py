"""The conservation solve on the learned prior, with its variances learned through it."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..nn.conv.flow_completion import FlowCompletion
from .candidates import SMALL
from .links import Links, row_shares
from .trials import Trials

STEPS, RATE = 48, 0.2
SHRINKAGE = 0.02  # towards the starting values, shared out among the counters


class Balance(torch.nn.Module):
    """Log-linear models of a count's variance, a prior's, a node's leak, and trust in the result.

    At the start, counts err by 5% and junctions by 6%.
    """

    def __init__(self, links: Links) -> None:
        super().__init__()
        self.links, self.solve = links, FlowCompletion()
        self.link_kind = torch.from_numpy(0.3 * links.features)
        self.node_kind = torch.from_numpy(0.3 * (row_shares(links.ends) @ links.features))
        self.free = torch.from_numpy(np.where(links.free_nodes(), np.inf, 0))
        kinds = links.features.shape[1]
        self.count, self.prior, self.leak, self.trust = (
            torch.nn.Parameter(torch.zeros(size, dtype=torch.float64))
            for size in (2 + kinds, 2 + kinds, 3 + kinds, 4)
        )

    def forward(self, count: np.ndarray, prior: np.ndarray, error: np.ndarray) -> Tensor:
        unknown = np.isnan(count)
        start, ends = np.where(unknown, prior, count), self.links.ends
        flow, log_error = torch.from_numpy(start), torch.from_numpy(error).log()
        size = (flow + SMALL).log()
        doubt = log_error - size + 1.5
        node_size = torch.from_numpy(ends @ (start + SMALL) / 2).clamp(min=SMALL).log()
        open_ends = torch.from_numpy(np.log1p(ends @ unknown) - 0.7)

        of_count = 2 * size - 6 + _linear(self.count, 1, size, kind=self.link_kind)
        of_prior = 2 * log_error + _linear(self.prior, size, doubt, kind=self.link_kind)
        leak = _linear(self.leak, 1, node_size / 2, open_ends, kind=self.node_kind)
        variance = torch.where(torch.from_numpy(unknown), of_prior, of_count).exp()
        leak = (2 * node_size - 5.5 + leak).exp() + self.free
        change = self.solve(flow, self.links.network.edge_index, variance, leak) - flow
        # A change far beyond the expected error points to a wrong count or a missing link.
        shock = (change.abs() / log_error.exp() + 0.1).log()
        trust = torch.sigmoid(1 + _linear(self.trust, 1, shock, doubt, size))
        return (flow + trust * change).clamp(min=0)


def balance(links: Links, trials: Trials, prior: np.ndarray, error: np.ndarray) -> np.ndarray:
    """The balanced flows of each trial, ``[E, R]``.

    One model is fitted to each half of the counters, and answers for the other half.
    """
    results = []
    for half in (0, 1):
        scored = trials.scored & (trials.team % 2 == half)[:, None]
        model, usable = Balance(links), np.flatnonzero(scored.any(0))
        optimizer = torch.optim.Adam(model.parameters(), RATE, betas=(0.8, 0.99))
        for step, trial in enumerate(np.resize(usable, STEPS if len(usable) else 0)):
            optimizer.param_groups[0]["lr"] = RATE * (1 - step / STEPS)
            flow = model(trials.counts[:, trial], prior[:, trial], error[:, trial])
            hidden = np.flatnonzero(scored[:, trial])
            loss = F.smooth_l1_loss(flow[hidden], torch.from_numpy(trials.truth[hidden]), beta=0.02)
            drift = sum(weights.square().sum() for weights in model.parameters())
            optimizer.zero_grad()
            (loss + SHRINKAGE * drift / scored.any(1).sum()).backward()
            optimizer.step()
        with torch.no_grad():
            solved = map(model, trials.counts.T, prior.T, error.T, strict=True)
            results.append(torch.stack(list(solved), 1))
    first = np.where(trials.team < 0, 0.5, trials.team % 2)[:, None]
    return first * results[0].numpy() + (1 - first) * results[1].numpy()


def _linear(weights: Tensor, *terms: Tensor | int, kind: Tensor | None = None) -> Tensor:
    total = sum((w * term for w, term in zip(weights, terms, strict=False)), weights.new_zeros(()))
    return total if kind is None else total + kind @ weights[len(terms) :]
