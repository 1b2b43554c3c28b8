"""`python -m fedsc.sweep.publish PLAN`: the table, the report and MLflow, for the trials so far.

It can be repeated at any time. It fails if any trial is unfinished.
"""

import multiprocessing
import secrets
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from fedsc import __version__
from fedsc.atomic import write_text
from fedsc.errors import InputError
from fedsc.sweep import status
from fedsc.sweep.jobs.process import run_and_exit
from fedsc.sweep.plan.fingerprints import digest
from fedsc.sweep.plan.schedule import Schedule
from fedsc.sweep.plan.steps import BOOKKEEPING, RESULTS, Plan
from fedsc.sweep.published import REPORTED_FIGURES, Receipt, write_table
from fedsc.sweep.score_files import DONE, FAILED, PENDING, TIMED_OUT
from fedsc.sweep.status import Outcome
from fedsc.sweep.summary import as_experiments, tally
from fedsc.tracking.runs import Run, Tracker
from fedsc.tracking.views import CONDITION

_RUN_STATUS = {DONE: "FINISHED", FAILED: "FAILED", TIMED_OUT: "KILLED"}


def publish(plan: Plan, outcomes: list[Outcome], run: str) -> None:
    Receipt.withdraw()
    write_table(plan, outcomes)
    # Drawing and MLflow take about as long as each other, so they run side by side.
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        drawing = pool.submit(_report, as_experiments(plan, outcomes))
        tracker = Tracker(RESULTS, _folder_id())
        for name, shown in plan.experiments.items():
            own = [one for one in outcomes if one.row.experiment == name and one.status != PENDING]
            tracker.log_scores(name, shown["description"], list(map(_as_run, own)))
        tracker.log_figures(drawing.result())
    Receipt.write(plan, run, tracker.errors)


def _report(experiments: list[Any]) -> dict[str, list[Path]]:
    from fedsc.reporting.sweep_page import write_report

    figures = write_report(experiments, RESULTS)
    shutil.rmtree(REPORTED_FIGURES, ignore_errors=True)
    REPORTED_FIGURES.mkdir()
    for paths in figures.values():
        for path in paths:
            shutil.copy(path, REPORTED_FIGURES)
    return figures


def _as_run(outcome: Outcome) -> Run:
    row, case = outcome.row, outcome.row.axes.get("case")
    tags = {
        "fedsc.status": outcome.status,
        "fedsc.version": __version__,
        "fedsc.code_hash": row.code_hash,
        "fedsc.data_hash": row.data_hash,
        CONDITION: outcome.title.rpartition(" ")[0],
    }
    # A failure's cause may quote a cell of the data, so it stays in the log.
    note = f"See {outcome.log}" if outcome.status == FAILED else "\n\n".join(outcome.notes)
    params = {"method": row.method, "seed": row.seed} | row.params
    return Run(
        key=digest([row.method, row.seed, case, row.params, row.key, outcome.status])[:24],
        name=outcome.title,
        status=_RUN_STATUS[outcome.status],
        params=params if case is None else params | {"case": case},
        metrics=outcome.metrics,
        tags=tags | {"mlflow.note.content": note[:4000]} if note else tags,
    )


def _folder_id() -> str:
    """Tells this results folder's runs from those of colleagues on a shared server."""
    path = BOOKKEEPING / "folder-id.txt"
    if not path.exists():
        write_text(path, secrets.token_hex(8))
    return path.read_text()


def main() -> int:
    schedule = Schedule.load(Path(sys.argv[1]).parent.name)
    plan = Plan.load(schedule.plan_file)
    outcomes = status.outcomes(plan)
    try:
        publish(plan, outcomes, schedule.run)
        if not all(outcome.is_finished for outcome in outcomes):
            raise InputError(f"not all trials finished: {tally(outcomes)}")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    run_and_exit(main)
