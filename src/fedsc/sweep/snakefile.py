"""What the Snakefile asks of the library. Every cluster job parses it, so imports come late."""

import atexit
import json
import sys
import zlib
from collections.abc import Callable, Collection, Iterable
from functools import cache, cached_property
from pathlib import Path
from typing import Any, ClassVar

from fedsc.atomic import write_text
from fedsc.errors import InputError
from fedsc.sweep import bundle
from fedsc.sweep.plan.schedule import RUNS, Schedule
from fedsc.sweep.plan.steps import BOOKKEEPING

_load_schedule = cache(Schedule.load)


class _Fallback(str):
    """A default target that yields to the next rule, since Snakemake takes it for none."""

    def __bool__(self) -> bool:
        return False


class Sweep:
    launched: ClassVar[Any] = None  # the Run, if `fedsc run` started this Snakemake

    def __init__(self, workflow: Any, config: dict[str, Any]) -> None:
        self.workflow, self.config = workflow, config
        self.is_module = not workflow.modifier.is_main_snakefile()
        self.users_target = workflow.default_target
        # A module's `all` would clash with the user's own, unless its rules are renamed.
        self.defines_all = not self.is_module or workflow.modifier.resolved_rulename_modifier
        if self.is_module and workflow.modifier.path_modifier.modify("results/x") != "results/x":
            sys.exit("error: fedsc writes to results/ and data/; remove the module's prefix")

    def set_default_target(self, rule: Any) -> None:
        self.workflow.default_target = self.users_target or _Fallback(rule.rule.name)

    # What one job needs. Its wildcards name the run, and its number in that run's schedule.

    def jobs_of(self, *rules: Any) -> Callable[[Any], list[str]]:
        """The records of those of these rules' jobs that make what this job reads."""
        stages = [_stage(rule.rule) for rule in rules]

        def records(wildcards: Any) -> list[str]:
            schedule = _load_schedule(wildcards.run)
            return _records(schedule, schedule.jobs[int(wildcards.job)].needs, stages)

        return records

    def threads(self, wildcards: Any) -> int:
        return _load_schedule(wildcards.run).jobs[int(wildcards.job)].threads

    def memory(self, wildcards: Any, attempt: int) -> int:
        return _load_schedule(wildcards.run).memory_mb(int(wildcards.job), attempt)

    def runtime(self, wildcards: Any, attempt: int) -> int:
        return _load_schedule(wildcards.run).minutes(int(wildcards.job), attempt)

    def attempt(self, wildcards: Any, attempt: int) -> str:
        """A resource, since those alone reach a cluster job as the submit host worked them out."""
        return f"{attempt}/{self.workflow.execution_settings.retries + 1}"

    def python(self) -> list[str]:
        methods = self.workflow.deployment_settings.deployment_method
        if not any(method.name == "CONDA" for method in methods):
            return [sys.executable, "-P"]
        # The environment holds the dependencies; fedsc itself is the copy that made the plan.
        link = BOOKKEEPING / "library" / "fedsc"
        if link.resolve() != bundle.PACKAGE.resolve():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(bundle.PACKAGE)
        return ["env", f"PYTHONPATH={link.parent}", "python", "-P"]

    # What the whole run needs. Only the submit host asks.

    def upstream_files(self, wildcards: Any = None) -> list[str]:
        """The data files that the user's own rules make."""
        if self.launched:
            return []
        from fedsc.sweep.config.model import Config
        from fedsc.sweep.config.trials import input_paths

        paths = map(str, _or_exit(lambda: input_paths(Config.parse(self._config[0]))))
        return [p for p in paths if any(rule.is_producer(p) for rule in self.workflow.rules)]

    def plan_after(self, checkpoint: Any) -> Callable[[Any], str]:
        """The plan. A new run has a new one, and that is what makes Snakemake publish again."""

        def plan_file(wildcards: Any) -> str:
            if files := self.upstream_files():
                checkpoint.get(files=zlib.crc32(json.dumps(files).encode()))
            return str(self._schedule.plan_file)

        return plan_file

    def all_jobs_of(self, rule: Any, checkpoint: Any) -> Callable[[Any], list[str]]:
        def records(wildcards: Any) -> list[str]:
            self.plan_after(checkpoint)(wildcards)
            numbers = range(len(self._schedule.jobs))
            return _records(self._schedule, numbers, [_stage(rule.rule)])

        return records

    @cached_property
    def _config(self) -> tuple[Any, Path | None]:
        """Its values, and the file that holds just those, if any does."""
        from fedsc.sweep.config.model import read_config

        if "experiments" in self.config or self.is_module or self.workflow.overwrite_configfiles:
            files = [] if self.is_module else self.workflow.overwrite_configfiles
            alone = len(files) == 1 and not self.workflow.config_settings.config
            return self.config, files[0] if alone else None
        path = bundle.default_config()
        values = _or_exit(lambda: read_config(path))
        changes_trials = self.config.keys() - {"devices_per_job"}
        return values | self.config if self.config else values, None if changes_trials else path

    @cached_property
    def _schedule(self) -> Schedule:
        return _or_exit(self._start)

    def _start(self) -> Schedule:
        """Asked for while Snakemake builds its graph: after it has learnt its settings."""
        from fedsc.sweep import stages
        from fedsc.sweep.capacity import capacity_of
        from fedsc.sweep.plan.planner import make_plan
        from fedsc.sweep.run import Run

        workflow, settings = self.workflow, self.workflow.dag_settings
        capacity, run = capacity_of(workflow), self.launched
        if run is None:
            values, path = self._config
            run = Run(make_plan(values), str(path or BOOKKEEPING / "config.yaml"))
            if workflow.executor_plugin and not workflow.dryrun and not workflow.touch:
                run.open(capacity.on_cluster)
                if path is None:
                    write_text(Path(run.config), json.dumps(values, indent=1))
                atexit.register(_close, run)
        forced = {_stage(rule) for rule in workflow.rules if rule.name in settings.forcerun}
        forced = set(stages.NAMES) & (set(stages.NAMES) if settings.forceall else forced)
        # A graph is asked for to see the whole workflow, and not what happens to be left of it.
        if any(word.startswith(("--rulegraph", "--filegraph")) for word in sys.argv):
            forced = set(stages.NAMES)
        return run.make_schedule(
            capacity, forced, afresh=bool(forced or (self.launched and run.is_open))
        )


def _stage(rule: Any) -> str:
    """Empty unless it is the rule of a stage."""
    record = Path(str(rule.output[0])) if rule.output else Path()
    return record.parent.name if record.is_relative_to(RUNS) else ""


def _records(schedule: Schedule, numbers: Iterable[int], stages: Collection[str]) -> list[str]:
    jobs = ((number, schedule.jobs[number].stage) for number in numbers)
    return [str(RUNS / schedule.run / stage / f"{n}.done") for n, stage in jobs if stage in stages]


def _close(run: Any) -> None:
    """At exit, since Snakemake ignores a module's `onerror` and `onsuccess`."""
    from fedsc.sweep import status
    from fedsc.sweep.summary import summary

    run.close()
    if run.schedule:
        print(summary(run.plan, status.outcomes(run.plan)))


def _or_exit(work: Callable[[], Any]) -> Any:
    """Snakemake would bury the message of an exception in a traceback."""
    try:
        return work()
    except InputError as error:
        sys.exit(f"error: {error}")
