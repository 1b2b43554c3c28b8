"""What a run publishes, and the receipt that says that it is all there."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fedsc.atomic import write_text
from fedsc.csv_files import write_records
from fedsc.evaluation.names import SCORES
from fedsc.sweep.plan.steps import BOOKKEEPING, RESULTS, Plan
from fedsc.sweep.score_files import DONE
from fedsc.sweep.status import Outcome, disk_used
from fedsc.tracking.store import ARTIFACTS, has_runs, server_uri

TABLE = RESULTS / "metrics.tsv"
REPORT = RESULTS / "report.html"
# Snakemake's report takes a folder that is an output, and so one that it may delete.
REPORTED_FIGURES = BOOKKEEPING / "figures"
_RECEIPT = BOOKKEEPING / "published.json"
OUTPUTS = [TABLE.name, REPORT.name, "comparisons.tsv", "ranks.tsv", "figures", "tables"]


@dataclass(frozen=True)
class Receipt:
    plan: str
    run: str
    server: str  # a hash of MLFLOW_TRACKING_URI, which may hold a password
    mlflow_errors: list[str]
    sizes: list[int]

    @classmethod
    def write(cls, plan: Plan, run: str, mlflow_errors: list[str]) -> None:
        write_text(
            _RECEIPT,
            json.dumps(vars(cls(plan.digest, run, _server(), mlflow_errors, _sizes(plan.home)))),
        )

    @classmethod
    def of(cls, plan: Plan) -> Self | None:
        with suppress(OSError, ValueError, TypeError):
            receipt = cls(**json.loads(_RECEIPT.read_bytes()))
            return receipt if receipt.plan == plan.digest else None
        return None

    @staticmethod
    def withdraw() -> None:
        _RECEIPT.unlink(missing_ok=True)

    def holds(self, plan: Plan) -> bool:
        whole = not self.mlflow_errors and self.sizes == _sizes(plan.home)
        return whole and self.server == _server() and bool(self.server or has_runs(RESULTS))


def _server() -> str:
    return server_uri() and hashlib.sha256(server_uri().encode()).hexdigest()[:16]


def _sizes(home: Path) -> list[int]:
    paths = [folder / name for folder in (RESULTS, home) for name in OUTPUTS]
    return [disk_used(path)[0] for path in (*paths, REPORTED_FIGURES, RESULTS / ARTIFACTS)]


def write_table(path: Path, plan: Plan, outcomes: list[Outcome]) -> None:
    shown = plan.experiments.values()
    axes = dict.fromkeys(key for own in shown for key in own["axes"])
    users = [name for own in shown for name in own["best"]]
    scores = dict.fromkeys([*SCORES, *users, *(name for one in outcomes for name in one.metrics)])
    rows = [
        {"experiment": one.row.experiment, "method": one.row.method, "seed": one.row.seed}
        | one.row.axes
        | one.metrics
        | {"status": one.status, "pooled": one.row.pooled, "note": "; ".join(one.notes)}
        | {"folder": plan.labels_file(one.row).parent if one.status == DONE else ""}
        | {"code": one.code}
        for one in outcomes
    ]
    first, last = ["experiment", "method", "seed"], ["note", "folder", "pooled", "code"]
    write_records(path, [*first, *axes, "status", *scores, *last], rows)
