import numpy as np
import pytest
import torch

from torch_stden.ops.hodge import gradient_share, hodge_decomposition
from torch_stden.utils import InputError

# Two components, a parallel edge, an opposite edge, a self-loop, and node 7 isolated.
EDGES = np.array([[0, 1, 2, 0, 1, 2, 3, 4, 5, 6, 3], [1, 2, 0, 1, 0, 2, 4, 5, 6, 3, 5]])
TRIANGLE = np.array([[0, 1, 2], [1, 2, 0]])


def test_matches_dense_least_squares_with_missing_values():
    rng = np.random.default_rng(0)
    flow = rng.normal(size=(40, 11))
    flow[5:][rng.random((35, 11)) < 0.4] = np.nan
    flow[-1] = np.nan
    dense = np.eye(8)[EDGES[0]] - np.eye(8)[EDGES[1]]

    potential, gradient, circulation = hodge_decomposition(flow, EDGES, 8)

    for step, values in enumerate(flow):
        seen = ~np.isnan(values)
        expected = np.linalg.pinv(dense[seen]) @ values[seen]
        np.testing.assert_allclose(potential[step], expected, atol=1e-10)
        np.testing.assert_allclose(dense[seen].T @ circulation[step, seen], 0, atol=1e-10)
    np.testing.assert_allclose(gradient + circulation, flow, atol=1e-12)
    share = np.nansum(gradient**2) / np.nansum(flow**2)
    assert gradient_share(flow, EDGES, 8) == pytest.approx(share)


def test_takes_one_step_as_a_tensor():
    flow = torch.tensor([3.0, 0.0, 0.0], requires_grad=True)
    potential, gradient, circulation = hodge_decomposition(flow, torch.from_numpy(TRIANGLE))
    np.testing.assert_allclose(potential, [1, -1, 0], atol=1e-12)
    np.testing.assert_allclose(gradient, [2, -1, -1])
    np.testing.assert_allclose(circulation, [1, 1, 1])


@pytest.mark.parametrize(
    ("flow", "edges", "share"),
    [
        ([5, 5, 5], TRIANGLE, 0),
        ([5, np.nan, 5], TRIANGLE, 1),
        ([3, 0, 0], TRIANGLE, 2 / 3),
        ([4, 4], [[0, 1], [1, 0]], 0),
        ([2], [[0], [0]], 0),
        ([np.nan] * 3, TRIANGLE, np.nan),
        ([], np.zeros((2, 0), int), np.nan),
    ],
)
def test_share_in_closed_form(flow, edges, share):
    assert gradient_share(flow, edges) == pytest.approx(share, abs=1e-12, nan_ok=True)


def test_sampled_share_is_close_to_the_exact_one():
    flow = np.random.default_rng(0).normal(size=(20_000, 11))
    # White noise spreads evenly over 11 dimensions, of which gradients span 7 - 2.
    assert gradient_share(flow, EDGES) == pytest.approx(5 / 11, abs=0.03)


def test_recovers_the_potential_on_a_long_ring():
    nodes = np.arange(100_000)
    potential = np.random.default_rng(0).normal(size=len(nodes))
    edges = np.stack([nodes, np.roll(nodes, 1)])
    parts = hodge_decomposition(potential[edges[0]] - potential[edges[1]] + 2, edges)
    np.testing.assert_allclose(parts.potential, potential - potential.mean(), atol=1e-6)
    np.testing.assert_allclose(parts.circulation, 2)


@pytest.mark.parametrize(
    ("flow", "num_nodes", "message"),
    [([1, 2], 3, r"\[steps, E\]"), ([1, 2, np.inf], 3, "infinite"), ([1, 2, 3], 2, "node numbers")],
)
def test_bad_input(flow, num_nodes, message):
    with pytest.raises(InputError, match=message):
        hodge_decomposition(flow, TRIANGLE, num_nodes)
