"""The compiled short cuts, each against the plain way."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import KMeans

from fedsc.numerics import chebyshev
from fedsc.numerics.components import component_labels, count_components
from fedsc.numerics.graphs import csr_parts
from fedsc.numerics.kmeans import lloyd
from fedsc.numerics.points import distinct_directions, gram_matrix, unit_rows
from fedsc.numerics.subspaces import line_samples, principal_axes, uniform_sample


@pytest.mark.parametrize("seed", range(20))
def test_components_agree_with_scipy(seed):
    edges = np.random.default_rng(seed).integers(60, size=(4 * seed, 2))
    graph = sparse.csr_array((np.ones(len(edges)), edges.T), shape=(60, 60))
    count, labels = connected_components(graph, directed=False)
    np.testing.assert_array_equal(component_labels(*csr_parts(graph)[1:])[0], labels)
    assert count_components(edges, 60) == count


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_one_pass_scaling_equals_unit_rows(dtype):
    points = np.random.default_rng(0).standard_normal((50, 333))
    found = distinct_directions(points, dtype).points
    np.testing.assert_allclose(found, unit_rows(points, dtype), rtol=4 * np.finfo(dtype).eps)
    points[7] = -3 * points[2]
    assert distinct_directions(points, dtype).index[7] == 2


@pytest.mark.parametrize(("offset", "width"), [(3, 40), (0, 40), (3, 5)])
def test_line_samples_equal_those_of_one_piece_at_a_time(offset, width):
    points = unit_rows(offset + np.random.default_rng(0).standard_normal((60, width)))
    pieces, rng = np.arange(60) % 3, np.random.default_rng(1)
    expected = [uniform_sample(principal_axes(points[pieces == k], 1)[1], rng) for k in range(3)]
    found = line_samples(points, gram_matrix(points), pieces, np.random.default_rng(1))
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("rank", [16, 3])
def test_a_block_becomes_orthonormal_with_the_same_span(rank):
    rng = np.random.default_rng(0)
    block = (rng.standard_normal((90, rank)) @ rng.standard_normal((rank, 16))).astype(np.float32)
    basis = chebyshev._orthonormal(block)
    np.testing.assert_allclose(basis.T @ basis, np.eye(16), atol=1e-5)
    np.testing.assert_allclose(basis @ (basis.T @ block), block, atol=1e-4)


def test_lloyd_with_many_centres_agrees_with_scikit_learn():
    points = np.random.default_rng(0).standard_normal((900, 6))
    theirs = KMeans(40, init=points[:40], n_init=1, tol=0).fit(points)
    labels, _, spread = lloyd(points, points[:40])
    np.testing.assert_array_equal(labels, theirs.labels_)
    assert spread == pytest.approx(theirs.inertia_)
