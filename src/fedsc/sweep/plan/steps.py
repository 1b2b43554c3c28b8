"""The plan: every step of a run, worked out once on the submit host. Jobs only read it.

Every cluster job parses the Snakefile again, so this module imports nothing heavy.
"""

import json
import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

RESULTS = Path("results")
TABLE = RESULTS / "metrics.tsv"
REPORT = RESULTS / "report.html"
FIGURES = RESULTS / "figures"
STORE = RESULTS / "mlflow.db"
ARTIFACTS = RESULTS / "mlflow-artifacts"
BOOKKEEPING = RESULTS / "run"
PLAN_VARIABLE = "FEDSC_PLAN"

# Each stage's files, under results/<stage>/<key>/. The last is written last.
OUTPUTS = {
    "downloads": [],
    "data": ["data.h5"],
    "features": ["{batch}.features.h5"],
    "shards": ["{batch}.truth.h5", "{batch}.manifest.h5"],
    "local": ["{batch}.state.h5", "{batch}.uploads.h5"],
    "central": ["server.h5", "replies.h5"],
    "labels": ["labels.h5"],
    "centralized": ["graph.h5", "labels.h5"],
    "scores": ["scores.json"],
}
WHOLE = "all"  # the one batch of a step that is not fanned out

_TRIVIAL_SECONDS = 5
_TRIVIAL_MEMORY_MB = 1000


@dataclass
class Step:
    """One stage's work for all the trials that agree up to it."""

    stage: str
    key: str  # a readable part, and a hash of its settings, inputs and code
    spec: dict[str, Any]
    parents: dict[str, str]  # stage -> key
    inputs: list[str]
    seconds: float  # estimates, for one batch
    memory_mb: float
    threads: int = 1
    batches: list[str] = field(default_factory=lambda: [WHOLE])

    @property
    def folder(self) -> Path:
        return RESULTS / self.stage / self.key

    def outputs(self, batch: str = WHOLE) -> list[Path]:
        if self.stage == "downloads":
            return [Path("data") / f"{self.key}.zip"]
        return [self.folder / name.format(batch=batch) for name in OUTPUTS[self.stage]]

    def files(self, ending: str = "") -> list[Path]:
        """The outputs of all batches whose names have this ending."""
        every = (path for batch in self.batches for path in self.outputs(batch))
        return [path for path in every if path.name.endswith(ending)]

    def log(self, batch: str = WHOLE) -> Path:
        return self.folder / f"{batch}.log"

    def is_done(self, batch: str = WHOLE) -> bool:
        return all(path.exists() for path in self.outputs(batch))

    def runtime_minutes(self, attempt: int) -> int:
        """Ample for a slow node and a busy file system, and three times as much on each retry."""
        return math.ceil((5 + 10 * self.seconds / 60) * 3 ** (attempt - 1))

    def requested_memory_mb(self, attempt: int) -> int:
        return math.ceil((500 + 1.5 * self.memory_mb) * 2 ** (attempt - 1))


def batch_range(batch: str) -> range:
    first, last = batch.split("-")
    return range(int(first), int(last) + 1)


@dataclass
class Row:
    """One trial, and so one row of the results table."""

    experiment: str
    method: str
    seed: int
    axes: dict[str, Any]
    params: dict[str, Any]
    data_hash: str
    code_hash: str
    key: str  # of its scores


@dataclass
class Plan:
    digest: str  # of all that the published results depend on
    config: str  # where it came from; empty for the shipped default
    experiments: dict[str, dict[str, Any]]
    rows: list[Row]
    steps: dict[str, dict[str, Step]]  # by stage and key

    @classmethod
    def load(cls, path: Path | None = None) -> Self:
        """By default, the plan of the run that started this process."""
        stored = json.loads((path or Path(os.environ[PLAN_VARIABLE])).read_text())
        stored["rows"] = [Row(**row) for row in stored["rows"]]
        stored["steps"] = {
            stage: {key: Step(**step) for key, step in steps.items()}
            for stage, steps in stored["steps"].items()
        }
        return cls(**stored)

    def to_json(self) -> str:
        return json.dumps(self, default=vars)

    @property
    def receipt(self) -> Path:
        """The file that says that this plan's results were published."""
        return BOOKKEEPING / "published" / f"{self.digest}.json"

    def parent(self, step: Step, stage: str) -> Step:
        return self.steps[stage][step.parents[stage]]

    def scoring(self, row: Row) -> Step:
        return self.steps["scores"][row.key]

    def labelling(self, scoring: Step) -> Step:
        return self.parent(scoring, "labels" if "labels" in scoring.parents else "centralized")

    def lineage(self, step: Step) -> list[Step]:
        """The step and all that it builds on, earliest stage first."""
        found = {step.stage: step}
        for stage in reversed(OUTPUTS):
            if stage in found:
                found |= {up: self.parent(found[stage], up) for up in found[stage].parents}
        return [found[stage] for stage in OUTPUTS if stage in found]

    def is_trivial(self, stage: str) -> bool:
        """Whether all of a stage's jobs are too small to be worth a submission."""
        return all(
            step.seconds < _TRIVIAL_SECONDS and step.memory_mb < _TRIVIAL_MEMORY_MB
            for step in self.steps[stage].values()
        )
