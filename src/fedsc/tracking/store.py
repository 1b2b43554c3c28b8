"""The MLflow store: a server if one is named, and otherwise a SQLite file in the results folder."""

import hashlib
import logging
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname
from uuid import uuid4

from fedsc.atomic import write_bytes
from fedsc.errors import InputError

STORE = "mlflow.db"
ARTIFACTS = "mlflow-artifacts"
QUIET_ENVIRONMENT = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}


def server_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI", "")


def store_uri(folder: Path) -> str:
    """From the working directory, since MLflow takes a `?` or `%` above it for part of a URL."""
    return f"sqlite:///{os.path.relpath(folder / STORE)}"


def artifact_location(results: Path, experiment: str) -> str:
    folder = hashlib.sha256(experiment.encode()).hexdigest()[:12]
    return (results.resolve() / ARTIFACTS / folder).as_uri()


def local_folder(uri: str) -> Path:
    return Path(url2pathname(urlparse(uri).path))


def all_runs(client: Any, experiment: str) -> Iterator[Any]:
    """Deleted ones too."""
    from mlflow.entities import ViewType

    token = None
    while True:
        page = client.search_runs([experiment], "", ViewType.ALL, page_token=token)
        yield from page
        if not (token := page.token):
            return


def preload() -> None:
    """Most of the time of logging a small run."""
    os.environ.update(QUIET_ENVIRONMENT)
    import_module("mlflow" if server_uri() else "mlflow.store.tracking.sqlalchemy_store")


def has_runs(results: Path) -> bool:
    """Without MLflow, whose import takes longer than finding that there is nothing to do."""
    if (results / STORE).exists():
        with suppress(sqlite3.Error), closing(sqlite3.connect(results / STORE)) as database:
            return bool(database.execute("SELECT count(*) FROM runs").fetchone()[0])
    return False


def connect(uri: str) -> Any:
    os.environ.update(QUIET_ENVIRONMENT)
    # The defaults would keep a finished run waiting for minutes on a server that is down.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    return MlflowClient(uri)


def open_embedded(results: Path) -> Any:
    """A client of the folder's own store, which is made if need be."""
    from sqlalchemy import Engine, event

    # Waiting for the disk is half the time of logging, and the result files can rebuild the store.
    event.listen(Engine, "connect", _without_waiting)
    path = results / STORE
    if not path.exists():
        write_bytes(path, empty_store())
    try:
        client = connect(store_uri(results))
        experiments = client.search_experiments(max_results=50_000)
    except Exception as error:
        rebuild = "delete it, and `fedsc run` rebuilds it from the result files"
        if "out-of-date database schema" not in str(error):
            raise InputError(f"{path} is damaged ({error}); {rebuild}") from None
        raise InputError(
            f"{path} was made by another version of MLflow. If that was an older one, run "
            f"`mlflow db upgrade sqlite:///{path}`; otherwise upgrade MLflow, or {rebuild}"
        ) from None
    for experiment in experiments:
        here = artifact_location(results, experiment.name)
        if f"/{ARTIFACTS}/" in (was := experiment.artifact_location) and not was.startswith(
            here.rpartition("/")[0] + "/"
        ):
            _relocate(client, experiment, here)
    return client


def _without_waiting(connection: Any, _: Any) -> None:
    if isinstance(connection, sqlite3.Connection):
        connection.execute("PRAGMA synchronous = OFF")


def empty_store() -> bytes:
    """Made aside, as one cut short would never open again, and kept, as it takes seconds."""
    from importlib.metadata import version

    from platformdirs import user_cache_path

    kept = user_cache_path("fedsc") / f"empty-mlflow-{version('mlflow')}.db"
    with suppress(OSError):
        return kept.read_bytes()
    with tempfile.TemporaryDirectory() as folder:
        connect(store_uri(Path(folder))).search_experiments()
        content = Path(folder, STORE).read_bytes()
    with suppress(InputError):
        write_bytes(kept, content)
    return content


def _relocate(client: Any, old: Any, location: str) -> None:
    """For a folder that was moved or copied: MLflow's paths are absolute, and cannot be changed.

    So the runs go to a new experiment. The old one stays among the deleted, under another name.
    """
    from mlflow.entities import Param

    new = client.create_experiment(f"moving-{uuid4().hex}", location, old.tags)
    for run in all_runs(client, old.experiment_id):
        info, data = run.info, run.data
        if info.lifecycle_stage == "active":
            copy = client.create_run(new, info.start_time, data.tags, info.run_name).info
            history = [
                m for key in data.metrics for m in client.get_metric_history(info.run_id, key)
            ]
            client.log_batch(copy.run_id, history, [Param(*pair) for pair in data.params.items()])
            client.set_terminated(copy.run_id, info.status, info.end_time)
            files = (
                local_folder(location).parent / info.artifact_uri.rpartition(f"/{ARTIFACTS}/")[2]
            )
            if files.exists():
                shutil.copytree(files, local_folder(copy.artifact_uri))
    client.rename_experiment(old.experiment_id, f"{old.name[:400]} (before move {new})")
    client.rename_experiment(new, old.name)
    client.delete_experiment(old.experiment_id)


if __name__ == "__main__":
    empty_store()
