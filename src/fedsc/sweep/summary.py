"""A run's outcome in a few lines for the terminal."""

import shlex
from pathlib import Path

from fedsc.reporting.results import Experiment, summary_table
from fedsc.sweep.plan.steps import Plan
from fedsc.sweep.published import REPORT, TABLE, Receipt
from fedsc.sweep.score_files import DONE, FAILED, PENDING, TIMED_OUT
from fedsc.sweep.status import Outcome

_MOST_LISTED = 10


def as_experiments(plan: Plan, outcomes: list[Outcome]) -> list[Experiment]:
    rows: dict[str, list[dict[str, object]]] = {name: [] for name in plan.experiments}
    for outcome in outcomes:
        row = outcome.row
        rows[row.experiment].append(
            {"method": row.method, "seed": row.seed, "status": outcome.status}
            | {"note": "; ".join(outcome.notes), "pooled": row.pooled}
            | row.axes
            | outcome.metrics
        )
    return [
        Experiment(
            name,
            own["axes"],
            rows[name],
            own["published"],
            own["plot"],
            own["description"],
            own["best"],
        )
        for name, own in plan.experiments.items()
    ]


def tally(outcomes: list[Outcome]) -> str:
    statuses = [outcome.status for outcome in outcomes]
    shown = [DONE, *[TIMED_OUT] * (TIMED_OUT in statuses), PENDING, FAILED]
    return ", ".join(f"{statuses.count(status)} {status}" for status in shown)


def failures(outcomes: list[Outcome]) -> list[str]:
    """Each failed step once, with the trials that it stopped."""
    by_log: dict[object, list[Outcome]] = {}
    for outcome in outcomes:
        if outcome.status == FAILED:
            by_log.setdefault(outcome.log, []).append(outcome)
    lines = []
    for log, stopped in list(by_log.items())[:_MOST_LISTED]:
        lines += [f"failed: {one.row.experiment}: {one.row.title}" for one in stopped[:3]]
        lines += [f"  and {len(stopped) - 3} more trials"] * (len(stopped) > 3)
        lines += [f"  cause: {stopped[0].notes[0]}"]
        lines += [f"  {line}" for line in stopped[0].traceback.splitlines()]
        lines += [f"  log:   {log}"]
    if len(by_log) > _MOST_LISTED:
        lines.append(
            f"and {len(by_log) - _MOST_LISTED} more failed steps; see the notes in {TABLE}"
        )
    return lines


def summary(plan: Plan, outcomes: list[Outcome], folder: str = "") -> str:
    """`folder` is the working directory as the user named it."""
    warned = [
        f"warning: {outcome.row.experiment}: {outcome.row.title}: {note}"
        for outcome in outcomes
        if outcome.status == DONE
        for note in outcome.notes
    ]
    lines = [summary_table(as_experiments(plan, outcomes)), "", *warned[:3]]
    lines += [f"and {len(warned) - 3} more warnings; see the notes in {TABLE}"] * (len(warned) > 3)
    lines += [*failures(outcomes), f"Trials: {tally(outcomes)}"]
    if receipt := Receipt.of(plan):
        lines += [
            f"Table:  {Path(folder, TABLE)}",
            f"Report: {Path(folder, REPORT)}",
            f"MLflow: {_mlflow_line(receipt, folder)}",
        ]
    return "\n".join(lines)


def _mlflow_line(receipt: Receipt, folder: str) -> str:
    if receipt.mlflow_errors:
        problems = "".join(f"\n  {error}" for error in receipt.mlflow_errors[:_MOST_LISTED])
        return f"NOT logged in full. No result is lost, and the next run catches up.{problems}"
    if receipt.server:
        return "logged to the server in MLFLOW_TRACKING_URI"
    return "fedsc ui" + (f" --directory {shlex.quote(folder)}" if folder else "")
