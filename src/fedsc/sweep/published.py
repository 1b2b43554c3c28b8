"""What a run publishes, and the receipt that says that it is all there."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from fedsc.atomic import write_text
from fedsc.evaluation.names import SCORES
from fedsc.reporting.tsv import write_tsv
from fedsc.sweep.plan.steps import BOOKKEEPING, RESULTS, Plan
from fedsc.sweep.score_files import DONE
from fedsc.sweep.status import Outcome, disk_used
from fedsc.tracking.store import ARTIFACTS, has_runs, server_uri

TABLE = RESULTS / "metrics.tsv"
REPORT = RESULTS / "report.html"
# Snakemake's report takes a folder that is an output, and so one that it may delete.
REPORTED_FIGURES = BOOKKEEPING / "figures"
_RECEIPT = BOOKKEEPING / "published.json"
_OTHERS = ["comparisons.tsv", "ranks.tsv", "figures", "tables", ARTIFACTS]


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
            _RECEIPT, json.dumps(vars(cls(plan.digest, run, _server(), mlflow_errors, _sizes())))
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

    def holds(self) -> bool:
        whole = not self.mlflow_errors and self.sizes == _sizes()
        return whole and self.server == _server() and bool(self.server or has_runs(RESULTS))


def _server() -> str:
    return server_uri() and hashlib.sha256(server_uri().encode()).hexdigest()[:16]


def _sizes() -> list[int]:
    paths = [TABLE, REPORT, REPORTED_FIGURES, *(RESULTS / name for name in _OTHERS)]
    return [disk_used(path)[0] for path in paths]


def write_table(plan: Plan, outcomes: list[Outcome]) -> None:
    axes = dict.fromkeys(key for shown in plan.experiments.values() for key in shown["axes"])
    scores = dict.fromkeys([*SCORES, *(name for outcome in outcomes for name in outcome.metrics)])
    rows = [
        {"experiment": one.row.experiment, "method": one.row.method, "seed": one.row.seed}
        | one.row.axes
        | one.metrics
        | {"status": one.status, "pooled": one.row.pooled, "note": "; ".join(one.notes)}
        | {"folder": plan.labelling(plan.scoring(one.row)).folder if one.status == DONE else ""}
        for one in outcomes
    ]
    columns = ["experiment", "method", "seed", *axes, "status", *scores, "note", "folder", "pooled"]
    write_tsv(TABLE, columns, rows)
