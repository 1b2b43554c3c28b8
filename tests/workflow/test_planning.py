"""Configs are checked whole, and plans name exactly what their results depend on."""

import json
import shutil
import subprocess
import sys

import jsonschema
import numpy as np
import pytest
import yaml
from helpers import ROOT
from workflow.workspace import small_experiment

from fedsc.errors import InputError
from fedsc.sweep.config import reference
from fedsc.sweep.config.sources import Outline
from fedsc.sweep.config.trials import Dealing
from fedsc.sweep.plan.planner import make_plan, plan_file
from fedsc.sweep.plan.sizing import MOST_POINTS_AT_ONCE, Size

SHIPPED = sorted((ROOT / "config").rglob("*.yaml"))


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plan(top=None, **changes):
    return make_plan({"experiments": {"e": small_experiment(**changes)}} | (top or {}), "")


def step_counts(made):
    return {stage: len(steps) for stage, steps in made.steps.items() if steps}


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.name)
def test_shipped_configs_plan_and_match_the_json_schema(path):
    assert plan_file(path).rows
    jsonschema.validate(yaml.safe_load(path.read_text()), json.loads(reference.json_schema()))


def test_the_schema_and_the_key_reference_are_up_to_date():
    assert reference.SCHEMA_FILE.read_text().strip() == reference.json_schema(), "run `make schema`"
    assert reference.README.read_text() == reference.readme(), "run `make schema`"
    typo = {"experiments": {"e": small_experiment(methods={"a": {"method": "ssc", "gama": 3}})}}
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(typo, json.loads(reference.json_schema()))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": [1]}, r"e\.seed: unknown key; did you mean 'seeds'"),
        ({"seeds": [1, 1]}, "each seed once"),
        ({"data": {"source": "digit"}}, r"data\.source: no source 'digit'; did you mean 'digits'"),
        ({"data": {"source": "file", "path": "no.npz"}}, r"no\.npz does not exist"),
        ({"data": {"source": "file"}}, r"data\.path: this key is required"),
        ({"features": "scattering"}, "needs grey images"),
        ({"partition": None}, "partition: this key is required"),
        ({"partition": {"scheme": "natural"}}, "needs a file with a `site`"),
        ({"partition": {"scheme": "iid", "devices": 3}}, "points_per_device: synthetic data needs"),
        ({"sweep": {"partition.alpha": [1]}}, "has no use for alpha"),
        ({"sweep": {"partition.jitter": [0, 0.5]}}, "jitter: it needs images"),
        ({"sweep": {"partition.classes_per_device": [2, 5]}}, "asks for 5, but the data has 4"),
        ({"sweep": {"partition.devices": [3, True]}}, "true and false are not allowed"),
        ({"sweep": {"partition.devices": [3, 3]}}, "listed twice"),
        ({"sweep": {"partition.device": [3]}}, "did you mean 'devices'"),
        ({"sweep": {"methods.scc.gamma": [3]}}, "did you mean 'ssc'"),
        ({"sweep": {"methods.ssc.gamma": [3, 0.5]}}, r"ssc\.gamma: should be greater than 1"),
        ({"sweep": {"seeds": [[0]]}}, "cannot be varied here"),
        ({"sweep": {"data.noise": [0]}, "cases": {"a": {"data.noise": 1}}}, "also swept"),
        ({"methods": {"a": {"method": "fedsc"}}}, "did you mean 'fed-sc'"),
        ({"methods": {"a": "fed-sc"}}, "give its keys"),
        ({"plot": ["accuracy"]}, "no score 'accuracy'"),
        ({"published": [{"method": "ssc", "acc": "high"}]}, "a score with a number"),
        ({"published": [{"method": "ssc", "case": "b", "acc": 1}], "cases": {"a": {}}}, "no trial"),
        ({"sweep": {f"data.{k}": [*range(200)] for k in "abc"}}, "8,000,000 trials"),
        ({"sweep": {"partition.devices": [10**6]}}, "less than or equal to 100000"),
        ({"sweep": {"partition.points_per_class": [10**7]}}, "the limit is 200,000,000"),
    ],
)
def test_a_bad_config_is_refused_with_the_key_and_the_cause(changes, message):
    with pytest.raises(InputError, match=message):
        plan(**changes)


def test_all_problems_are_reported_at_once():
    with pytest.raises(InputError, match=r"(?s)data\.nois: .*methods\.a\.gama: "):
        plan(data={"source": "synthetic", "nois": 1}, methods={"a": {"method": "ssc", "gama": 3}})


def test_yaml_slips_are_located(tmp_path):
    for text, message in (
        ("a: 1\na: 2", "line 2.*'a' appears twice"),
        ("a: [", "not valid"),
        ("", "expected keys"),
    ):
        (tmp_path / "c.yaml").write_text(text)
        with pytest.raises(InputError, match=f"(?s)c.yaml.*{message}"):
            plan_file(tmp_path / "c.yaml")


def test_cases_cross_with_sweeps_and_other_methods_run_once():
    methods = {"a.1": {"method": "fed-sc"}, "b": {"method": "k-fed"}}
    made = plan(
        methods=methods,
        cases={"few": {"partition.devices": 5}, 7: {"partition.devices": 7, "data.noise": 0}},
        sweep={"methods.a.1.channel_noise": [0, "1e-3"]},
        seeds=[0, 1],
    )
    assert [(row.method, *row.axes.values()) for row in made.rows if row.seed == 0] == [
        ("a.1", "few", 0.0),
        ("a.1", "few", 0.001),
        ("b", "few"),
        ("a.1", "7", 0.0),
        ("a.1", "7", 0.001),
        ("b", "7"),
    ]
    assert step_counts(made) == {"shards": 4, "local": 8, "central": 12, "labels": 12, "scores": 12}


def test_keys_ignore_what_cannot_change_a_result(tmp_path):
    spelt_out = {"x": {"method": "fed-sc", "local_clusters": 2, "gamma": 50}}
    assert plan().rows[0].key == plan({"devices_per_job": 1}, methods=spelt_out).rows[0].key
    np.savez("d.npz", X=np.eye(8), labels=np.arange(8) % 2)
    (tmp_path / "elsewhere").mkdir()
    shutil.copy("d.npz", "elsewhere")
    keys = {
        plan(data={"source": "file", "path": p}).rows[0].key for p in ("d.npz", "elsewhere/d.npz")
    }
    assert len(keys) == 1


def test_an_edited_algorithm_renames_exactly_the_steps_that_use_it(tmp_path):
    shutil.copytree(
        ROOT / "src/fedsc", tmp_path / "fedsc", ignore=shutil.ignore_patterns("__pycache__")
    )
    methods = {"a": {"method": "fed-sc"}, "b": {"method": "k-fed"}}
    config = {"experiments": {"e": small_experiment(methods=methods)}}
    script = (
        "from fedsc.sweep.plan.planner import make_plan\n"
        f"for stage, steps in make_plan({config}, '').steps.items():\n"
        "    print(*(f'{stage}/{key}' for key in steps))"
    )

    def steps():
        return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())

    def renamed_by_editing(module):
        before = steps()
        with (tmp_path / "fedsc" / module).open("a") as file:
            file.write("EDITED = True\n")
        return sorted(step.split("-synthetic")[0] for step in steps() - before)

    later = ("central", "labels", "local", "scores")
    assert renamed_by_editing("methods/k_fed.py") == [f"{stage}/k-fed" for stage in later]
    assert len(renamed_by_editing("numerics/homotopy.py")) == 8
    assert renamed_by_editing("evaluation/scores.py") == ["scores/fed-sc", "scores/k-fed"]


def test_resources_follow_the_size_and_grow_on_a_retry():
    small = plan()
    partition = {"devices": 2000, "classes_per_device": 20, "points_per_class": 50}
    large = plan(
        data={"source": "synthetic"}, partition=partition, methods={"a": {"method": "fed-sc"}}
    )
    [little], [big] = (made.steps["central"].values() for made in (small, large))
    assert little.requested_memory_mb(1) < big.requested_memory_mb(1) < big.requested_memory_mb(2)
    assert little.runtime_minutes(1) < big.runtime_minutes(1) < big.runtime_minutes(2)
    [local] = large.steps["local"].values()
    assert len(local.batches) > 1
    assert 15 < local.seconds < 60
    assert small.is_trivial("scores")
    assert not large.is_trivial("scores")


def test_one_download_and_one_set_of_features_serve_every_trial():
    partition = {"devices": 400, "classes_per_device": 3, "points_per_class": 50}
    data = {"source": "emnist", "split": "balanced"}
    counts = step_counts(plan(data=data, features="scattering", partition=partition, seeds=[0, 1]))
    assert (counts["downloads"], counts["data"], counts["features"], counts["shards"]) == (
        1,
        1,
        1,
        2,
    )


def test_sites_are_hashed_with_the_tables_beside_a_matrix_and_never_refused_on_a_guess(tmp_path):
    for name in ("a_matrix.mtx", "a_barcodes.tsv"):
        (tmp_path / name).write_text("1")
    methods = {"k": {"method": "k-fed", "n_clusters": 2, "local_clusters": 2}}
    sites = {"data": {"source": "sites", "files": ["a_matrix.mtx"]}, "partition": None}
    before = plan(**sites, methods=methods).rows[0].key
    (tmp_path / "a_barcodes.tsv").write_text("2")
    assert plan(**sites, methods=methods).rows[0].key != before
    guess = Dealing(None, "raw", None, Outline(10**9, 1000, None, sites=4))
    assert Size.of(guess).total <= MOST_POINTS_AT_ONCE


def test_a_dotted_key_wins_over_its_whole_section_and_published_numbers_match_swept_ones():
    whole = {"devices": 3, "classes_per_device": 1, "points_per_class": 5}
    made = plan(
        cases={1: {"partition.devices": 7, "partition": whole}},
        sweep={"data.noise": ["1e-3"]},
        published=[{"method": "ssc", "case": 1, "data.noise": "1e-3", "acc": 50}],
    )
    assert made.rows[0].params["partition.devices"] == 7
    assert made.rows[0].axes.items() < made.experiments["e"]["published"][0].items()
