"""Where each trial stands, read from the files alone."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from fedsc.sweep.plan.steps import Plan, Row, Step
from fedsc.sweep.score_files import FAILED, PENDING, Scores


@dataclass(frozen=True)
class Outcome:
    row: Row
    status: str
    metrics: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # warnings, or the cause of a failure
    log: Path | None = None
    traceback: str = ""  # through the user's own code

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
                cause, _, traceback = failure[0].partition("\n")
                outcome = Outcome(row, FAILED, {}, [cause], failure[1], traceback)
                break
        found.append(outcome)
    return found


def _whole_scores(plan: Plan, step: Step) -> Scores | None:
    scores = Scores.read(step.outputs()[0])
    with suppress(FileNotFoundError):
        if scores and plan.labelling(step).outputs()[-1].stat().st_size == scores.labels_bytes:
            return scores
    return None


def _failure(step: Step) -> tuple[str, Path] | None:
    for batch in step.batches:
        with suppress(FileNotFoundError):
            return step.error(batch).read_text(), step.log(batch)
    return None


def drop_damaged(plan: Plan) -> list[Path]:
    """Remove whatever looks finished but is not, so that it runs again. Returns those files."""
    damaged = []
    for step in plan.steps["scores"].values():
        scores_file, labels_file = step.outputs()[0], plan.labelling(step).outputs()[-1]
        if scores_file.exists() and not _whole_scores(plan, step):
            damaged.append(labels_file if Scores.read(scores_file) else scores_file)
            damaged[-1].unlink(missing_ok=True)
            scores_file.unlink(missing_ok=True)
    return damaged


def disk_used(path: Path) -> tuple[int, int]:
    """Bytes and files."""
    sizes = []
    for file in path.rglob("*") if path.is_dir() else [path]:
        with suppress(FileNotFoundError):  # a run may be renaming it
            sizes += [file.stat().st_size] if file.is_file() else []
    return sum(sizes), len(sizes)
