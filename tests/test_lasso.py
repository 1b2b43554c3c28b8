"""The homotopy against the optimality conditions, SPAMS, coordinate descent and an LP."""

import numpy as np
import pytest
from helpers import subspace_points
from scipy.optimize import linprog
from sklearn.linear_model import ElasticNet

from fedsc.errors import FedSCWarning
from fedsc.numerics.graphs import coefficient_graph, ssc_graph
from fedsc.numerics.lasso import self_expression
from fedsc.numerics.points import distinct_directions, unit_rows
from fedsc.numerics.threads import use_threads


def make(kind, seed):
    rng = np.random.default_rng(seed)
    if kind == "wide":
        return unit_rows(rng.standard_normal((40, 60)))
    if kind == "cone":
        return unit_rows(rng.random((50, 30)) + 1)
    if kind == "rank-deficient":
        return subspace_points(seed, classes=3, each=20, dimension=3, ambient=7)[0]
    if kind == "ties":
        return distinct_directions(rng.integers(0, 2, (70, 7))).points
    signs = rng.choice([-1.0, 1.0], (40, 6))  # ties, exact copies and negated copies
    return unit_rows(signs)


KINDS = ["wide", "cone", "rank-deficient", "ties", "copies"]


def penalties(points, gamma, positive=False):
    gram = points @ points.T - np.eye(len(points))
    return (gram if positive else np.abs(gram)).max(axis=1) / gamma


def objective(points, coefficients, weights):
    residuals = points - coefficients @ points
    return (residuals**2).sum(axis=1) / 2 + weights * np.abs(coefficients).sum(axis=1)


pytestmark = pytest.mark.filterwarnings("ignore:.*all zero")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("gamma", [1.5, 50, 2000])
@pytest.mark.parametrize("positive", [False, True])
def test_optimality_conditions_hold(kind, gamma, positive):
    for seed in range(10):
        points = make(kind, seed)
        found = self_expression(points, gamma, positive=positive).toarray()
        weights = penalties(points, gamma, positive)[:, None]
        slack = (points - found @ points) @ points.T / weights
        np.fill_diagonal(slack, 0)
        assert not found.diagonal().any()
        assert (slack if positive else np.abs(slack)).max() <= 1 + 1e-5
        np.testing.assert_allclose(slack[found != 0], np.sign(found[found != 0]), atol=1e-5)
        assert not positive or found.min() >= 0


@pytest.mark.parametrize("kind", KINDS)
def test_spams_finds_the_same_optimum(kind):
    pytest.importorskip("spams")
    for seed in range(5):
        points = make(kind, seed)
        ours = self_expression(points, 50).toarray()
        theirs = self_expression(points, 50, solver="spams").toarray()
        weights = penalties(points, 50)
        assert not theirs.diagonal().any()
        np.testing.assert_allclose(
            objective(points, ours, weights), objective(points, theirs, weights), atol=1e-6
        )
        if kind not in ("ties", "copies"):  # there the optimum is not unique
            np.testing.assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.9, 0.3])
def test_coordinate_descent_agrees(l1_ratio):
    points = make("wide", 0)
    found = self_expression(points, 10, l1_ratio=l1_ratio).toarray()
    for row, weight in enumerate(penalties(points, 10)[:8]):
        alpha = weight / l1_ratio / points.shape[1]
        model = ElasticNet(alpha, l1_ratio=l1_ratio, fit_intercept=False, tol=1e-12, max_iter=10**5)
        model.fit(np.delete(points, row, 0).T, points[row])
        np.testing.assert_allclose(np.delete(found[row], row), model.coef_, atol=1e-7)


@pytest.mark.parametrize("kind", ["rank-deficient", "ties"])
@pytest.mark.parametrize("solver", ["homotopy", "spams"])
def test_exact_form_solves_the_linear_program(kind, solver):
    if solver == "spams":
        pytest.importorskip("spams")
    points = make(kind, 1)
    found = self_expression(points, np.inf, solver=solver).toarray()
    np.testing.assert_allclose(found @ points, points, atol=1e-4)
    for row in range(10):
        others = np.delete(points, row, 0).T
        best = linprog(
            np.ones(2 * others.shape[1]), A_eq=np.hstack([others, -others]), b_eq=points[row]
        )
        assert np.abs(found[row]).sum() == pytest.approx(best.fun, abs=1e-4)


def test_exact_form_warns_of_points_outside_the_span():
    points = np.pad(make("rank-deficient", 0), ((0, 1), (0, 1)))
    points[-1, [0, -1]] = 0.6, 0.8
    with pytest.warns(FedSCWarning, match=r"^1 point\(s\) lie outside the span"):
        ssc_graph(points, np.inf)


def test_orthogonal_points_get_no_edges():
    assert ssc_graph(np.eye(4), 50).nnz == 0


def test_affinity_is_the_symmetrised_unit_length_coefficients():
    coefficients = self_expression(make("wide", 0), 5)
    scaled = np.abs(unit_rows(coefficients.toarray()))
    np.testing.assert_allclose(coefficient_graph(coefficients).toarray(), scaled + scaled.T)


def test_threads_change_nothing():
    points = subspace_points(0, each=300)[0]
    results = []
    for count in (1, 3):
        with use_threads(count):
            results.append(self_expression(points).toarray())
    np.testing.assert_array_equal(*results)
