"""Which edge of the graph each column of a series belongs to."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from ..data import Network
from ..errors import InputError, option
from .files import natural_key
from .graphs import Graph
from .links.nodes import refuse_respelt_nodes
from .messages import listing, notice
from .options import ReadOptions
from .series import Key, Series
from .tables import names


def match(series: Series, graph: Graph | None, options: ReadOptions) -> tuple[Network, np.ndarray]:
    """The network to forecast on, and the edge number of each column."""
    count, kind = series.flow.shape[1], options.kind or series.kind
    if graph is None:
        return _from_keys(series, kind), np.arange(count)
    keys, network, is_ordered = series.keys, graph.network, graph.header is None
    if keys is None:
        if (by_position := _by_position(series, network, is_ordered, kind)) is None:
            return network, np.arange(count)
        keys, kind = [Key(name) for name in by_position], "sensors"
    elif graph.is_unlabelled and kind != "edges" and _orders_the_nodes(series, network):
        notice(
            "The graph's matrix has no ids, so its rows were taken in the order of the columns of "
            f"{series.name}."
        )
        state = {**network.state_dict(), "node_id": series.order, "edge_id": None}
        network, kind = Network(**state), "sensors"
    elif not (options.kind or network.sensors):
        kind = _likelier_kind(series, keys, network)
    if kind == "sensors" and not network.sensors:
        network = _sensor_network(network, [str(key) for key in keys], is_ordered)
        if graph.header and not options.edge_attr:  # a link's length says nothing about a sensor
            network.edge_attr = network.edge_attr_names = None
    if network.edge_weight is not None and network.num_edges:
        low, high = network.edge_weight.aminmax()
        series.account["Link weights"] = f"{low:g} to {high:g}, as strengths"
    series.account["Link attributes"] = listing(network.edge_attr_names or (), 8) or "none"
    edges = _find_edges(series.name, keys, network)
    unknown = [key for key, edge in zip(keys, edges, strict=True) if edge < 0]
    if unknown and options.unknown != "keep":
        raise _unknown(series.name, unknown, network)
    edges[edges < 0] = network.num_edges + np.arange(len(unknown))
    return _with_isolated(network, unknown) if unknown else network, edges


def _from_keys(series: Series, kind: str | None) -> Network:
    keys = series.keys or [Key(str(i)) for i in range(series.flow.shape[1])]
    ends = [key.ends for key in keys if key.ends]
    if not ends:
        notice(
            f"{series.name}: no graph was given, so each series stands alone. See "
            f"{option('graph')}."
        )
        empty = np.zeros((2, 0), np.int64)
        if kind == "edges":
            return _with_isolated(Network(empty), keys)
        return Network(empty, map(str, keys)).sensors_to_edges()
    if len(ends) < len(keys):
        raise InputError(
            f"{series.name}: no source and target in {listing(k for k in keys if not k.ends)}. "
            f"Remove them, or see {option('header_pattern')} and {option('graph')}."
        )
    ids = pd.Index(map(str, keys))
    if ids.has_duplicates:
        raise InputError(
            f"{series.name}: the edge {ids[ids.duplicated()][0]!r} has different end nodes in "
            "different rows. Give each direction its own id."
        )
    nodes = pd.Index(sorted({node for pair in ends for node in pair}, key=natural_key))
    refuse_respelt_nodes(series.name, nodes.tolist(), [])
    return Network(
        np.stack([nodes.get_indexer(end) for end in zip(*ends, strict=True)]), nodes, ids
    )


def _by_position(
    series: Series, network: Network, is_ordered: bool, kind: str | None
) -> list[str] | None:
    """The sensor id of each column, or None if the columns are the edges in their order."""
    count = series.flow.shape[1]
    if network.sensors and count == network.num_nodes // 2:
        return network.edge_id[:count]
    if count == network.num_edges and not network.sensors:
        if kind is None and count == network.num_nodes:
            raise InputError(
                f"{series.name}: the graph has {count} nodes and {count} edges. Say which the "
                f"columns are, with {option('kind', 'sensors')} or {option('kind', 'edges')}."
            )
        if kind != "sensors":
            return None
    if is_ordered and count == network.num_nodes and not network.sensors:
        return network.node_id
    for first in () if is_ordered else (0, 1):
        numbers = [str(first + i) for i in range(count)]
        if set(network.node_id) <= set(numbers) and (
            kind == "sensors" or count == network.num_nodes
        ):
            return numbers
    raise InputError(
        f"{series.name}: cannot match its {count} columns to a graph of {network.num_nodes} nodes "
        f"and {network.num_edges} edges. Check the graph, or list the columns' ids with "
        f"{option('ids')}."
    )


def _orders_the_nodes(series: Series, network: Network) -> bool:
    """Whether a wide table has a column per node, under ids that the graph does not know."""
    ids = set(series.order or ())
    is_whole = len(ids) == network.num_nodes == series.flow.shape[1]
    return is_whole and ids != set(network.node_id) and ids.isdisjoint(network.edge_id)


def _likelier_kind(series: Series, keys: list[Key], network: Network) -> str:
    """Whether the ids fit the graph's edges or its nodes better."""
    if any(key.ends for key in keys):
        return "edges"
    ids = {names.fold(str(key)) for key in keys}
    as_nodes, as_edges = (
        (len(ids & set(map(names.fold, own))), len(keys) == len(own))
        for own in (network.node_id, network.edge_id)
    )
    if not as_nodes[0] or (series.kind == "edges" and as_edges[0] >= as_nodes[0]):
        return "edges" if as_edges[0] else series.kind or "edges"
    if as_nodes == as_edges:
        raise InputError(
            f"{series.name}: the ids {listing(keys, 3)} name both nodes and edges of the graph. "
            f"Say which with {option('kind', 'sensors')} or {option('kind', 'edges')}."
        )
    return "sensors" if as_nodes > as_edges else "edges"


def _sensor_network(links: Network, ids: list[str], is_ordered: bool) -> Network:
    """Sensors as edges. A link counts once, and a sensor's link to itself not at all."""
    nodes = links.node_id
    if not is_ordered:
        # A table of links cannot list a sensor that has none.
        known = set(map(names.fold, nodes))
        alone = [name for name in ids if names.fold(name) not in known]
        if alone and 2 * len(alone) < len(ids):
            notice(f"The graph has no link for the sensors {listing(alone)}; they stand alone.")
            nodes = nodes + alone
        column = {name: i for i, name in enumerate(ids)}
        nodes = sorted(nodes, key=lambda name: column.get(name, len(ids)))
    place = torch.from_numpy(pd.Index(nodes).get_indexer(links.node_id))
    pairs = pd.DataFrame(links.edge_index.T.numpy())
    keep = torch.from_numpy(np.flatnonzero(~pairs.duplicated() & (pairs[0] != pairs[1])))
    pos = None
    if links.pos is not None:
        pos = links.pos.new_full((len(nodes), 2), torch.nan).index_copy(0, place, links.pos)
    return Network(
        place[links.edge_index[:, keep]],
        nodes,
        edge_weight=None if links.edge_weight is None else links.edge_weight[keep],
        edge_attr=None if links.edge_attr is None else links.edge_attr[keep],
        edge_attr_names=links.edge_attr_names,
        pos=pos,
        crs=links.crs,
    ).sensors_to_edges()


def _find_edges(name: str, keys: Sequence[Key], network: Network) -> np.ndarray:
    """Each key's edge number, by its id or else by its end nodes; -1 if it has none."""
    ends = list(zip(network.source_id, network.target_id, strict=True))
    by_id = {own: edge for edge, own in enumerate(network.edge_id)}
    spoken_for = {by_id[key.id] for key in keys if key.id in by_id}
    # Where the graph shares some of the ids, any other id is a new edge, wherever it runs.
    shares_ids = bool(spoken_for)
    by_case, by_ends = defaultdict(list), defaultdict(list)
    for edge in sorted(set(by_id.values()) - spoken_for):
        by_case[network.edge_id[edge].casefold()].append(edge)
        by_ends[ends[edge]].append(edge)
    edges = []
    for key in keys:
        found = [by_id[key.id]] if key.id in by_id else by_case.get((key.id or "").casefold(), [])
        if key.id in by_id and key.ends not in (None, ends[found[0]]):
            raise InputError(
                f"{name}: the edge {key.id!r} runs {Key(None, key.ends)}, but in the graph it "
                f"runs {Key(None, ends[found[0]])}. Correct one of them."
            )
        if not found and key.ends and not (key.id and shares_ids):
            found = by_ends.get(key.ends, [])
        if key.id not in by_id and (len(found) > 1 or spoken_for.intersection(found)):
            raise InputError(
                f"{name}: '{key}' does not single out one of the graph's edges "
                f"{listing(network.edge_id[edge] for edge in found)}. Give each series its "
                f"edge's id, in a column named by {option('edge_col')}."
            )
        spoken_for.update(found)
        edges.append(found[0] if found else -1)
    return np.array(edges)


def _unknown(name: str, unknown: list[Key], network: Network) -> InputError:
    spelt = {names.fold(own): own for own in network.edge_id}
    near = next((key for key in unknown if names.fold(str(key)) in spelt), None)
    hint = f"Its ids look like {listing(network.edge_id[:3])}."
    if near:
        hint = f"It spells {str(near)!r} as {spelt[names.fold(str(near))]!r}."
    return InputError(
        f"{name}: the graph lacks {listing(unknown)}. {hint} Correct the ids, see "
        f"{option('graph_edge_col')} and {option('header_pattern')}, or keep them unconnected with "
        f"{option('unknown', 'keep')}."
    )


def _with_isolated(network: Network, keys: list[Key]) -> Network:
    """The network with an edge per key, each between two nodes of its own."""
    state, count = network.state_dict(), len(keys)
    added = network.num_nodes + torch.arange(2 * count).view(2, count)
    state["edge_index"] = torch.cat([network.edge_index, added], 1)
    state["edge_id"] = network.edge_id + [str(key) for key in keys]
    state["node_id"] = network.node_id + [f"{key}:{end}" for end in ("in", "out") for key in keys]
    for part, rows, fill in (
        ("edge_weight", count, 1),
        ("edge_attr", count, np.nan),
        ("pos", 2 * count, np.nan),
    ):
        if (values := state[part]) is not None:
            state[part] = torch.cat([values, values.new_full((rows, *values.shape[1:]), fill)])
    if network.edge_shape is not None:
        points, starts = network.edge_shape
        state["edge_shape"] = (points, torch.cat([starts, starts[-1].repeat(count)]))
    return Network(**state)
