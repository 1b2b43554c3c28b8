"""What a program that uses the estimators relies on: names, cores, threads and warnings."""

import os
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from helpers import subspace_devices, subspace_points
from threadpoolctl import threadpool_info, threadpool_limits

from fedsc import SSC, TSC, EnSC, FedSC, FedSCPlus, FedSCWarning, InputError, KFed
from fedsc.errors import Notes, warn_count
from fedsc.numerics import eigen, lasso
from fedsc.numerics.threads import map_blocks, map_tasks, use_threads

NAMES = [f"gene{k}" for k in range(30)]


def frames(devices, columns=NAMES):
    return [pd.DataFrame(points, columns=columns) for points in devices]


@pytest.fixture(scope="module")
def devices():
    return subspace_devices(0, devices=40, classes=4)[0]


@pytest.fixture(scope="module")
def fitted(devices):
    return FedSCPlus(4, random_state=0).fit(dict(zip("abcdefgh", frames(devices), strict=False)))


@pytest.mark.parametrize("estimator", [FedSC, KFed, SSC])
def test_feature_names_are_kept_and_forgotten_at_the_next_fit(estimator, devices):
    pick = (lambda parts: parts[0]) if estimator is SSC else list
    model = estimator(2, random_state=0).fit(pick(frames(devices)))
    assert model.feature_names_in_.tolist() == NAMES
    assert model.feature_names_in_.dtype == object
    assert not hasattr(model.fit(pick(frames(devices, range(30)))), "feature_names_in_")


@pytest.mark.parametrize("columns", [NAMES[::-1], NAMES[:-1]])
def test_other_columns_are_refused_in_predict_and_between_devices(fitted, devices, columns):
    first, second = frames(devices[:2])
    with pytest.raises(InputError, match="device b has other columns than the fitted data"):
        fitted.predict({"b": second[columns]})
    with pytest.raises(InputError, match="device 1 has other columns than device 0"):
        FedSC(2).fit([first, second[columns]])


def test_names_on_one_side_only_are_a_warning(fitted, devices):
    named = fitted.predict({"a": frames(devices)[0]})["a"]
    with pytest.warns(FedSCWarning, match=r"does not have valid feature names.*\(device a\)"):
        np.testing.assert_array_equal(fitted.predict({"a": devices[0]})["a"], named)
    with pytest.warns(FedSCWarning, match=r"device 1 has feature names.*\(device 0\)"):
        KFed(2).fit([devices[0], *frames(devices[1:3])])
    with pytest.warns(FedSCWarning, match="X has feature names"):
        FedSCPlus(2).fit(devices[:3]).predict(frames(devices[:3]))


def in_a_thread(function):
    """With a second thread alive, the devices get threads instead of processes."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@pytest.mark.parametrize("estimator", [FedSC, FedSCPlus, KFed])
@pytest.mark.parametrize("call", [lambda function: function(), in_a_thread])
def test_n_jobs_changes_neither_labels_nor_warnings(estimator, call, devices):
    devices = [np.vstack([points, np.zeros(30)]) for points in devices]
    outcomes = []
    for n_jobs in (None, 2):
        model = estimator(4, n_jobs=n_jobs, random_state=0)
        with pytest.warns(FedSCWarning, match="40 point") as caught:
            call(lambda model=model: model.fit(devices))
        said = [str(one.message) for one in caught if one.category is FedSCWarning]
        outcomes.append((model.labels_, model.confidence_, said))
    np.testing.assert_equal(*outcomes)


@pytest.mark.parametrize("estimator", [SSC, TSC])
def test_n_jobs_changes_nothing_in_centralized_methods(estimator):
    points = subspace_points(0, each=200, noise=0.05)[0]
    one, two = (estimator(4, n_jobs=n, random_state=0).fit(points) for n in (1, -1))
    np.testing.assert_array_equal(one.labels_, two.labels_)
    assert (one.affinity_matrix_ != two.affinity_matrix_).nnz == 0


def test_errors_in_workers_name_their_device(devices):
    with pytest.raises(InputError, match="device 2: row 0, column 0 holds NaN"):
        FedSC(2, n_jobs=2).fit([*devices[:2], devices[2] * np.nan])
    with pytest.raises(InputError, match="device 2 has 29 features"):
        KFed(2, pca=3, n_jobs=2).fit([*devices[:2], devices[2][:, 1:]])


@pytest.mark.parametrize("n_jobs", [0, 1.5, "all"])
def test_a_bad_n_jobs_is_refused(n_jobs, devices):
    with pytest.raises(InputError, match="n_jobs"):
        FedSC(2, n_jobs=n_jobs).fit(devices)


def test_tasks_are_not_forked_beside_another_thread():
    def process_ids():
        with use_threads(2):
            return set(map_tasks(lambda _: os.getpid(), [0, 1]))

    assert in_a_thread(process_ids) == {os.getpid()}


def test_warnings_in_worker_threads_reach_the_collector():
    notes = Notes()
    with use_threads(2), notes.collect("a"):
        map_blocks(lambda block: warn_count(1, "block(s)"), np.arange(2), 1)
    assert notes.lines() == ["2 block(s) (device a)"]


def blas_limits():
    return {
        pool["num_threads"]
        for pool in threadpool_info()
        if pool["user_api"] == "blas" and pool.get("threading_layer") != "openmp"
    }


def test_overlapping_fits_leave_the_blas_limit_as_it_was():
    entered, first_left = threading.Event(), threading.Event()

    def second():
        with use_threads(1):
            entered.set()
            first_left.wait(10)
            return blas_limits()

    original = in_a_thread(lambda: threadpool_limits(2, "blas"))
    before = blas_limits()
    with ThreadPoolExecutor(1) as pool:
        with use_threads(1):
            later = pool.submit(second)
            entered.wait(10)
        first_left.set()
    after = blas_limits()
    in_a_thread(original.restore_original_limits)
    assert later.result() <= {1}
    assert after == before


def test_an_eigensolver_that_gives_up_warns(monkeypatch):
    monkeypatch.setattr(eigen, "_MOST_FILTERS", 1)
    with pytest.warns(FedSCWarning, match="did not converge"):
        TSC(8).fit(np.random.default_rng(0).standard_normal((600, 3)))


def test_an_empty_graph_warns():
    with pytest.warns(FedSCWarning, match="no edges.*l1_ratio"):
        EnSC(4, l1_ratio=1e-12).fit(subspace_points(0)[0])


@pytest.mark.parametrize("estimator", [KFed, FedSC, FedSCPlus])
@pytest.mark.parametrize("pair", [np.eye(6)[:2] + 1, np.random.default_rng(0).normal(size=(2, 6))])
def test_fewer_distinct_points_than_clusters_is_never_silent(estimator, pair):
    devices = [np.tile(pair, (30, 1))] * 6
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            estimator(5, random_state=0).fit(devices)
        except InputError as error:
            said = str(error)
        else:
            said = " ".join(str(one.message) for one in caught)
    assert "n_clusters" in said


@pytest.mark.parametrize("gram_limit", [6000, 10])
def test_dense_supports_are_bounded_with_advice(monkeypatch, gram_limit):
    monkeypatch.setattr(lasso, "GRAM_LIMIT", gram_limit)
    points = np.random.default_rng(0).standard_normal((60, 200))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    with pytest.warns(FedSCWarning, match="60 point.*gamma to 3"):
        found = lasso.expression_rows(points, 50.0, most_support=12).tocsr().toarray()
    assert (np.count_nonzero(found, axis=1) == 12).all()
    if gram_limit > 60:  # each row is the optimum for a larger λ
        slack = np.abs((points - found @ points) @ points.T) * (1 - np.eye(60))
        np.testing.assert_allclose((slack / slack.max(axis=1, keepdims=True))[found != 0], 1)


def test_the_advice_is_given_even_if_the_server_then_refuses(monkeypatch):
    monkeypatch.setattr(lasso, "_LEAST_BOUND", 12)
    monkeypatch.setattr(lasso, "_BOUND_WORK", 0)
    devices = list(np.random.default_rng(0).poisson(3, (2, 60, 200)))
    with pytest.warns(FedSCWarning, match="gamma to 3"), pytest.raises(InputError, match="sent 2"):
        FedSC(5).fit(devices)
