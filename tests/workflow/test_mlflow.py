"""The store follows the result files, wherever it is."""

import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from unittest.mock import Mock

import psutil
import pytest
import requests
from workflow.workspace import Workspace, small_experiment

from fedsc.tracking.runs import Run, Tracker
from fedsc.tracking.store import STORE, empty_store
from fedsc.tracking.views import CONDITION


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(words, port, cwd):
    address = f"http://127.0.0.1:{port}"
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    command = [sys.executable, "-m", *words, "--port", str(port)]
    with subprocess.Popen(command, cwd=cwd, env=environment, **quiet) as server:
        try:
            for _ in range(600):
                assert server.poll() is None
                with suppress(requests.ConnectionError):
                    if requests.get(f"{address}/health", timeout=60).ok:
                        break
                time.sleep(0.2)
            yield address
        finally:
            for process in [*psutil.Process(server.pid).children(recursive=True), server]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def test_logging_twice_adds_nothing_and_a_deleted_store_is_rebuilt(finished):
    finished.fedsc("run", "c.yaml", "--", "--keep-going")  # which settles the copy in its place
    before, [run] = finished.outputs(), finished.runs()
    shutil.rmtree(finished.results / "mlflow-artifacts")
    finished.run()
    assert len(finished.client().list_artifacts(run.info.run_id)) == 2  # a figure, and code/
    [again] = finished.runs()
    assert (again.info.run_id, finished.runs(deleted=True)) == (run.info.run_id, [])
    assert len(finished.client().get_metric_history(run.info.run_id, "acc")) == 1

    (finished.results / "mlflow.db").unlink()
    finished.run()
    # Under another name, since this process still holds the deleted file open.
    copy = (finished.results / "mlflow.db").rename(finished.results / "copy.db")
    [rebuilt] = finished.runs(f"sqlite:///{copy}")
    assert rebuilt.info.run_id != run.info.run_id
    assert (rebuilt.data.metrics, rebuilt.data.params) == (run.data.metrics, run.data.params)
    assert finished.outputs() == before


def test_a_copied_folder_opens_in_the_ui_with_its_figures(finished):
    [before], finished = (
        finished.runs(),
        Workspace(finished.folder.rename(finished.folder.with_name("why? 100%25 #1"))),
    )
    with serving(["fedsc", "ui"], free_port(), finished.folder) as address:
        [run] = finished.runs(address)
        assert (run.data.metrics, run.data.params) == (before.data.metrics, before.data.params)
        assert run.info.artifact_uri.startswith(finished.results.as_uri())
        [figure] = finished.results.glob("figures/*.png")
        query = {"run_uuid": run.info.run_id, "path": figure.name}
        served = requests.get(f"{address}/get-artifact", query, timeout=60)
        assert served.content == figure.read_bytes()


def test_a_question_mark_in_the_path_does_not_move_the_store(finished, tmp_path):
    odd = Workspace(finished.folder.rename(tmp_path / "what?x=1"))
    odd.configure(small_experiment(seeds=[0, 1]))
    assert "MLflow: fedsc ui" in odd.run().stdout
    assert list(tmp_path.iterdir()) == [odd.folder]
    assert len(Workspace(odd.folder.rename(tmp_path / "plain")).runs()) == 2


def test_an_unreachable_server_costs_nothing_and_the_next_run_catches_up(finished, tmp_path):
    port = free_port()
    environment = os.environ | {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{port}"}
    shown = finished.run(env=environment | {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}).stdout
    assert "MLflow: NOT logged" in shown
    assert finished.rows()[0]["status"] == "done"

    server = ["mlflow", "server", "--backend-store-uri", "sqlite:///s.db", "--workers", "1"]
    with serving(server, port, tmp_path) as address:
        client = finished.client(address)
        colleague = client.create_run(
            client.create_experiment("small"), tags={"fedsc.key": "x", "fedsc.folder": "theirs"}
        )
        for _ in range(2):
            assert "logged to the server" in finished.run(env=environment).stdout
        runs = finished.runs(address)
        assert len(runs) == 2
        [ours] = [run for run in runs if run.info.run_id != colleague.info.run_id]
        assert ours.data.metrics["acc"] == float(finished.rows()[0]["acc"])
        assert len(list((tmp_path / "mlartifacts").rglob("*.png"))) == 1


def trial(key, acc=50.0):
    return Run(key, key, "FINISHED", {"method": "m"}, {"acc": acc}, {CONDITION: "m"})


@pytest.mark.slow
def test_on_a_server_colleagues_runs_stay_and_one_refusal_stops_nothing_else(tmp_path, monkeypatch):
    (tmp_path / STORE).write_bytes(empty_store())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / STORE}")
    (tmp_path / "figure.png").touch()
    monkeypatch.setenv("LOGNAME", "colleague")  # who works in a copy of our folder
    theirs = Tracker(tmp_path, "folder")
    for name in ("shared", "closed"):
        theirs.log_scores(name, "", [trial("same"), trial("other")])
    client = theirs.client
    client.delete_run(theirs.logged["shared"][0][0].info.run_id)
    client.delete_experiment(client.get_experiment_by_name("closed").experiment_id)

    def their_runs():
        ids = [run.info.run_id for runs in theirs.logged.values() for run, _ in runs]
        return [client.get_run(run_id).to_dictionary() for run_id in ids]

    before = their_runs()
    monkeypatch.setenv("LOGNAME", "me")
    ours = Tracker(tmp_path, "folder")
    for name in ("closed", "shared"):
        ours.log_scores(name, "", [trial("same", 60), trial("new", 70)])
    failing = Mock(side_effect=[OSError("no room"), None])
    monkeypatch.setattr(ours.client, "log_artifact", failing)
    ours.log_artifacts({"shared": [tmp_path / "figure.png"]})
    assert their_runs() == before
    logged = [client.get_run(run.info.run_id).data for run, _ in ours.logged["shared"]]
    assert [(run.metrics["acc"], "fedsc.figures" in run.tags) for run in logged] == [
        (60, False),
        (70, True),
    ]
    assert ["'closed' was deleted" in ours.errors[0], "no room" in ours.errors[1]] == [True, True]


def test_a_store_from_another_mlflow_is_explained(finished):
    with closing(sqlite3.connect(finished.results / STORE)) as database, database:
        database.execute("UPDATE alembic_version SET version_num = 'from-the-future'")
    shown = finished.fedsc("ui", check=False).stderr
    assert "another version of MLflow" in shown
    assert "mlflow db upgrade sqlite:///results/mlflow.db" in shown
