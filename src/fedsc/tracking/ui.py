"""MLflow's UI for the embedded store, on loopback."""

import os
import socket
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from typing import NoReturn

from fedsc.errors import InputError
from fedsc.sweep.plan.steps import ARTIFACTS, RESULTS, STORE
from fedsc.tracking.runs import QUIET_ENVIRONMENT, relocate_artifacts, store_uri

_HOST = "127.0.0.1"
# Without this the UI opens on its pages for language models.
_CHARTS = "runs?workflowType=machine_learning&compareRunsMode=CHART"


def serve(folder: Path, port: int | None) -> NoReturn:
    """Print where to look, and become the server. `folder` is a results folder, or holds one."""
    results = (
        folder
        if (folder / STORE.name).exists() and not (folder / STORE).exists()
        else folder / RESULTS
    )
    store = results / STORE.name
    if not store.exists():
        remote = os.environ.get("MLFLOW_TRACKING_URI")
        fix = "open the server in MLFLOW_TRACKING_URI" if remote else "`fedsc run` builds it"
        raise InputError(f"{store} does not exist; {fix}")
    try:
        relocate_artifacts(results)
        experiments = _experiments(store)
    except sqlite3.Error as error:
        raise InputError(f"{store}: {error}; delete it, and `fedsc run` rebuilds it") from None
    port = _free_port([port] if port else list(range(5000, 5050)))
    print(f"MLflow is starting at http://{_HOST}:{port} (Ctrl-C stops it). Compare the runs of:")
    for number, name in experiments:
        print(f"  {name}: http://{_HOST}:{port}/#/experiments/{number}/{_CHARTS}")
    sys.stdout.flush()
    # One worker and no job runner start four times faster, and are plenty for one reader.
    command = [
        sys.executable,
        "-P",
        "-m",
        "mlflow",
        "server",
        "--backend-store-uri",
        store_uri(results),
    ]
    command += [
        "--default-artifact-root",
        (results.absolute() / ARTIFACTS.name).as_uri(),
        "--no-serve-artifacts",
    ]
    command += ["--host", _HOST, "--port", str(port), "--workers", "1"]
    command += ["--uvicorn-opts", "--log-level warning"]
    settings = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "PYTHONWARNINGS": "ignore"}
    os.execve(sys.executable, command, os.environ | QUIET_ENVIRONMENT | settings)


def _experiments(store: Path) -> list[tuple[int, str]]:
    query = (
        "SELECT experiment_id, name FROM experiments WHERE experiment_id IN "
        "(SELECT experiment_id FROM runs WHERE lifecycle_stage = 'active')"
    )
    with closing(sqlite3.connect(store)) as database:
        return database.execute(query).fetchall()


def _free_port(ports: list[int]) -> int:
    for port in ports:
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind((_HOST, port))
            except OSError:
                continue
        return port
    raise InputError(f"port {ports[0]} is in use; choose another with --port")
