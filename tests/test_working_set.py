"""The paths that never form the Gram matrix, against those that do."""

import math

import numpy as np
import pytest
from helpers import subspace_points
from scipy import sparse

from fedsc.errors import FedSCWarning
from fedsc.numerics import lasso, neighbours
from fedsc.numerics.lasso import self_expression
from fedsc.numerics.points import gram_matrix, unit_rows
from fedsc.numerics.threads import use_threads


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    """Many tiles, blocks and rounds on few points."""
    monkeypatch.setattr(lasso, "GRAM_LIMIT", 0)
    monkeypatch.setattr(lasso, "_NEW_PER_ROUND", 4)
    monkeypatch.setattr(neighbours, "_TILE", 70)
    monkeypatch.setattr(neighbours, "QUERY_BLOCK", 50)


def noisy(seed):
    return unit_rows(subspace_points(seed, ambient=15, noise=0.2)[0])


def clean(seed):
    return unit_rows(subspace_points(seed, ambient=8)[0])


def narrow_cone(seed):
    """As images are: all correlations are near 1."""
    return unit_rows(noisy(seed) + 1)


def mostly_zero(seed):
    rng = np.random.default_rng(seed)
    shape, normal = (120, 200), rng.standard_normal
    points = sparse.random_array(shape, density=0.02, format="csr", rng=rng, data_sampler=normal)
    return unit_rows(points[np.diff(points.indptr) > 1])


def assert_paths_agree(points, **options):
    expected = self_expression(points, gram=gram_matrix(points), **options).toarray()
    assert expected.any()
    found = self_expression(points, **options).toarray()
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("make", [noisy, clean, narrow_cone])
@pytest.mark.parametrize("solver", ["homotopy", "spams"])
@pytest.mark.parametrize("gamma", [3, 50, math.inf])
@pytest.mark.parametrize("positive", [False, True])
def test_lasso(make, solver, gamma, positive):
    if solver == "spams":
        pytest.importorskip("spams")
    assert_paths_agree(make(0), gamma=gamma, solver=solver, positive=positive)


@pytest.mark.parametrize("make", [noisy, clean, narrow_cone])
@pytest.mark.parametrize("l1_ratio", [0.9, 0.2])
def test_elastic_net(make, l1_ratio):
    assert_paths_agree(make(1), l1_ratio=l1_ratio)


def test_sparse_points():
    assert_paths_agree(mostly_zero(0), gamma=5)
    assert_paths_agree(sparse.csr_array(noisy(0)), gamma=5)


def test_the_exact_form_ends_for_points_outside_the_span_of_the_others():
    points = np.pad(clean(0), ((0, 0), (0, 5)))
    points[range(5), range(8, 13)] = 1
    points = unit_rows(points @ np.linalg.qr(np.random.default_rng(0).normal(size=(13, 13)))[0])
    assert lasso.count_unexpressed(points, self_expression(points, math.inf)) == 5


def test_orthogonal_points_get_no_coefficients():
    assert self_expression(np.eye(9)).nnz == 0


def test_running_out_of_rounds_warns(monkeypatch):
    monkeypatch.setattr(lasso, "_MOST_ROUNDS", 2)
    with pytest.warns(FedSCWarning, match="stopped short"):
        self_expression(noisy(0))


def test_threads_change_nothing():
    results = []
    for threads in (1, 3):
        with use_threads(threads):
            results.append(self_expression(noisy(0)).toarray())
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("make", [noisy, mostly_zero, lambda seed: sparse.csr_array(noisy(seed))])
@pytest.mark.parametrize("count", [1, 9, 1000])
@pytest.mark.parametrize("positive", [False, True])
def test_nearest_neighbours_agree_with_sorting(make, count, positive):
    points = make(0)
    cosines = gram_matrix(points) if positive else np.abs(gram_matrix(points))
    np.fill_diagonal(cosines, -2)
    expected = -np.sort(-cosines, axis=1)[:, :-1][:, :count]
    rows, strengths = neighbours.nearest_neighbours(points, count, positive)
    np.testing.assert_allclose(strengths, expected, atol=1e-6)
    np.testing.assert_allclose(np.take_along_axis(cosines, rows, 1), expected, atol=1e-6)
    assert np.diff(np.sort(rows, axis=1), axis=1).all()
