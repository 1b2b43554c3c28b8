"""A researcher's own methods, baselines, features and tables."""

import csv
import runpy
from dataclasses import replace

import anndata
import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from workflow.workspace import small_experiment

import fedsc
from fedsc.storage.batches import read_batch
from fedsc.storage.hdf5 import read_file
from fedsc.sweep.config import plugins, user_code
from fedsc.sweep.plan.planner import make_plan

EXAMPLE = ROOT / "workflow/starter/my_method.py"


def test_a_table_is_dealt_to_own_pooled_and_flaky_methods(workspace):
    rng = np.random.default_rng(0)
    kinds = np.arange(600) % 3
    counts = sparse.csr_matrix(
        rng.poisson(0.1 + 6 * (np.arange(30) % 3 == kinds[:, None])), dtype="f4"
    )
    cells = pd.DataFrame({"type": np.array(["B", "NK", "T"])[kinds]}, map(str, range(600)))
    anndata.AnnData(counts, cells).write_h5ad(workspace.folder / "cells.h5ad")
    methods = {
        "=new": {"method": f"{EXAMPLE}:METHOD", "centres": 4},
        "pooled": {"method": "sklearn.cluster:KMeans", "n_init": 3, "n_clusters": 5},
        "flaky": {"method": "fed-sc-plus", "dropout": 0.3},
        "flaky-k": {"method": "k-fed", "dropout": 0.3},
    }
    reduced = {"transformer": "sklearn.decomposition:TruncatedSVD", "n_components": 5}
    experiment = {
        "description": None,
        "data": {"source": "table", "path": "cells.h5ad", "label_column": "type"},
        "partition": {"scheme": "iid", "devices": 10},
        "methods": methods,
        "cases": {"raw": {}, "reduced": {"features": reduced}},
        "seeds": [4],
    }
    workspace.configure(experiment)
    workspace.run()
    rows = {(row["method"], row["case"]): row for row in workspace.rows()}
    assert [float(rows["'=new", case]["acc"]) for case in ("raw", "reduced")] == [100, 100]
    shards = [read_file(path, "shard")[0] for path in workspace.results.rglob("devices/0.h5")]
    assert sorted("points" in shard for shard in shards) == [False, True]

    stored = read_batch(
        workspace.folder / rows["pooled", "reduced"]["folder"] / "labels.h5", "labels"
    )
    dealt = counts[np.concatenate([own["records"] for own in stored[0].values()])]
    expected = KMeans(5, n_init=3, random_state=4).fit_predict(
        TruncatedSVD(5, random_state=4).fit_transform(dealt)
    )
    found = np.concatenate([own["labels"] for own in stored[0].values()])
    np.testing.assert_array_equal(found, expected)
    marks = [
        rows[method, case]["pooled"]
        for method in ("pooled", "flaky")
        for case in experiment["cases"]
    ]
    assert marks == ["method", "features and method", "", "features"]
    assert "(pooled method)" in (workspace.results / "report.html").read_text()

    scores = ("acc", "acc_took_part", "devices_took_part", "unassigned")
    assert [float(rows["flaky", "raw"][score]) for score in scores] == [100, 100, 7, 0]
    assert [float(rows["flaky-k", "raw"][score]) for score in scores] == [70, 100, 7, 180]
    with (workspace.results / "comparisons.tsv").open() as file:
        assert {row["conclusion"] for row in csv.DictReader(file, delimiter="\t")} == {
            "too few seeds"
        }


def test_only_a_change_of_its_code_renames_a_methods_own_steps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(EXAMPLE.read_text() + "import my_helper\n")
    (tmp_path / "my_helper.py").write_text("SCALE = 1\n")
    methods = {"mine": {"method": "mine.py:METHOD"}, "k": {"method": "k-fed"}}

    def keys_after(file, addition):
        with (tmp_path / file).open("a") as text:
            text.write(addition)
        user_code.load.cache_clear()
        plugins.find_method.cache_clear()
        made = make_plan({"experiments": {"e": small_experiment(methods=methods)}})
        return [row.key for row in made.rows]

    first = keys_after("mine.py", "")
    assert keys_after("mine.py", "\n# A remark.\n") == first
    edited, helped = (
        keys_after("mine.py", "EDITED = 1\n"),
        keys_after("my_helper.py", "SCALE = 2\n"),
    )
    assert len({first[0], edited[0], helped[0]}) == 3
    assert first[1] == edited[1] == helped[1]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (
            {"method": f"{EXAMPLE}:METHOD", "centers": 2},
            "centers: unknown key; did you mean 'centres'",
        ),
        ({"method": f"{EXAMPLE}:METHOD", "centres": 0}, "centres: should be greater than"),
        ({"method": f"{EXAMPLE}:METHODS"}, "has no 'METHODS'; did you mean 'METHOD'"),
        ({"method": f"{EXAMPLE}:summarize"}, "neither a fedsc.FederatedMethod nor"),
        ({"method": "nowhere.py:METHOD"}, "nowhere.py does not exist"),
        ({"method": "broken.py:METHOD"}, r'(?s)broken.py", line 1.*ZeroDivisionError'),
        (
            {"method": "sklearn.cluster:KMeans", "ninit": 2},
            "ninit: unknown key; did you mean 'n_init'",
        ),
        ({"method": "sklearn.cluster:DBSCAN", "n_clusters": 2}, "n_clusters: unknown key"),
        ({"method": "ssc", "dropout": 0.1}, "a pooled method has no uploads"),
    ],
)
def test_a_bad_entry_is_refused_before_anything_runs(entry, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "broken.py").write_text("1 / 0\n")
    with pytest.raises(fedsc.InputError, match=message):
        make_plan({"experiments": {"e": small_experiment(methods={"a": entry})}})


def test_the_contract_checks_pass_the_example_and_catch_slips():
    method = runpy.run_path(str(EXAMPLE))["METHOD"]
    assert len(EXAMPLE.read_text().splitlines()) < 40
    fedsc.check_method(method, centres=2)
    unseeded = np.random.default_rng(0)

    def scaling(points, *others):
        points *= 2
        return method.summarize(points, *others)

    for slip, message in (
        ({"summarize": scaling}, "changes the points"),
        ({"combine": lambda uploads, own, _: method.combine(uploads, own, unseeded)}, "same seed"),
        ({"combine": lambda uploads, *_: ([{"labels": [0]}] * len(uploads), {})}, "3 integer"),
        ({"summarize": lambda points, *_: ({}, {"vectors": points})}, "`pieces` must be 60"),
    ):
        with pytest.raises(fedsc.InputError, match=message):
            fedsc.check_method(replace(method, **slip))
