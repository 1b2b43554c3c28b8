"""`python -m fedsc.sweep.stages STAGE KEY [BATCH]` runs one job of the current plan."""

import argparse
import sys
import traceback
from importlib import import_module

from fedsc.errors import InputError
from fedsc.sweep.plan.steps import OUTPUTS, RESULTS, WHOLE, Plan, Step
from fedsc.sweep.process import run_and_exit

_HANDLERS = {
    "downloads": "records:download",
    "data": "records:load",
    "features": "features:scatter",
    "shards": "partition:deal",
    "local": "federated:cluster_locally",
    "central": "federated:cluster_centrally",
    "labels": "labels:write_back",
    "centralized": "centralized:cluster_pooled",
    "scores": "score:score",
}


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("stage", choices=list(OUTPUTS))
    parser.add_argument("key")
    parser.add_argument("batch", nargs="?", default=WHOLE)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    try:
        plan = Plan.load()
        run(plan, plan.steps[arguments.stage][arguments.key], arguments.batch, arguments.threads)
    except Exception as error:
        print("error:", " ".join(_cause(error).splitlines()), file=sys.stderr)
        return 1
    return 0


def run(plan: Plan, step: Step, batch: str, threads: int) -> None:
    from fedsc.sweep.stages.job import Job

    print(f"{step.stage} {step.key} {batch}, on {threads} thread(s)", flush=True)
    handler = _HANDLERS[step.stage]
    if step.stage == "shards" and "partition" not in step.spec:
        handler = "site_files:read_sites"
    module, function = handler.split(":")
    Job(plan, step, batch, threads).run(getattr(import_module(f"{__package__}.{module}"), function))


def _cause(error: Exception) -> str:
    damaged = getattr(error, "path", None)
    if isinstance(error, InputError) and damaged and damaged.is_relative_to(RESULTS):
        folder = RESULTS.joinpath(*damaged.relative_to(RESULTS).parts[:2])
        return f"{error}; delete the folder {folder} and run again, which rebuilds it"
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory; ask for more, or make the trial smaller"
    traceback.print_exc()
    return f"{type(error).__name__}: {error}"


if __name__ == "__main__":
    run_and_exit(main)
