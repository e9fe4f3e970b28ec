"""Small networks that learn from hidden counters how to mix the candidates."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .candidates import SMALL, Evidence
from .links import Links
from .trials import TEAMS, Trials

WIDTH, BATCH, RATE = 48, 128, 0.01
# Few counters are soon learned by heart, so they get fewer steps and noisier inputs.
STEPS, INPUT_NOISE, MANY_COUNTERS = (60, 250), (0.6, 3), 1000
AGREEMENT = 0.03  # between the square roots of two candidates
ROWS_AT_ONCE = 1024


class Mixers(torch.nn.Module):
    """One MLP per team, run side by side. Each gives a flow and its expected absolute error."""

    def __init__(self, inputs: int, candidates: int, generator: torch.Generator) -> None:
        super().__init__()
        sizes = list(pairwise([inputs, WIDTH, WIDTH, candidates + 3]))
        weights = [torch.randn(TEAMS, a, b, generator=generator) / a**0.5 for a, b in sizes]
        weights[-1] *= 0.1
        self.weights = torch.nn.ParameterList(weights)
        self.biases = torch.nn.ParameterList(torch.zeros(TEAMS, 1, b) for _, b in sizes)

    def forward(self, x: Tensor, candidates: Tensor) -> tuple[Tensor, Tensor]:
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = torch.baddbmm(bias, F.silu(x) if layer else x, weight)
        share, free = x[..., 2:].softmax(-1), x[..., 0].clamp(max=4).exp()
        flow = (share[..., 1:] * candidates).sum(-1) + share[..., 0] * free
        return flow, (x[..., 1].clamp(-5, 3) - 1).exp() * (flow.detach() + SMALL).sqrt()


def learn_prior(
    links: Links, trials: Trials, evidence: Sequence[Evidence], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each link's flow and expected error in each trial, ``[E, R]``.

    A counter gets those of the mixer that never learned from it, and other links the mean of all.
    """
    hidden = [np.flatnonzero(column) for column in trials.scored.T]
    examples = [_inputs(links, *pair) for pair in zip(evidence, hidden, strict=True)]
    x, candidates = map(torch.cat, zip(*examples, strict=True))
    centre, spread, edge = x.mean(0), x.std(0).clamp(min=0.3), np.concatenate(hidden)

    def standardised(x: Tensor) -> Tensor:
        return ((x - centre) / spread).clamp_(-5, 5)

    mixers = _train(standardised(x), candidates, trials, edge, rng)
    results = np.empty((2, *trials.counts.shape))
    with torch.no_grad():
        for start in range(0, links.count, ROWS_AT_ONCE):
            rows = np.arange(start, min(start + ROWS_AT_ONCE, links.count))
            team = trials.team[rows]
            vote = np.where(team < 0, 1 / TEAMS, team == np.arange(TEAMS)[:, None])
            for trial, found in enumerate(evidence):
                x, candidates = _inputs(links, found, rows)
                outputs = mixers(standardised(x).expand(TEAMS, -1, -1), candidates)
                results[:, rows, trial] = (torch.stack(outputs).numpy() * vote).sum(1)
    return results[0], results[1]


def _inputs(links: Links, evidence: Evidence, rows: np.ndarray) -> tuple[Tensor, Tensor]:
    candidates, facts = (torch.from_numpy(table[rows]) for table in evidence)
    logs, roots = (candidates + SMALL).log(), (candidates + 0.02).sqrt() / AGREEMENT
    middle = logs.mean(1, keepdim=True)
    support = (roots.unsqueeze(1) - roots.unsqueeze(2)).abs_().clamp_(max=20).neg_().exp_().sum(2)
    own = torch.from_numpy(links.features[rows]).float()
    return torch.cat([logs - middle, middle, support.log(), facts, own], 1), candidates


def _train(
    x: Tensor, candidates: Tensor, trials: Trials, edge: np.ndarray, rng: np.random.Generator
) -> Mixers:
    truth, team, counters = trials.truth[edge], trials.team[edge], len(np.unique(edge))
    steps = int(np.clip(counters, *STEPS))
    blur = np.clip(INPUT_NOISE[0] * (MANY_COUNTERS / counters) ** 0.5, *INPUT_NOISE)
    generator = torch.Generator().manual_seed(int(rng.integers(2**31)))
    mixers, target = Mixers(x.size(1), candidates.size(1), generator), torch.tensor(truth).float()
    optimizer = torch.optim.AdamW(mixers.parameters(), RATE, weight_decay=0.1, fused=True)
    others = [np.flatnonzero(team != number) for number in range(TEAMS)]
    batches = np.stack([rng.choice(rows, (steps, BATCH)) for rows in others], 1)
    for step, rows in enumerate(torch.from_numpy(batches)):
        optimizer.param_groups[0]["lr"] = RATE * min((step + 1) / 20, 1 - step / steps)
        inputs = x[rows]
        # Other examples are noise with the inputs' own correlations.
        noise = inputs.roll(1, 1) * torch.randn(TEAMS, BATCH, 1, generator=generator)
        flow, error = mixers(inputs + blur * noise, candidates[rows])
        surprise = (flow.detach() - target[rows]).abs() / error + error.log()
        loss = F.smooth_l1_loss(flow, target[rows], beta=0.02) + 0.1 * surprise.mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return mixers
