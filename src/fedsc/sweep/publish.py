"""Write the table and the report, and log to MLflow, for whichever trials have a result.

It can be repeated at any time. The last rule calls it, and so does the Snakefile after a failure.
"""

import csv
import io
import json
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from fedsc.atomic import write_text
from fedsc.errors import InputError
from fedsc.sweep import status
from fedsc.sweep.config.metrics import SCORES
from fedsc.sweep.plan.steps import RESULTS, TABLE, Plan
from fedsc.sweep.process import run_and_exit
from fedsc.sweep.score_files import DONE
from fedsc.sweep.status import Outcome
from fedsc.sweep.summary import as_experiments
from fedsc.tracking.runs import Tracker, tracking_uri


def publish(plan: Plan) -> None:
    outcomes = status.outcomes(plan)
    for receipt in plan.receipt.parent.glob("*.json"):
        receipt.unlink()
    write_text(TABLE, _table(plan, outcomes))
    error = None
    # Drawing and starting MLflow take about as long as each other, so they run side by side.
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        drawing = pool.submit(_report, as_experiments(plan, outcomes))
        try:
            tracker = Tracker(tracking_uri())
            tracker.log(plan, outcomes, {} if drawing.exception() else drawing.result())
        except Exception as failure:  # whatever MLflow's trouble, it must cost no result
            error = f"{type(failure).__name__}: {' '.join(str(failure).split())[:300]}"
        drawing.result()
    local = not os.environ.get("MLFLOW_TRACKING_URI")
    receipt_text = json.dumps(
        {"mlflow_error": error, "local": local, "bytes": status.published_sizes()}
    )
    write_text(plan.receipt, receipt_text)


def _report(experiments: list[Any]) -> dict[str, list[Path]]:
    from fedsc.reporting.sweep_page import write_report

    return write_report(experiments, RESULTS)


def _table(plan: Plan, outcomes: list[Outcome]) -> str:
    axes = dict.fromkeys(key for shown in plan.experiments.values() for key in shown["axes"])
    scores = dict.fromkeys([*SCORES, *(name for outcome in outcomes for name in outcome.metrics)])
    columns = ["experiment", "method", "seed", *axes, "status", *scores, "note", "folder"]
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, delimiter="\t", lineterminator="\n")
    writer.writeheader()
    for outcome in outcomes:
        row = outcome.row
        writer.writerow(
            {"experiment": row.experiment, "method": row.method, "seed": row.seed}
            | row.axes
            | outcome.metrics
            | {"status": outcome.status, "note": "; ".join(outcome.notes)}
            | {"folder": plan.labelling(plan.scoring(row)).folder if outcome.status == DONE else ""}
        )
    return text.getvalue()


def main() -> int:
    plan = Plan.load()
    if "--after-failure" in sys.argv:
        status.mark_silent_failures(plan)
    try:
        publish(plan)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    run_and_exit(main)
