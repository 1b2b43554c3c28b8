"""Logging to MLflow. The result files are the truth, and the store is brought in line with them."""

import getpass
import hashlib
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

from fedsc.atomic import write_bytes
from fedsc.errors import InputError
from fedsc.tracking.store import ARTIFACTS, connect, open_embedded, server_uri
from fedsc.tracking.views import CONDITION

_MOST_FAILED_UPLOADS = 3  # each may wait for a timeout


@dataclass(frozen=True)
class Run:
    key: str  # the same for as long as it is the same trial
    name: str
    status: str
    params: dict[str, Any]
    metrics: dict[str, float]
    tags: dict[str, str]


class Tracker:
    """Whatever MLflow's trouble, it costs no result: it ends up in `errors`."""

    def __init__(self, results: Path, folder_id: str) -> None:
        self.results, self.is_local = results, not server_uri()
        self.owner = {"fedsc.folder": folder_id, "mlflow.user": getpass.getuser()}
        self.errors: list[str] = []
        self.logged: dict[str, list[Any]] = {}
        self.client: Any = None
        with self._noting("no store"):
            self.client = open_embedded(results) if self.is_local else connect(server_uri())

    def log_scores(self, name: str, description: str, runs: list[Run]) -> None:
        if self.client is None:
            return
        with self._noting(f"experiment {name!r}"):
            experiment = self._experiment(name, description)
            kept = self._reconcile(experiment, {run.key: run for run in runs})
            self.logged[name] = [
                self._complete(kept.get(run.key) or self._start(experiment, run), run)
                for run in runs
            ]

    def log_figures(self, figures: dict[str, list[Path]]) -> None:
        for name, runs in self.logged.items():
            paths, failures = figures[name], len(self.errors)
            stamp = _short_hash(b"".join(path.read_bytes() for path in paths))
            for run in runs if paths else ():
                if len(self.errors) < failures + _MOST_FAILED_UPLOADS:
                    with self._noting(f"the figures of {run.info.run_name!r}"):
                        self._upload(run, paths, stamp)

    @contextmanager
    def _noting(self, what: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.errors.append(str(error))
        except Exception as error:
            cause = " ".join(str(error).split())[:300]
            self.errors.append(f"{what}: {type(error).__name__}: {cause}")

    def _experiment(self, name: str, description: str) -> str:
        found = self.client.get_experiment_by_name(name)
        if found is None:
            folder = self.results.absolute() / ARTIFACTS / _short_hash(name.encode())
            # Without its kind, the UI opens an experiment on its page for language models.
            tags = {
                "mlflow.experimentKind": "custom_model_development",
                "mlflow.note.content": description,
            }
            location = folder.as_uri() if self.is_local else None
            return str(self.client.create_experiment(name, location, tags))
        if found.lifecycle_stage == "deleted":
            if not self.is_local:  # restoring it would bring back colleagues' runs too
                raise InputError(
                    f"experiment {name!r} was deleted on the server; restore it, or rename yours"
                )
            self.client.restore_experiment(found.experiment_id)
        return str(found.experiment_id)

    def _reconcile(self, experiment: str, wanted: dict[str, Run]) -> dict[str, Any]:
        """Of our runs, keep one for each wanted key and retire the others."""
        kept: dict[str, Any] = {}
        for run in sorted(self._our_runs(experiment), key=lambda run: run.info.lifecycle_stage):
            key, active = run.data.tags["fedsc.key"], run.info.lifecycle_stage == "active"
            if key in wanted and key not in kept and not _is_outdated(run, wanted[key]):
                kept[key] = run
                if not active:
                    self.client.restore_run(run.info.run_id)
            elif active:
                self.client.delete_run(run.info.run_id)
        return kept

    def _our_runs(self, experiment: str) -> Iterator[Any]:
        """A colleague may have the very same trial, or a copy of this very folder."""
        from mlflow.entities import ViewType

        token = None
        while True:
            page = self.client.search_runs([experiment], "", ViewType.ALL, page_token=token)
            for run in page:
                tags = {"mlflow.user": self.owner["mlflow.user"]} | run.data.tags
                if "fedsc.key" in tags and (self.is_local or self.owner.items() <= tags.items()):
                    yield run
            if not (token := page.token):
                return

    def _start(self, experiment: str, run: Run) -> Any:
        tags = {"fedsc.key": run.key, "mlflow.source.name": "fedsc", "mlflow.source.type": "JOB"}
        tags |= self.owner | run.tags
        return self.client.create_run(experiment, tags=tags, run_name=run.name[:250])

    def _complete(self, stored: Any, run: Run) -> Any:
        """The status is set last, so a run whose logging was cut short is finished next time."""
        from mlflow.entities import Metric, Param

        data, run_id = stored.data, stored.info.run_id
        if stored.info.status == "RUNNING":
            now = int(time.time() * 1000)
            self.client.log_batch(
                run_id,
                [Metric(k, v, now, 0) for k, v in run.metrics.items() if k not in data.metrics],
                [Param(k, str(v)[:6000]) for k, v in run.params.items() if k not in data.params],
            )
            self.client.set_terminated(run_id, run.status)
        if CONDITION not in data.tags:  # logged by fedsc 0.1.0
            self.client.set_tag(run_id, CONDITION, run.tags[CONDITION])
        return stored

    def _upload(self, run: Any, paths: list[Path], stamp: str) -> None:
        if self.is_local:  # a plain folder, and copying is ten times as fast as a call
            folder = Path(url2pathname(urlparse(run.info.artifact_uri).path))
            for path in paths:
                write_bytes(folder / path.name, path.read_bytes(), durable=False)
        elif run.data.tags.get("fedsc.figures") != stamp:
            for path in paths:
                self.client.log_artifact(run.info.run_id, str(path))
            self.client.set_tag(run.info.run_id, "fedsc.figures", stamp)


def _short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def _is_outdated(stored: Any, run: Run) -> bool:
    """Whether the trial was computed again since, and so has other times."""
    logged = stored.data.metrics
    return any(
        not math.isclose(logged[name], value, rel_tol=1e-6, abs_tol=1e-12)
        for name, value in run.metrics.items()
        if name in logged
    )
