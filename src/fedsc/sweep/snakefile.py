"""What the Snakefile asks of the library. Every cluster job parses it, so imports come late."""

import atexit
import json
import logging
import os
import sys
import zlib
from collections.abc import Callable, Collection, Iterable
from functools import cache, cached_property
from pathlib import Path
from typing import Any, ClassVar

from fedsc.errors import InputError
from fedsc.sweep import bundle, configs
from fedsc.sweep.jobs import workers
from fedsc.sweep.plan.schedule import RUNS, Schedule
from fedsc.sweep.plan.steps import BOOKKEEPING, RESULTS, Plan, Row

_load_schedule = cache(Schedule.load)
# No rule makes this. As an input it tells Snakemake to take a trial's labels as they are.
_NOTHING_TO_MAKE = str(BOOKKEEPING / "not-a-pending-trial-of-this-config")


class _Fallback(str):
    """A default target that yields to the next rule, since Snakemake takes it for none."""

    def __bool__(self) -> bool:
        return False


class Sweep:
    launched: ClassVar[Any] = None  # the Run, if `fedsc run` started this Snakemake
    current: ClassVar["Sweep | None"] = None
    await_data: Any  # the checkpoint

    def __init__(self, workflow: Any, config: dict[str, Any]) -> None:
        self.workflow, self.config, Sweep.current = workflow, config, self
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
            schedule = self._schedule_of(wildcards.run)
            return _records(schedule, schedule.jobs[int(wildcards.job)].needs, stages)

        return records

    def threads(self, wildcards: Any) -> int:
        return self._schedule_of(wildcards.run).jobs[int(wildcards.job)].threads

    def memory(self, wildcards: Any, attempt: int) -> int:
        return self._schedule_of(wildcards.run).memory_mb(int(wildcards.job), attempt)

    def runtime(self, wildcards: Any, attempt: int) -> int:
        return self._schedule_of(wildcards.run).minutes(int(wildcards.job), attempt)

    def _schedule_of(self, run: str) -> Schedule:
        """On the submit host, this run's grows as trials are asked for."""
        own = "_run" in vars(self) and self._run.schedule
        return own if own and own.run == run else _load_schedule(run)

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
        return ["env", "-u", workers.JOBS, f"PYTHONPATH={link.parent}", "python", "-P"]

    # What a target needs. The Snakemake within a job has its inputs already, and plans nothing.

    def upstream_files(self, wildcards: Any = None) -> list[str]:
        """The files that the config names, and that the user's own rules make."""
        return self._upstream_files if self.workflow.is_main_process and not self.launched else []

    def plan_file(self, wildcards: Any) -> list[str]:
        """A new run has a new one, and that is what makes Snakemake publish again."""
        return [str(self._whole_schedule().plan_file)] if self.workflow.is_main_process else []

    def all_jobs_of(self, rule: Any) -> Callable[[Any], list[str]]:
        def records(wildcards: Any) -> list[str]:
            if not self.workflow.is_main_process:
                return []
            schedule = self._whole_schedule()
            return _records(schedule, range(len(schedule.jobs)), [_stage(rule.rule)])

        return records

    def jobs_of_trial(self, wildcards: Any) -> list[str]:
        """The records of the jobs that make one `labels.h5`, if this run is to make it."""
        if not self.workflow.is_main_process:
            return []
        run, folder = self._planned(), RESULTS / wildcards.stage / wildcards.key
        if row := self._rows_by_labels.get(folder / "labels.h5"):
            self._request_labels([row])
            lineage = run.plan.lineage(run.plan.scoring(row))
            if run.schedule and run.schedule.homes(lineage[-2]):
                numbers = {number for step in lineage for number in run.schedule.homes(step)}
                return _records(run.schedule, sorted(numbers), [step.stage for step in lineage])
        elif not any(wildcards.key in plan.steps.get(wildcards.stage, ()) for plan in self._others):
            sys.exit(
                f"error: {folder} belongs to no trial of the config as it is now, so its labels "
                "may be out of date; name them with fedsc.trial_labels(config, ...)"
            )
        # With no inputs, Snakemake would see a change from those of the run that made the file.
        targets = {Path(target).absolute() for target in self.workflow.dag_settings.targets}
        return [] if (folder / "labels.h5").absolute() in targets else [_NOTHING_TO_MAKE]

    @classmethod
    def labels_for(cls, config: Any, choose: Callable[[Plan], list[Row]]) -> list[str]:
        """The chosen trials' files. Those trials are scheduled together, to share jobs."""
        if (sweep := cls.current) is None:
            raise InputError(
                "trial_labels needs fedsc's rules; add `include: fedsc.snakefile()`, or use it as "
                "a module"
            )
        if not sweep.workflow.is_main_process and (plan := configs.last()):
            return [str(plan.labels_file(row)) for row in choose(plan)]
        run = sweep._planned()
        given = config.get("experiments") if isinstance(config, dict) else None
        if given is not None and given != run.values["experiments"]:
            raise InputError("trial_labels has another config than fedsc's rules; give both one")
        rows = choose(run.plan)
        sweep._request_labels(rows)
        return [str(run.plan.labels_file(row)) for row in rows]

    def _whole_schedule(self) -> Schedule:
        """With nothing to do it is the last run's, so that Snakemake finds nothing changed."""
        run = self._planned()
        run.publishes = True
        self._announce(run.request(run.plan.rows))
        return run.schedule or _load_schedule(run.standing_receipt.run)

    def _request_labels(self, rows: list[Row]) -> None:
        run = self._run
        missing = [row for row in rows if run.forced or not run.plan.labels_file(row).exists()]
        self._announce(run.request(missing, with_points=True))

    def _announce(self, rows: list[Row]) -> None:
        for row in rows if self.workflow.dryrun and self.workflow.executor_plugin else ():
            print(f"Would run: {row.experiment}: {row.title}", flush=True)

    def _planned(self) -> Any:
        if files := self.upstream_files():
            self.await_data.get(files=zlib.crc32(json.dumps(files).encode()))
        return self._run

    @cached_property
    def _upstream_files(self) -> list[str]:
        from fedsc.sweep.config.model import Config
        from fedsc.sweep.config.trials import input_paths

        paths = or_exit(lambda: input_paths(Config.parse(self._config[0])))
        return [p for p in paths if any(rule.is_producer(p) for rule in self.workflow.rules)]

    @cached_property
    def _rows_by_labels(self) -> dict[Path, Row]:
        return {self._run.plan.labels_file(row): row for row in self._run.plan.rows}

    @cached_property
    def _others(self) -> list[Plan]:
        return or_exit(lambda: configs.others(self._run.plan))

    @cached_property
    def _config(self) -> tuple[Any, Path, bool]:
        """Its values, the file that it goes by, and whether that holds just those values."""
        from fedsc.sweep.config.model import read_config

        files = self.workflow.overwrite_configfiles
        if "experiments" in self.config or self.is_module or files:
            alone = len(files) == 1 and not (self.is_module or self.workflow.config_settings.config)
            named = [*self.workflow.configfiles, *files] or [self.workflow.main_snakefile]
            return self.config, Path(named[-1]), alone
        path = bundle.default_config()
        values = or_exit(lambda: read_config(path))
        changes_trials = self.config.keys() - {"devices_per_job"}
        return values | self.config if self.config else values, path, not changes_trials

    @cached_property
    def _run(self) -> Any:
        return or_exit(self._start)

    def _start(self) -> Any:
        """Asked for while Snakemake builds its graph: after it has learnt its settings."""
        from fedsc.sweep import stages
        from fedsc.sweep.capacity import capacity_of
        from fedsc.sweep.plan.planner import make_plan
        from fedsc.sweep.run import Run

        workflow, settings = self.workflow, self.workflow.dag_settings
        capacity, run = capacity_of(workflow), self.launched
        if capacity.on_cluster:  # its jobs inherit the environment
            os.environ.pop(workers.JOBS, None)
        if run is None:
            run = Run(make_plan(*self._config), self._config[0])
            if workflow.executor_plugin and not workflow.dryrun and not workflow.touch:
                run.open(capacity.on_cluster)
                atexit.register(_close, run)
        forced = {_stage(rule) for rule in workflow.rules if rule.name in settings.forcerun}
        # A graph is asked for to see the whole workflow, and not what happens to be left of it.
        everything = settings.forceall or settings.print_dag_as
        forced = set(stages.NAMES) & (set(stages.NAMES) if everything else forced)
        if forced or (self.launched and run.is_open) or not run.standing_receipt:
            run.begin(capacity, forced)
        logging.getLogger("snakemake.logging").addFilter(_is_news)
        return run


def _is_news(record: logging.LogRecord) -> bool:
    """Labels do appear before the rule that declares them runs, and Snakemake would warn of it."""
    text = str(record.msg)
    return not ("not present when the DAG was created" in text and "labels.h5" in text)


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
    if run.requested or (run.schedule and run.publishes):
        print(summary(run.plan, status.outcomes(run.plan)))


def or_exit(work: Callable[[], Any]) -> Any:
    """Snakemake would bury the message of an exception in a traceback."""
    try:
        return work()
    except InputError as error:
        sys.exit(f"error: {error}")
