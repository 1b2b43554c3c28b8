"""What can be deleted from a results folder."""

import shutil
from pathlib import Path

from fedsc.atomic import PARTIAL_SUFFIX
from fedsc.sweep import stages
from fedsc.sweep.devices import SHARD_FOLDER
from fedsc.sweep.plan.steps import RESULTS, Plan
from fedsc.sweep.status import outcomes


def unreferenced(plan: Plan) -> list[Path]:
    """Steps that no trial of the plan uses, and what killed jobs left half-written."""
    stale: list[Path] = []
    partial: list[Path] = []
    for stage in stages.NAMES:
        for folder in sorted((RESULTS / stage).glob("*/")):
            if folder.name in plan.steps.get(stage, ()):
                partial += folder.rglob(f".*{PARTIAL_SUFFIX}")
            else:
                stale.append(folder)
    return [*stale, *partial]


def finished_shards(plan: Plan) -> list[Path]:
    """The shards that no unfinished trial needs. A later trial that wants them deals them again."""
    needed = {
        plan.scoring(outcome.row).parents["shards"]
        for outcome in outcomes(plan)
        if not outcome.is_finished
    }
    steps = [step for key, step in plan.steps["shards"].items() if key not in needed]
    return [folder for step in steps if (folder := step.folder / SHARD_FOLDER).exists()]


def remove(path: Path) -> None:
    # Manifests go first, so that an interrupted removal never leaves one that lists missing shards.
    for manifest in (path.parent if path.name == SHARD_FOLDER else path).glob("*.manifest.h5"):
        manifest.unlink()
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
