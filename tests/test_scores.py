import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn import metrics
from sklearn.metrics import cohen_kappa_score

from fedsc.evaluation import scores
from fedsc.evaluation.connectivity import class_connectivity, induced_connectivity


@pytest.mark.parametrize("seed", range(20))
def test_scores_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(0, rng.integers(1, 9), 200)
    found = np.where(rng.random(200) < 0.6, truth, rng.integers(0, rng.integers(1, 12), 200))
    table = metrics.cluster.contingency_matrix(truth, found)
    assert scores.accuracy(truth, found) == table[linear_sum_assignment(-table)].sum() / 2
    assert scores.normalized_mutual_information(truth, found) == pytest.approx(
        100 * metrics.normalized_mutual_info_score(truth, found), abs=1e-9
    )
    assert scores.adjusted_rand_index(truth, found) == pytest.approx(
        100 * metrics.adjusted_rand_score(truth, found), abs=1e-9
    )


def test_unassigned_points_count_as_wrong():
    truth = np.array([0, 0, 1, 1])
    assert scores.accuracy(truth, np.array([5, 5, -1, -1])) == 50
    assert scores.accuracy(truth, np.full(4, -1)) == 0
    assert scores.purity(truth, np.array([0, 0, 0, -1])) == 50


def test_connectivity_of_known_graphs():
    ring = np.roll(np.eye(12), 1, axis=0)
    blocks = [1 - np.eye(5), ring + ring.T, np.kron(np.eye(2), 1 - np.eye(2))]
    classes = np.repeat([0, 1, 2], [5, 12, 4])
    found = class_connectivity(sparse.csr_array(sparse.block_diag(blocks).toarray()), classes)
    np.testing.assert_allclose(found, [5 / 4, 1 - np.cos(np.pi / 6), 0], atol=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_induced_connectivity_equals_that_of_the_graph_on_all_points(seed):
    rng = np.random.default_rng(seed)
    weights = np.triu(rng.random((6, 6)) * (rng.random((6, 6)) < 0.7), 1)
    weights += weights.T
    nodes, truth = rng.integers(0, 6, 80), rng.integers(0, 3, 80)
    truth[nodes == 0] = 3  # a class within a single node
    whole = (weights + np.eye(6))[np.ix_(nodes, nodes)] - np.eye(80)
    found = induced_connectivity(sparse.csr_array(weights), scores.piece_classes(truth, nodes))
    np.testing.assert_allclose(found, class_connectivity(sparse.csr_array(whole), truth), atol=1e-9)


@pytest.mark.parametrize("clusters", [3, 4, 6])
def test_kappa_is_cohens_after_the_best_matching_and_purity_counts_majorities(clusters):
    rng = np.random.default_rng(clusters)
    truth = rng.integers(4, size=500)
    found = np.where(rng.random(500) < 0.6, (truth + 1) % clusters, rng.integers(-1, clusters, 500))
    table = np.array([np.bincount(truth[found == k], minlength=4) for k in range(clusters)])
    names = dict(zip(*linear_sum_assignment(table, maximize=True), strict=True))
    expected = cohen_kappa_score(truth, [names.get(k, -1) for k in found])
    assert scores.matched_kappa(truth, found) == pytest.approx(100 * expected)
    assert scores.purity(truth, found) == pytest.approx(table.max(axis=1).sum() / 5)
    assert scores.matched_kappa(truth, found * 0 - 1) == scores.accuracy(truth, found * 0 - 1) == 0
