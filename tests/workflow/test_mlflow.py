"""The store follows the result files, wherever it is."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import requests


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
    before, [run] = finished.outputs(), finished.runs()
    shutil.rmtree(finished.results / "mlflow-artifacts")
    finished.run()
    assert len(finished.client().list_artifacts(run.info.run_id)) == 1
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
    with serving(["fedsc", "ui"], free_port(), finished.folder) as address:
        [run] = finished.runs(address)
        assert run.info.artifact_uri.startswith(finished.results.as_uri())
        [figure] = (finished.results / "figures").iterdir()
        query = {"run_uuid": run.info.run_id, "path": figure.name}
        served = requests.get(f"{address}/get-artifact", query, timeout=60)
        assert served.content == figure.read_bytes()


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
