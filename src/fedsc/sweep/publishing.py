"""A config's outputs go to its own folder, from there to the top of `results/`, and to MLflow."""

import json
import multiprocessing
import secrets
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from fedsc import __version__
from fedsc.atomic import write_bytes, write_text
from fedsc.errors import InputError
from fedsc.sweep import provenance, status
from fedsc.sweep.plan.fingerprints import digest
from fedsc.sweep.plan.steps import BOOKKEEPING, CONFIGS, RESULTS, Plan
from fedsc.sweep.published import OUTPUTS, REPORTED_FIGURES, TABLE, Receipt, write_table
from fedsc.sweep.score_files import DONE, FAILED, PENDING, TIMED_OUT
from fedsc.sweep.status import Outcome
from fedsc.sweep.summary import as_experiments, tally
from fedsc.tracking.runs import Run, Tracker
from fedsc.tracking.views import CONDITION

_RUN_STATUS = {DONE: "FINISHED", FAILED: "FAILED", TIMED_OUT: "KILLED"}
_RUN_KEYS = "mlflow-runs.json"


def main(words: list[str]) -> int:
    path = Path(words[0])
    plan = Plan.load(path)
    outcomes = status.outcomes(plan)
    try:
        publish(plan, outcomes, path.parent.name)
        if not all(outcome.is_finished for outcome in outcomes):
            raise InputError(f"not all trials finished: {tally(outcomes)}")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


def publish(plan: Plan, outcomes: list[Outcome], run: str) -> None:
    Receipt.withdraw()
    write_table(plan.home / TABLE.name, plan, outcomes)
    # Drawing and MLflow take about as long as each other, so they run side by side.
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        drawing = pool.submit(_report, as_experiments(plan, outcomes), plan.home)
        tracker = _track(plan, [one for one in outcomes if one.status != PENDING])
        tracker.log_artifacts(drawing.result())
    Receipt.write(plan, run, tracker.errors)


def _report(experiments: list[Any], home: Path) -> dict[str, list[Path]]:
    from fedsc.reporting.sweep_page import write_report

    before = _outputs(home)
    figures = write_report(experiments, home)
    for name in before | _outputs(home):
        # What this config no longer makes goes, unless another config makes it.
        if own := [f / name for f in (home, *CONFIGS.iterdir()) if (f / name).exists()]:
            write_bytes(RESULTS / name, own[0].read_bytes(), durable=False)
        else:
            (RESULTS / name).unlink(missing_ok=True)
    shutil.rmtree(REPORTED_FIGURES, ignore_errors=True)
    REPORTED_FIGURES.mkdir()
    for paths in figures.values():
        for path in paths:
            shutil.copy(path, REPORTED_FIGURES)
    return figures


def _outputs(home: Path) -> set[Path]:
    paths = [path for name in OUTPUTS for path in (home / name, *home.glob(f"{name}/*"))]
    return {path.relative_to(home) for path in paths if path.is_file()}


def _track(plan: Plan, outcomes: list[Outcome]) -> Tracker:
    runs: dict[str, list[Run]] = {name: [] for name in plan.experiments}
    for outcome in outcomes:
        runs[outcome.row.experiment].append(_as_run(outcome, outcome.code or plan.code))
    keys = {name: [run.key for run in own] for name, own in runs.items()}
    write_text(plan.home / _RUN_KEYS, json.dumps(keys))
    # Another config may have an experiment of the same name.
    claims = [json.loads(path.read_bytes()) for path in CONFIGS.glob(f"*/{_RUN_KEYS}")]
    tracker = Tracker(RESULTS, _folder_id())
    for name, shown in plan.experiments.items():
        spared = {key for claim in claims for key in claim.get(name, ())} - {*keys[name]}
        tracker.log_scores(name, shown["description"], runs[name], spared)
    return tracker


def _as_run(outcome: Outcome, code: str) -> Run:
    row, case = outcome.row, outcome.row.axes.get("case")
    tags = {
        "fedsc.status": outcome.status,
        "fedsc.version": __version__,
        "fedsc.code": code,
        "fedsc.code_hash": row.code_hash,
        "fedsc.data_hash": row.data_hash,
        CONDITION: row.title.rpartition(" ")[0],
    }
    tags |= {
        f"mlflow.source.git.{k}": str(v).lower() for k, v in provenance.git_state(code).items()
    }
    # A failure's cause may quote a cell of the data, so it stays in the log.
    note = f"See {outcome.log}" if outcome.status == FAILED else "\n\n".join(outcome.notes)
    params = {"method": row.method, "seed": row.seed} | row.params
    return Run(
        key=digest([row.method, row.seed, case, row.params, row.key, outcome.status])[:24],
        name=row.title,
        status=_RUN_STATUS[outcome.status],
        params=params if case is None else params | {"case": case},
        metrics=outcome.metrics,
        tags=tags | {"mlflow.note.content": note[:4000]} if note else tags,
        code=Path(code),
    )


def _folder_id() -> str:
    """Tells this results folder's runs from those of colleagues on a shared server."""
    path = BOOKKEEPING / "folder-id.txt"
    if not path.exists():
        write_text(path, secrets.token_hex(8))
    return path.read_text()
