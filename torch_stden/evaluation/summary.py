from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components
from torch_geometric.utils import to_scipy_sparse_matrix

from ..data import FlowDataset
from ..ops.hodge import gradient_share
from ..series.storage import column_blocks


def summarize(dataset: FlowDataset) -> dict[str, Any]:
    """What ``stden inspect`` shows: size, step, span, gaps, dead sensors and connectivity.

    ``gaps`` lists the first step and the length of each stretch without any reading. ``dead`` ids
    have no reading at all, and ``constant`` ids always read the same.
    """
    flow, network = dataset.flow, dataset.network
    missing, has_reading, low, high = np.zeros(flow.shape[2]), np.zeros(len(flow), bool), [], []
    for block in column_blocks(flow):
        absent = np.isnan(flow[:, block])
        missing += absent.sum((0, 1))
        has_reading |= ~absent.all((1, 2))
        low.append(np.fmin.reduce(flow[:, block]))
        high.append(np.fmax.reduce(flow[:, block]))
    least, most = np.concatenate(low), np.concatenate(high)
    dead = np.isnan(least).all(1)
    gaps = np.flatnonzero(np.diff(has_reading, prepend=True, append=True)).reshape(-1, 2)
    adjacency = to_scipy_sparse_matrix(network.edge_index, num_nodes=network.num_nodes)
    ids = np.array(dataset.ids, object)
    return {
        "steps": len(flow),
        "step": dataset.step,
        "span": None if dataset.time is None else (dataset.time[0], dataset.time[-1]),
        "nodes": network.num_nodes,
        "edges": network.num_edges,
        "observed": len(ids),
        "components": int(connected_components(adjacency, directed=False)[0]),
        "channels": {
            name: {
                "missing": float(missing[i] / flow[..., i].size),
                "min": float(np.fmin.reduce(least[:, i])),
                "max": float(np.fmax.reduce(most[:, i])),
            }
            for i, name in enumerate(dataset.channels)
        },
        "gaps": [(start, stop - start) for start, stop in gaps.tolist()],
        "dead": ids[dead].tolist(),
        "constant": ids[~dead & ~(most > least).any(1)].tolist(),
        "windows": {part: len(dataset.windows(part)) for part in ("train", "val", "test")},
        "gradient_share": target_gradient_share(dataset),
    }


def target_gradient_share(dataset: FlowDataset) -> float | None:
    """The share of the first target that differences of node potentials can explain."""
    flow = dataset.flow[..., dataset.target_channels[0]]
    network = dataset.network
    share = gradient_share(flow, network.edge_index[:, dataset.observed], network.num_nodes)
    return None if np.isnan(share) else share
