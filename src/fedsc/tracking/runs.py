"""Logging to MLflow. The result files are the truth, and the store is brought in line with them."""

import logging
import math
import os
import secrets
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

from fedsc import __version__
from fedsc.atomic import write_bytes, write_text
from fedsc.storage.describe import file_digest
from fedsc.sweep.plan.fingerprints import digest
from fedsc.sweep.plan.steps import ARTIFACTS, BOOKKEEPING, RESULTS, STORE, Plan
from fedsc.sweep.score_files import DONE, FAILED, PENDING, TIMED_OUT
from fedsc.sweep.status import Outcome

QUIET_ENVIRONMENT = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}

_RUN_STATUS = {DONE: "FINISHED", FAILED: "FAILED", TIMED_OUT: "KILLED"}


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or store_uri(RESULTS)


def store_uri(results: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(results.absolute() / STORE.name)).render_as_string()


def relocate_artifacts(results: Path) -> None:
    """MLflow stores absolute paths, so a results folder that was moved needs them rewritten."""
    root, marker = (results.absolute() / ARTIFACTS.name).as_uri(), f"/{ARTIFACTS.name}/"
    with closing(sqlite3.connect(results / STORE.name)) as database, database:
        for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
            for (old,) in database.execute(f"SELECT DISTINCT {column} FROM {table}").fetchall():
                if marker in old and not old.startswith(f"{root}/"):
                    new = f"{root}/{old.rpartition(marker)[2]}"
                    database.execute(f"UPDATE {table} SET {column}=? WHERE {column}=?", (new, old))


class Tracker:
    def __init__(self, uri: str) -> None:
        os.environ.update(QUIET_ENVIRONMENT)
        # The defaults would keep a finished run waiting for minutes on a server that is down.
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
        from mlflow import MlflowClient

        logging.getLogger("mlflow").setLevel(logging.WARNING)
        self.is_local = uri == store_uri(RESULTS)
        if self.is_local and not STORE.exists():
            _create_store()
        self.client = MlflowClient(uri)
        if self.is_local:
            relocate_artifacts(RESULTS)
        self.owner = _folder_id()

    def log(self, plan: Plan, outcomes: list[Outcome], figures: dict[str, list[Path]]) -> None:
        for name, shown in plan.experiments.items():
            experiment = self._experiment(name, shown["description"])
            wanted = {
                _run_key(outcome): outcome
                for outcome in outcomes
                if outcome.row.experiment == name and outcome.status != PENDING
            }
            runs = self._reconcile(experiment, wanted)
            pictures = figures.get(name, [])
            stamp = digest([file_digest(path) for path in pictures])[:16]
            for key, outcome in wanted.items():
                run = runs.get(key) or self._start_run(experiment, key, outcome)
                self._complete(run, outcome, pictures, stamp)

    def _experiment(self, name: str, description: str) -> str:
        found = self.client.get_experiment_by_name(name)
        if found is None:
            location = (
                (ARTIFACTS / digest(name)[:12]).absolute().as_uri() if self.is_local else None
            )
            # Without its kind, the UI opens an experiment on its page for language models.
            tags = {
                "mlflow.experimentKind": "custom_model_development",
                "mlflow.note.content": description,
            }
            return str(self.client.create_experiment(name, location, tags))
        if found.lifecycle_stage == "deleted":
            self.client.restore_experiment(found.experiment_id)
        return str(found.experiment_id)

    def _reconcile(self, experiment: str, wanted: dict[str, Outcome]) -> dict[str, Any]:
        """Keep one run for each wanted key, and retire our others. Other people's runs stay."""
        kept: dict[str, Any] = {}
        for run in sorted(self._runs(experiment), key=lambda run: run.info.lifecycle_stage):
            key, active = run.data.tags.get("fedsc.key"), run.info.lifecycle_stage == "active"
            ours = key and (self.is_local or run.data.tags.get("fedsc.folder") == self.owner)
            if key in wanted and key not in kept and not (ours and _is_outdated(run, wanted[key])):
                kept[key] = run
                if not active:
                    self.client.restore_run(run.info.run_id)
            elif ours and active:
                self.client.delete_run(run.info.run_id)
        return kept

    def _runs(self, experiment: str) -> Iterator[Any]:
        from mlflow.entities import ViewType

        token = None
        while True:
            page = self.client.search_runs([experiment], "", ViewType.ALL, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _start_run(self, experiment: str, key: str, outcome: Outcome) -> Any:
        tags = {
            "fedsc.key": key,
            "fedsc.folder": self.owner,
            "fedsc.status": outcome.status,
            "fedsc.version": __version__,
            "fedsc.code_hash": outcome.row.code_hash,
            "fedsc.data_hash": outcome.row.data_hash,
            "mlflow.source.name": "fedsc",
            "mlflow.source.type": "JOB",
        }
        # A failure's cause may quote a cell of the data, so it stays in the log.
        note = f"See {outcome.log}" if outcome.status == FAILED else "\n\n".join(outcome.notes)
        tags |= {"mlflow.note.content": note[:4000]} if note else {}
        return self.client.create_run(experiment, tags=tags, run_name=outcome.title[:250])

    def _complete(self, run: Any, outcome: Outcome, figures: list[Path], stamp: str) -> None:
        """The status is set last, so a run whose logging was cut short is finished next time."""
        from mlflow.entities import Metric, Param

        row, run_id = outcome.row, run.info.run_id
        if run.info.status == "RUNNING":
            values = {"method": row.method, "seed": row.seed} | row.params
            values |= {"case": row.axes["case"]} if "case" in row.axes else {}
            now = int(time.time() * 1000)
            self.client.log_batch(
                run_id,
                [
                    Metric(k, v, now, 0)
                    for k, v in outcome.metrics.items()
                    if k not in run.data.metrics
                ],
                [Param(k, str(v)[:6000]) for k, v in values.items() if k not in run.data.params],
            )
            self.client.set_terminated(run_id, _RUN_STATUS[outcome.status])
        folder = Path(url2pathname(urlparse(run.info.artifact_uri).path))
        lost = self.is_local and not all((folder / path.name).exists() for path in figures)
        if figures and (lost or run.data.tags.get("fedsc.figures") != stamp):
            for path in figures:
                self.client.log_artifact(run_id, str(path))
            self.client.set_tag(run_id, "fedsc.figures", stamp)


def _run_key(outcome: Outcome) -> str:
    row = outcome.row
    return digest(
        [row.method, row.seed, row.axes.get("case"), row.params, row.key, outcome.status]
    )[:24]


def _is_outdated(run: Any, outcome: Outcome) -> bool:
    """Whether the trial was computed again since, and so has other times."""
    logged = run.data.metrics
    return any(
        not math.isclose(logged[name], value, rel_tol=1e-6, abs_tol=1e-12)
        for name, value in outcome.metrics.items()
        if name in logged
    )


def _create_store() -> None:
    """Build the empty store in memory: one that was cut short on disk would never open again."""
    from mlflow.store.db.utils import _initialize_tables
    from sqlalchemy import StaticPool, create_engine

    memory = sqlite3.connect(":memory:")
    _initialize_tables(create_engine("sqlite://", creator=lambda: memory, poolclass=StaticPool))
    write_bytes(STORE, memory.serialize())


def _folder_id() -> str:
    """Tells this results folder's runs from those of colleagues on a shared server."""
    path = BOOKKEEPING / "folder-id.txt"
    if not path.exists():
        write_text(path, secrets.token_hex(8))
    return path.read_text()
