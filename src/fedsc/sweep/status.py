"""Where each trial stands, read from the files alone."""

import json
import os
import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from fedsc.atomic import write_text
from fedsc.sweep.plan.steps import (
    ARTIFACTS,
    BOOKKEEPING,
    FIGURES,
    REPORT,
    STORE,
    TABLE,
    Plan,
    Row,
    Step,
)
from fedsc.sweep.score_files import FAILED, PENDING, Scores

LAST_CONFIG = BOOKKEEPING / "last-config.txt"
_ERROR = "error: "


@dataclass(frozen=True)
class Outcome:
    row: Row
    status: str
    metrics: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # warnings, or the cause of a failure
    log: Path | None = None

    @property
    def is_finished(self) -> bool:
        return self.status not in (FAILED, PENDING)

    @property
    def title(self) -> str:
        """The trial within its experiment."""
        axes = [f"{key.rpartition('.')[2]}={value}" for key, value in self.row.axes.items()]
        return " ".join([self.row.method, *axes, f"seed={self.row.seed}"])


def outcomes(plan: Plan) -> list[Outcome]:
    failures: dict[Path, tuple[str, Path] | None] = {}  # by step, since trials share steps
    found = []
    for row in plan.rows:
        if scores := _whole_scores(plan, plan.scoring(row)):
            found.append(Outcome(row, scores.status, scores.metrics, scores.notes))
            continue
        outcome = Outcome(row, PENDING)
        for step in plan.lineage(plan.scoring(row)):
            if step.folder not in failures:
                failures[step.folder] = _failure(step)
            if failure := failures[step.folder]:
                outcome = Outcome(row, FAILED, notes=[failure[0]], log=failure[1])
                break
        found.append(outcome)
    return found


def _whole_scores(plan: Plan, step: Step) -> Scores | None:
    scores = Scores.read(step.outputs()[0])
    with suppress(FileNotFoundError):
        if scores and plan.labelling(step).outputs()[-1].stat().st_size == scores.labels_bytes:
            return scores
    return None


def _unfinished_logs(step: Step) -> list[Path]:
    return [step.log(b) for b in step.batches if step.log(b).exists() and not step.is_done(b)]


def _cause(log: Path) -> str | None:
    last = log.read_text(errors="replace").rstrip().rpartition("\n")[2]
    return last.removeprefix(_ERROR) if last.startswith(_ERROR) else None


def _failure(step: Step) -> tuple[str, Path] | None:
    return next(((cause, log) for log in _unfinished_logs(step) if (cause := _cause(log))), None)


def mark_silent_failures(plan: Plan) -> None:
    """Once a run is over, a job that started and left neither output nor message was killed."""
    for steps in plan.steps.values():
        for log in (log for step in steps.values() for log in _unfinished_logs(step)):
            if not _cause(log):
                with suppress(OSError), log.open("a") as file:
                    file.write(
                        f"\n{_ERROR}the job was stopped before it finished; it may have run out of "
                        "memory, time or disk space, or lost its node. Run again to retry it\n"
                    )


def prepare_run(plan: Plan) -> list[str]:
    """Drop whatever looks finished but is not, so that it runs again. Returns what was damaged."""
    damaged = []
    finished = True
    for step in plan.steps["scores"].values():
        if _whole_scores(plan, step):
            continue
        finished = False
        scores_file, labels_file = step.outputs()[0], plan.labelling(step).outputs()[-1]
        if scores_file.exists():
            culprit = labels_file if Scores.read(scores_file) else scores_file
            damaged.append(f"{culprit} is missing or not whole, and is computed again")
            culprit.unlink(missing_ok=True)
            scores_file.unlink(missing_ok=True)
    # A server may have lost runs since, and only asking it can tell.
    in_store = not os.environ.get("MLFLOW_TRACKING_URI") and STORE.exists() and _store_opens()
    whole = {"mlflow_error": None, "local": True, "bytes": published_sizes()}
    if not (finished and in_store and read_receipt(plan) == whole):
        plan.receipt.unlink(missing_ok=True)
    return damaged


def published_sizes() -> list[int]:
    """They tell whether what was published is still all there."""
    return [disk_used(path)[0] for path in (TABLE, REPORT, FIGURES, ARTIFACTS)]


def _store_opens() -> bool:
    with suppress(sqlite3.Error), closing(sqlite3.connect(STORE)) as database:
        return bool(database.execute("SELECT count(*) FROM runs").fetchone()[0])
    return False


def remember_config(plan: Plan) -> None:
    write_text(LAST_CONFIG, plan.config)


def read_receipt(plan: Plan) -> dict[str, object]:
    with suppress(OSError, ValueError):
        return json.loads(plan.receipt.read_bytes())
    return {}


def disk_used(path: Path) -> tuple[int, int]:
    """Bytes and files."""
    sizes = []
    for file in path.rglob("*") if path.is_dir() else [path]:
        with suppress(FileNotFoundError):  # a run may be renaming it
            sizes += [file.stat().st_size] if file.is_file() else []
    return sum(sizes), len(sizes)
