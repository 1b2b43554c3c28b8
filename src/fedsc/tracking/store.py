"""The MLflow store: a server if one is named, and otherwise a SQLite file in the results folder."""

import logging
import os
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from fedsc.atomic import write_bytes
from fedsc.errors import InputError

STORE = "mlflow.db"
ARTIFACTS = "mlflow-artifacts"
QUIET_ENVIRONMENT = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}


def server_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI", "")


def store_uri(folder: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(folder.absolute() / STORE)).render_as_string()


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
        _relocate_artifacts(results)
        return connect(store_uri(results))
    except Exception as error:
        rebuild = "delete it, and `fedsc run` rebuilds it from the result files"
        if "out-of-date database schema" not in str(error):
            raise InputError(f"{path} is damaged ({error}); {rebuild}") from None
        raise InputError(
            f"{path} was made by another version of MLflow. If that was an older one, run "
            f"`mlflow db upgrade sqlite:///{path}`; otherwise upgrade MLflow, or {rebuild}"
        ) from None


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


def _relocate_artifacts(results: Path) -> None:
    """MLflow stores absolute paths, and has no call to change them for a folder that was moved."""
    root, marker = (results.absolute() / ARTIFACTS).as_uri(), f"/{ARTIFACTS}/"
    with closing(sqlite3.connect(results / STORE)) as database, database:
        for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
            for (old,) in database.execute(f"SELECT DISTINCT {column} FROM {table}").fetchall():
                if marker in old and not old.startswith(f"{root}/"):
                    new = f"{root}/{old.rpartition(marker)[2]}"
                    database.execute(f"UPDATE {table} SET {column}=? WHERE {column}=?", (new, old))


if __name__ == "__main__":
    empty_store()
