from typing import Any, NamedTuple

import numpy as np
import torch
from tqdm import tqdm

from ..data import FlowDataset, Network
from ..errors import InputError
from ..io.messages import listing, notice
from .channel import ChannelModel
from .gaps import Filled, fill_gaps, nearby_counters
from .learning import learn_channel
from .links import Links
from .readings import sound_readings, twin_groups, wild_counters
from .sizes import STAGES
from .trials import Trials

FEWEST_COUNTERS = 10
LEVEL = 0.9
VALUES_AT_ONCE = 2**20


class Estimates(NamedTuple):
    """``flow`` and its 90% interval, ``[steps, E, channels]``; ``counted``, ``[E, channels]``."""

    flow: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    counted: np.ndarray


class FlowEstimator:
    """Estimates the flows of links without a counter, in the data's own units.

    Make one with :meth:`fit`. It can then be applied to other steps from the same counters.

    Attributes:
        links: The network, as sparse matrices.
        models: By target channel; ``None`` where there are too few counters.
        scores: By channel that has a model: the number of ``counters``, and the ``wape``,
            ``harmonic_wape`` and ``least_divergence_wape`` on counters hidden in turn.
    """

    def __init__(
        self,
        links: Links,
        models: dict[str, ChannelModel | None],
        scores: dict[str, dict[str, float]],
    ) -> None:
        self.links, self.models, self.scores = links, models, scores

    @classmethod
    def fit(cls, dataset: FlowDataset, steps: int | None = None, seed: int = 0) -> FlowEstimator:
        """Learns from the first ``steps`` steps, or from all, by hiding counters in turn."""
        if steps is not None and steps < 1:
            raise InputError(f"'steps' must be at least 1 (got {steps}).")
        estimator, total = cls(Links(dataset.network), {}, {}), (STAGES + 1) * len(dataset.targets)
        bar = tqdm(total=total, desc="Learning from hidden counters", leave=False, disable=None)
        sound = sound_readings(dataset, steps)
        with bar, torch.inference_mode(False), torch.enable_grad():
            for name in dataset.targets:
                rng = np.random.default_rng(seed % 2**64)
                estimator.models[name] = estimator._learn(dataset, name, sound, rng, bar)
        return estimator

    def estimate(self, dataset: FlowDataset) -> Estimates:
        """Every link at every step. Readings are kept; what cannot be estimated is NaN."""
        self._check(dataset)
        shape = len(dataset.flow), self.links.count, len(self.models)
        out, counted = np.full((3, *shape), np.nan, np.float32), np.zeros(shape[1:], bool)
        sound = sound_readings(dataset)
        for channel, (name, model) in enumerate(self.models.items()):
            tables, edges = out[..., channel], dataset.observed.numpy()
            usable, _, filled = self._series(dataset, name, sound)
            if model is not None:
                self._spread(model, usable, filled.flow, tables)
            tables[:, :, usable] = filled
            if not _is_signed(dataset, name):
                tables.clip(0, out=tables)
            readings = dataset.flow[..., dataset.channels.index(name)]
            step, column = np.nonzero(np.isfinite(readings))
            tables[:, step, edges[column]] = readings[step, column]
            counted[edges[column], channel] = True
        return Estimates(out[0], out[1], out[2], counted)

    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain values, without the network."""
        models = {name: model and model.state_dict() for name, model in self.models.items()}
        return {"models": models, "scores": self.scores}

    @classmethod
    def from_state_dict(cls, state: dict[str, Any], network: Network) -> FlowEstimator:
        links = Links(network)
        models = {
            name: model and ChannelModel.from_state_dict(links, model)
            for name, model in state["models"].items()
        }
        return cls(links, models, state["scores"])

    def _series(
        self, dataset: FlowDataset, name: str, sound: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Filled]:
        """The links that have sound readings, ``[E]``, and those readings with gaps and without."""
        flow = sound[..., dataset.channels.index(name)].astype(float)
        number = (~np.isnan(flow)).sum(0)
        kept = (number > 0) & ~wild_counters(np.nansum(abs(flow), 0) / number.clip(1))
        usable, flow = np.zeros(self.links.count, bool), flow[:, kept]
        usable[dataset.observed.numpy()[kept]] = True
        return usable, flow, fill_gaps(flow, nearby_counters(self.links, usable), dataset.calendar)

    def _learn(
        self,
        dataset: FlowDataset,
        name: str,
        sound: np.ndarray,
        rng: np.random.Generator,
        bar: tqdm,
    ) -> ChannelModel | None:
        links, signed = self.links, _is_signed(dataset, name)
        known, flow, filled = self._series(dataset, name, sound)
        truth, group = np.full(links.count, np.nan), np.zeros(links.count, int)
        truth[known] = abs(filled.flow).mean(0)
        group[known] = twin_groups(flow, links.around[known][:, known])
        wanted = ~known & is_real(dataset.network)
        unit = float(np.nansum(truth) / max(known.sum(), 1))
        trials = Trials.draw(links, truth / unit, group, rng) if unit > 0 else None
        if trials is None or not _enough(trials, group):
            if wanted.any():
                notice(
                    f"Too few counters of {name!r} to estimate the {wanted.sum():,} other links, "
                    f"which are left empty. It takes {FEWEST_COUNTERS} with different readings, "
                    "each connected to another by the graph."
                )
            return None
        cut_off = np.flatnonzero(wanted & np.isinf(trials.hops[:, -1]))
        if len(cut_off):
            ids = listing(dataset.network.edge_id[edge] for edge in cut_off)
            notice(f"No counter of {name!r} is connected to {ids}, so they have no estimate.")
        model, scores = learn_channel(links, trials, (flow, filled.flow), unit, signed, rng, bar)
        if wanted.any() and scores["wape"] >= 1:
            notice(
                f"The counters of {name!r} say little about one another: the error on hidden "
                "ones is as large as their flow. Trust the intervals, not the estimates."
            )
        self.scores[name] = {"counters": int(known.sum()), **scores}
        return model

    def _spread(
        self, model: ChannelModel, usable: np.ndarray, flow: np.ndarray, tables: np.ndarray
    ) -> None:
        blocks = step_blocks(self.links, len(flow))
        for steps in tqdm(blocks, desc="Estimating", leave=False, disable=None, delay=1):
            given = np.full((self.links.count, len(flow[steps])), np.nan)
            given[usable] = flow[steps].T
            given = model.complete(given)
            estimate = model.estimate(given)
            below, above = model.margins(given, estimate, LEVEL)
            tables[:, steps] = estimate.T, (estimate - below).T, (estimate + above).T

    def _check(self, dataset: FlowDataset) -> None:
        same = torch.equal(dataset.network.edge_index, self.links.network.edge_index)
        if not same or not set(self.models) <= set(dataset.channels):
            raise InputError(
                f"The estimator needs the graph it was fitted on, and its {list(self.models)}."
            )


def step_blocks(links: Links, count: int) -> list[slice]:
    """Slices of ``count`` steps, each small enough to solve for at once."""
    size = max(VALUES_AT_ONCE // links.count, 1)
    return [slice(start, start + size) for start in range(0, count, size)]


def is_real(network: Network) -> np.ndarray:
    """Marks all edges but those that only join sensors, which carry no flow of their own."""
    return np.arange(network.num_edges) < (network.num_nodes // 2 if network.sensors else np.inf)


def _enough(trials: Trials, group: np.ndarray) -> bool:
    scored = trials.scored.any(1)
    return len(set(group[scored])) >= FEWEST_COUNTERS and len(set(trials.team[scored])) > 1


def _is_signed(dataset: FlowDataset, name: str) -> bool:
    return bool(dataset.guard.signed[dataset.channels.index(name)])
