"""The diagnostics of the paper's section V, on geometry whose answers are known."""

import math

import numpy as np
import pytest
from helpers import subspace_devices
from scipy import sparse
from scipy.linalg import subspace_angles
from scipy.optimize import linprog
from scipy.sparse.csgraph import connected_components

from fedsc.datasets.synthetic import draw_points, random_bases
from fedsc.errors import InputError
from fedsc.evaluation import geometry, sep
from fedsc.evaluation.theory import DIAGNOSTICS, subspace_diagnostics
from fedsc.numerics.graphs import graph_arrays, ssc_graph
from fedsc.numerics.points import unit_rows


def fan(count):
    """With their negatives, the corners of a regular polygon of 2·count sides."""
    angles = np.pi * np.arange(count) / count
    return np.column_stack((np.cos(angles), np.sin(angles)))


def diagnose(devices, wanted=DIAGNOSTICS, dimension=None):
    return subspace_diagnostics(iter(devices), wanted, dimension, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("edges", "weights", "expected"),
    [
        ([(0, 1), (1, 2), (3, 4)], [1, 1, 1], (0, 3, True)),
        ([(0, 1), (3, 4)], [1, 1], (0, 2, False)),
        ([(0, 1), (2, 3), (3, 4)], [1, 1, 1], (1, 3, False)),
        ([(0, 1), (1, 2), (2, 3), (3, 4)], [1, 1, 1e-9, 1], (0, 3, True)),
        ([], [], (0, 0, False)),
    ],
)
def test_edge_counts(edges, weights, expected):
    edges = np.array(edges, np.int32).reshape(-1, 2)
    found = sep.edge_diagnostics(edges, np.array(weights), np.array([7, 7, 7, 2, 2]))
    assert found == sep.EdgeCounts(*expected)


@pytest.mark.parametrize("seed", range(20))
def test_exactness_agrees_with_scipy_components(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(20, 300)
    edges = rng.integers(size, size=(rng.integers(size // 3, size), 2))
    weights = np.ones(len(edges))
    graph = sparse.coo_array((weights, edges.T), shape=(size, size))
    components = connected_components(graph, directed=False)[1]
    assert sep.edge_diagnostics(edges, weights, components).exact
    assert not sep.edge_diagnostics(edges, weights, np.maximum(components, 1)).exact


def test_active_sets_and_devices_per_class():
    held = [np.array(classes, int) for classes in ([0, 1, 1], [1, 2], [1, 0], [5], [])]
    assert sep.active_sets(held) == {0: {1}, 1: {0, 2}, 2: {1}, 5: set()}
    assert sep.devices_per_class(held) == {0: 2, 1: 3, 2: 1, 5: 1}
    assert sep.heterogeneity(held) == {
        "active_set_mean": 1,
        "active_set_max": 2,
        "devices_per_class_min": 1,
        "devices_per_class_mean": 1.75,
    }


def test_affinity_agrees_with_canonical_angles():
    first, second = random_bases(2, 4, 9, np.random.default_rng(0))
    cosines = np.cos(subspace_angles(first.T, second[:3].T))
    assert geometry.affinity(first, second[:3]) == pytest.approx(np.linalg.norm(cosines))


@pytest.mark.parametrize("dimension", [2, 3, 5])
def test_dual_directions_agree_with_linear_programming(dimension):
    points = unit_rows(np.random.default_rng(dimension).standard_normal((20, dimension)))
    for row, found in enumerate(geometry.dual_directions(points)):
        others = np.delete(points, row, axis=0)
        best = linprog(-points[row], np.vstack((others, -others)), np.ones(38), bounds=(None, None))
        np.testing.assert_allclose(found, best.x / np.linalg.norm(best.x), atol=1e-3)


@pytest.mark.parametrize(
    ("points", "radius"),
    [
        (np.ones((2, 1)), 1),
        (fan(6), math.cos(math.pi / 12)),
        (np.eye(5), 1 / math.sqrt(5)),
        (np.array([[1, 1, 1], [1, 1, -1], [1, -1, 1], [-1, 1, 1]]) / 2, 0.5),
        (np.pad(fan(6), ((0, 0), (0, 1))), 0),
    ],
    ids=["line", "polygon", "cross-polytope", "cube", "flat"],
)
def test_inradius(points, radius):
    assert geometry.inradius(points) == pytest.approx(radius, abs=1e-7)


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_planes_at_known_angles(layout):
    # Plane 1 is tilted towards plane 0, but each shares a device only with the orthogonal plane 2.
    axes, tilt = np.eye(6), 0.7
    planes = [axes[:2], [math.cos(tilt) * axes[0] + math.sin(tilt) * axes[2], axes[3]], axes[4:]]
    devices = [
        (
            layout(3 * np.vstack((fan(6) @ planes[label], fan(6) @ planes[2], np.zeros(6)))),
            np.repeat([label, 2], [6, 7]),
        )
        for label in (0, 1)
    ]
    assert diagnose([*devices, (np.empty((0, 6)), np.empty(0, int))]) == pytest.approx(
        {
            "subspace_dim_mean": 2,
            "affinity_max": math.cos(tilt),
            "affinity_mean": math.cos(tilt) / 3,
            "affinity_normalized_max": math.cos(tilt) / math.sqrt(2),
            "incoherence_max": math.cos(tilt),
            "incoherence_mean": 2 * math.cos(tilt) / 3,
            "active_incoherence_max": 0,
            "active_incoherence_mean": 0,
            "inradius_min": math.cos(math.pi / 6),
            "inradius_mean": math.cos(math.pi / 6),
            "sep_condition_share": 1,
        },
        abs=1e-5,
    )


def test_sampled_classes_give_the_true_affinity_whatever_else_is_wanted():
    devices = list(zip(*subspace_devices(0, devices=40, classes=2, dimension=2), strict=True))
    truth = geometry.affinity(*random_bases(2, 2, 30, np.random.default_rng(0)))
    everything = diagnose(devices)
    assert everything["affinity_max"] == pytest.approx(truth, abs=1e-5)
    assert diagnose(devices, ["incoherence"]).items() <= everything.items()


def test_the_exact_solver_holds_sep_wherever_equation_6_does():
    outcomes = set()
    for seed in range(40):
        rng = np.random.default_rng(seed)
        labels = np.repeat(np.arange(3), 10)
        dimension = 2 + seed % 2
        points = draw_points(random_bases(3, dimension, rng.integers(4, 30), rng), labels, 0, rng)
        condition = diagnose([(points, labels)], ["inradius"], dimension)["sep_condition_share"]
        counts = sep.edge_diagnostics(**graph_arrays(ssc_graph(points, math.inf)), classes=labels)
        outcomes.add((condition == 1, counts.false == 0))
    assert outcomes == {(True, True), (False, True), (False, False)}


@pytest.mark.parametrize(("noise", "share"), [(0, 1), (0.1, 0)])
def test_equation_6_is_met_only_by_clean_data(noise, share):
    devices = zip(*subspace_devices(0, devices=2, dimension=2, noise=noise), strict=True)
    assert diagnose(devices, ["inradius"], 2)["sep_condition_share"] == share


@pytest.mark.parametrize("dimension", [8, None])
def test_inradius_refuses_large_dimensions(dimension):
    devices = zip(*subspace_devices(0, dimension=8), strict=True)
    with pytest.raises(InputError, match="up to 8; remove inradius"):
        diagnose(devices, ["inradius"], dimension)


def test_an_unknown_diagnostic_is_named():
    with pytest.raises(InputError, match="did you mean 'affinity'"):
        diagnose([], ["afinity"])
