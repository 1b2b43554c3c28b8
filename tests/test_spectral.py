import numpy as np
import pytest
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

from fedsc.evaluation.scores import accuracy
from fedsc.numerics.kmeans import kmeans, lloyd
from fedsc.numerics.points import first_copies, unit_rows
from fedsc.numerics.spectral import (
    eigengap_count,
    smallest_eigenvalues,
    spectral_clustering,
    spectrum,
)
from fedsc.numerics.subspaces import estimated_basis, principal_axes, uniform_sample


def planted(sizes, bridge, seed=0):
    """Random blocks, in a ring whose links have weight `bridge`."""
    rng = np.random.default_rng(seed)
    blocks = [
        np.triu(rng.random((n, n)) * (rng.random((n, n)) < 12 / n), 1) + np.eye(n, k=1)
        for n in sizes
    ]
    graph = sparse.block_diag(blocks).toarray()
    firsts = np.cumsum([0, *sizes[:-1]])
    graph[firsts, np.roll(firsts, 1) + 1] += bridge
    return sparse.csr_array(graph + graph.T), np.repeat(np.arange(len(sizes)), sizes)


def anywhere(size):
    return unit_rows(np.random.default_rng(0).standard_normal((size, 5)))


@pytest.mark.parametrize("bridge", [0, 1e-12, 1e-3, 1])
@pytest.mark.parametrize("sizes", [[30, 20, 40], [60] * 20, [500, 400, 25]])
def test_eigenvalues_and_clusters_are_right_however_weak_the_links(sizes, bridge):
    graph, truth = planted(sizes, bridge)
    count = len(sizes) + 3
    components = spectrum(graph, count)
    exact = np.linalg.eigvalsh(sparse.csgraph.laplacian(graph.toarray(), normed=True))[:count]
    np.testing.assert_allclose(smallest_eigenvalues(components, count), exact, atol=2e-4)
    assert eigengap_count(components, count - 1) == len(sizes)
    labels = spectral_clustering(graph, len(sizes), anywhere(len(truth)), np.random.default_rng(0))
    assert accuracy(truth, labels) == 100


def test_a_long_ring_with_nearly_equal_eigenvalues_is_cut_into_arcs():
    size = 6000
    ring = sparse.csr_array(sparse.eye_array(size, k=1) + sparse.eye_array(size, k=1 - size))
    labels = spectral_clustering(ring + ring.T, 8, anywhere(size), np.random.default_rng(0))
    assert set(labels) == set(range(8))
    assert np.count_nonzero(labels != np.roll(labels, 1)) < size / 100


def test_a_complete_graph_whose_eigenvalues_are_all_equal_gets_an_answer():
    for size in (50, 600):
        graph = sparse.csr_array(1 - np.eye(size))
        labels = spectral_clustering(graph, 5, anywhere(size), np.random.default_rng(0))
        assert set(labels) == set(range(5))


def test_spare_components_and_isolated_nodes_join_the_nearest_cluster():
    graph, _ = planted([20, 20, 3], 0)
    graph = sparse.csr_array(sparse.block_diag([graph, [[0]]]))
    points = np.eye(2)[[0] * 20 + [1] * 20 + [1] * 3 + [0]]
    labels = spectral_clustering(graph, 2, points, np.random.default_rng(0))
    assert accuracy(points[:, 1].astype(int), labels) == 100


def test_stray_pairs_take_no_cluster_from_a_large_graph():
    graph, truth = planted([200, 200], 0.1)
    graph = sparse.csr_array(sparse.block_diag([graph, *[1 - np.eye(2)] * 3]).toarray())
    truth = np.append(truth, [0, 0, 1, 1, 0, 0])
    labels = spectral_clustering(graph, 2, np.eye(2)[truth], np.random.default_rng(0))
    assert accuracy(truth, labels) == 100


def test_lloyd_matches_scikit_learn_from_the_same_start():
    points = np.random.default_rng(0).standard_normal((300, 4))
    labels, centres, spread = lloyd(points, points[:6])
    reference = KMeans(6, init=points[:6], n_init=1, tol=0).fit(points)
    np.testing.assert_array_equal(labels, reference.labels_)
    np.testing.assert_allclose(centres, reference.cluster_centers_)
    assert spread == pytest.approx(reference.inertia_)


def test_kmeans_finds_many_blobs():
    points, truth = make_blobs(900, 10, centers=30, cluster_std=0.3, random_state=0)
    assert accuracy(truth, kmeans(points, 30, np.random.default_rng(0))[0]) == 100


@pytest.mark.parametrize("shape", [(10, 40), (40, 10)])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_principal_axes_match_the_svd(shape, layout):
    points = np.random.default_rng(0).standard_normal(shape)
    values, axes = principal_axes(layout(points), 3)
    _, exact_values, exact_axes = np.linalg.svd(points)
    np.testing.assert_allclose(values, exact_values[:3])
    np.testing.assert_allclose(np.abs(axes @ exact_axes[:3].T), np.eye(3), atol=1e-9)


@pytest.mark.parametrize("offset", [0, 0.5, 5])
def test_the_leading_axis_is_right_whether_or_not_it_dominates(offset):
    points = np.random.default_rng(0).standard_normal((12, 40)) + offset
    points[0], points[1:, 0] = np.eye(40)[0], 0  # a start that is itself a minor eigenvector
    for rows in (points, points[::-1]):
        values, axes = principal_axes(rows, 1)
        _, exact_values, exact_axes = np.linalg.svd(rows)
        assert (values[0], abs(axes[0] @ exact_axes[0])) == pytest.approx((exact_values[0], 1))


def test_dimension_survives_noise_and_a_stray_point():
    rng = np.random.default_rng(0)
    points = rng.standard_normal((60, 4)) @ np.eye(4, 30) + 0.02 * rng.standard_normal((60, 30))
    points[0] = rng.standard_normal(30)
    assert len(estimated_basis(unit_rows(points), 20)) == 4


def test_samples_are_uniform_in_the_subspace_whatever_its_basis():
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.standard_normal((8, 3)))[0].T
    samples = np.array([uniform_sample(basis, rng) for _ in range(4000)])
    np.testing.assert_allclose(samples @ basis.T @ basis, samples, atol=1e-12)
    np.testing.assert_allclose(samples.T @ samples / 4000, basis.T @ basis / 3, atol=0.02)
    turned = np.linalg.qr(rng.standard_normal((3, 3)))[0] @ basis
    np.testing.assert_allclose(
        *(uniform_sample(b, np.random.default_rng(1)) for b in (basis, turned))
    )


def test_copies_are_found_also_when_rescaled_negated_or_rounded():
    points = np.random.default_rng(0).standard_normal((50, 8))
    near = points + 1e-3 * np.roll(points, 1, axis=0)
    every = np.vstack([points, -1e160 * points, (3 * points).astype(np.float32), near])
    expected = np.concatenate([np.tile(np.arange(50), 3), np.arange(150, 200)])
    np.testing.assert_array_equal(first_copies(unit_rows(every)), expected)
