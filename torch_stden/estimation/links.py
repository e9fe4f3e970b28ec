"""What the network alone says about each link: its neighbours, its kind and its travel time."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.csgraph import dijkstra

from ..data import Network
from ..ops.conservation import gradient_matrix

SHORTEST = 0.05  # of the median travel time


class Links:
    """A network as sparse matrices over its edges.

    Attributes:
        gradient: ``[E, N]``, 1 at each link's source and -1 at its target.
        ends: ``[N, E]``, 1 where a link starts or ends.
        neighbours: ``[E, E]`` for each relation; a U-turn is ``reverse``, not ``next``.
    """

    def __init__(self, network: Network) -> None:
        self.network, self.count = network, network.num_edges
        self.source, self.target = index = network.edge_index.numpy()
        self.gradient = gradient_matrix(index, network.num_nodes)
        starts, stops = self.gradient.maximum(0), (-self.gradient).maximum(0)
        self.ends = csr_array((starts + stops).T)
        self._one_way = (starts.sum(0) == 0) | (stops.sum(0) == 0)
        onward = stops @ starts.T
        reverse = onward.multiply(onward.T)
        relations = {
            "next": onward - reverse,
            "previous": (onward - reverse).T,
            "same_source": starts @ starts.T - diags_array(starts.sum(1)),
            "same_target": stops @ stops.T - diags_array(stops.sum(1)),
            "reverse": reverse,
        }
        self.neighbours = {name: csr_array(matrix) for name, matrix in relations.items()}

    def free_nodes(self, signed: bool = False) -> np.ndarray:
        """Where flow begins or ends. A signed flow can do so only at a dead end."""
        return self.ends.sum(1) <= 1 if signed else self._one_way

    @cached_property
    def around(self) -> csr_array:
        """Joins the links that share a node."""
        return csr_array(sum(self.neighbours.values()))

    @cached_property
    def turns(self) -> tuple[csr_array, csr_array]:
        """Guessed shares of the next and previous links: traffic goes straight, like to like."""
        onward, attributes = self.neighbours["next"].tocoo(), self._attributes
        unlike = abs(attributes[onward.row] - attributes[onward.col]).sum(1)
        score = -2 * unlike / max(attributes.shape[1], 1) ** 0.5
        if self._span is not None:
            heading = self._span / (np.linalg.norm(self._span, axis=1, keepdims=True) + 1e-30)
            score += 2 * np.nan_to_num((heading[onward.row] * heading[onward.col]).sum(1))
        weights = csr_array((np.exp(score.clip(-12)), onward.coords), onward.shape)
        return row_shares(weights), row_shares(weights.T)

    @cached_property
    def along(self) -> csr_array:
        """:attr:`turns` as symmetric weights."""
        both = self.turns[0] + self.turns[1]
        return csr_array(both + both.T)

    @cached_property
    def features(self) -> np.ndarray:
        """``[E, D]`` of about unit size: the attributes, and how many neighbours a link has."""
        counts = np.stack([matrix.sum(1) for matrix in self.neighbours.values()], 1)
        shape = np.column_stack([np.log1p(counts), counts[:, :2] == 0])
        return np.column_stack([self._attributes, 2 * (shape - shape.mean(0))])

    @cached_property
    def travel_times(self) -> list[np.ndarray]:
        """Relative to the median: the free-flow time, or else what may stand in for it."""
        time, length, speed = map(self._named, ("free_flow_time", "length", "speed"))
        if time is not None:
            return [time.clip(SHORTEST)]
        guesses = [length]
        if length is None:  # an attribute with another name, or none, may be a length or a time
            span = None if self._span is None else _relative(np.linalg.norm(self._span, axis=1))
            varied = [c for c in self._columns if len(np.unique(c)) > 20 and not (c < 0).any()]
            guesses = [np.ones(self.count) if span is None else span, *map(_relative, varied[:4])]
        pace = 1 if speed is None else 1 / np.where(speed > 0, speed, 1)
        return [(guess * pace).clip(SHORTEST) for guess in guesses if guess is not None]

    def nearest(self, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The hops from each link to the nearest ``known`` one (inf if none), and which it is."""
        hops, _, link = dijkstra(
            self.around,
            indices=np.flatnonzero(known),
            unweighted=True,
            min_only=True,
            return_predecessors=True,
        )
        return hops, link

    @cached_property
    def _span(self) -> np.ndarray | None:
        pos = self.network.pos
        return None if pos is None else pos.numpy()[self.target] - pos.numpy()[self.source]

    @cached_property
    def _columns(self) -> np.ndarray:
        given = (self.network.edge_attr, self.network.edge_weight)
        table = [values.double().numpy() for values in given if values is not None]
        return np.column_stack([np.empty((self.count, 0)), *table]).T

    @cached_property
    def _attributes(self) -> np.ndarray:
        scaled = [_standardised(values) for values in (*self._columns, *np.isnan(self._columns))]
        return np.column_stack([np.empty((self.count, 0)), *(c for c in scaled if c.any())])

    def _named(self, name: str) -> np.ndarray | None:
        names, table = self.network.edge_attr_names or [], self.network.edge_attr
        if table is None or name not in names:
            return None
        return _relative(table[:, names.index(name)].double().numpy())


def row_shares(matrix: csr_array) -> csr_array:
    """Scales each row that has entries to the sum 1."""
    return csr_array(diags_array(1 / matrix.sum(1).clip(1e-30)) @ matrix)


def _relative(values: np.ndarray) -> np.ndarray | None:
    positive = values[values > 0]
    return np.nan_to_num(values / np.median(positive), nan=1) if len(positive) else None


def _standardised(values: np.ndarray) -> np.ndarray:
    """Centres a column, with large values on a log scale; what is missing or constant is 0."""
    values = values.astype(float)
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) < 2:
        return np.zeros(len(values))
    if len(distinct) == 2:  # a rare class must not become a huge number
        return np.nan_to_num(2 * (values - np.nanmean(values)) / np.ptp(distinct))
    values = np.arcsinh(3 * values / np.nanmedian(abs(values[values != 0])))
    return np.nan_to_num((values - np.nanmean(values)) / np.nanstd(values)).clip(-4, 4)
