"""Beyond a number of samples, the server clusters some of them and labels the rest from those."""

import numpy as np
import pytest
from helpers import subspace_devices, subspace_points

from fedsc import FedSC
from fedsc.evaluation.scores import accuracy
from fedsc.methods import fed_sc
from fedsc.numerics.extension import extend_labels
from fedsc.numerics.threads import use_threads


def arcs(seed):
    """Interleaved arcs of one great circle: two classes with the very same span."""
    rng = np.random.default_rng(seed)
    arc = rng.integers(8, size=3000)
    angles = (arc + 0.6 * rng.random(3000)) * np.pi / 8
    return np.column_stack((np.cos(angles), np.sin(angles), np.zeros(3000))), arc % 2


def wide_subspaces(seed):
    """So wide, and so thinly sampled, that a point's neighbours often lie on another."""
    return subspace_points(seed, classes=5, each=600, dimension=9, ambient=12)


@pytest.mark.parametrize("make", [arcs, wide_subspaces])
def test_labels_extend_to_subspaces_and_to_other_shapes(make):
    points, truth = make(0)
    np.testing.assert_array_equal(extend_labels(points, np.arange(400), truth[:400]), truth)


def test_the_sample_keeps_its_labels_and_zero_rows_stay_unassigned():
    points, truth = subspace_points(0, each=500)
    truth, sample = 2 * truth + 1, np.arange(0, 2000, 5)
    truth[[0, 7]], points[[0, 7]] = -1, 0
    truth[5] = (truth[5] + 2) % 8
    for threads in (1, 2):
        with use_threads(threads):
            np.testing.assert_array_equal(extend_labels(points, sample, truth[sample]), truth)


@pytest.mark.parametrize("central", ["ssc", "tsc"])
def test_fed_sc_compares_only_a_sample_and_stays_within_a_point(central, monkeypatch):
    devices, truth = subspace_devices(0, devices=400, each=12, noise=0.1)
    model, scores = FedSC(5, central=central, local_clusters=2, random_state=0), []
    for most in (800, 300):
        monkeypatch.setattr(fed_sc, "MOST_COMPARED", most)
        scores.append(accuracy(np.concatenate(truth), np.concatenate(model.fit_predict(devices))))
        assert np.count_nonzero(model._server["nodes"] >= 0) == most
    assert scores[1] > scores[0] - 1 > 90
