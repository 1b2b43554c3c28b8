"""What the Snakefile asks of the library, so that its rules hold only wiring."""

import os
import sys
from collections.abc import Callable
from functools import cached_property
from typing import Any

from fedsc.errors import InputError
from fedsc.sweep import bundle, status
from fedsc.sweep.plan.steps import BOOKKEEPING, PLAN_VARIABLE, WHOLE, Plan, Step


class Wiring:
    """Input, thread and resource functions for the rules, all read from the plan."""

    def __init__(self, workflow: Any, config: dict[str, Any]) -> None:
        self.workflow = workflow
        try:
            self.plan = Plan.load() if PLAN_VARIABLE in os.environ else self._make_plan(config)
        except InputError as error:
            sys.exit(f"error: {error}")
        if workflow.is_main_process:
            for line in status.prepare_run(self.plan):
                print(f"warning: {line}", file=sys.stderr)

    @cached_property
    def _whole_graph(self) -> bool:
        """`--forceall` and the like must see it all. Otherwise finished work is a leaf.

        It is first asked while the graph is built: after Snakemake has learnt its settings, and
        before it takes the lock. So this is also the moment to say whose lock that will be.
        """
        if self.workflow.is_main_process:
            from fedsc.sweep.locks import register_run

            register_run(
                on_cluster=bool(self.workflow.executor_plugin and self.workflow.non_local_exec)
            )
        settings = self.workflow.dag_settings
        return bool(settings and (settings.forceall or settings.forcerun))

    def _make_plan(self, config: dict[str, Any]) -> Plan:
        from fedsc.sweep.plan.planner import make_plan, plan_file, save_plan

        files = self.workflow.overwrite_configfiles
        if "experiments" in config or files:
            plan = make_plan(config, str(files[0]) if files else "")
        elif config:  # keys from `--config`, on top of the default
            from fedsc.sweep.config.model import read_config

            path = bundle.default_config()
            plan = make_plan(read_config(path) | config, str(path))
        else:
            plan = plan_file(bundle.default_config())
        save_plan(plan)
        return plan

    def job_command(self) -> list[str]:
        methods = self.workflow.deployment_settings.deployment_method
        python = [sys.executable]
        if any(method.name == "CONDA" for method in methods):
            # The environment holds the dependencies; fedsc itself is the copy that made the plan.
            link = BOOKKEEPING / "library" / "fedsc"
            if link.resolve() != bundle.PACKAGE.resolve():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.unlink(missing_ok=True)
                link.symlink_to(bundle.PACKAGE)
            python = ["env", f"PYTHONPATH={link.parent}", "python"]
        return [*python, "-P", "-m", "fedsc.sweep.stages"]

    def _step(self, stage: str, wildcards: Any) -> Step:
        return self.plan.steps[stage][wildcards.key]

    def inputs(self, stage: str) -> Callable[[Any], list[Any]]:
        """Marked as ancient: names hold hashes, so a file that exists is up to date."""
        from snakemake.io import ancient

        def find(wildcards: Any) -> list[Any]:
            step = self._step(stage, wildcards)
            done = not self._whole_graph and step.is_done(wildcards.get("batch", WHOLE))
            return [] if done else [ancient(path) for path in step.inputs]

        return find

    def unfinished_scores(self, wildcards: Any) -> list[str]:
        steps = self.plan.steps["scores"].values()
        return [str(step.outputs()[0]) for step in steps if self._whole_graph or not step.is_done()]

    def threads(self, stage: str) -> Callable[[Any], int]:
        return lambda wildcards: self._step(stage, wildcards).threads

    def memory(self, stage: str) -> Callable[[Any, int], int]:
        return lambda wildcards, attempt: self._step(stage, wildcards).requested_memory_mb(attempt)

    def runtime(self, stage: str) -> Callable[[Any, int], int]:
        return lambda wildcards, attempt: self._step(stage, wildcards).runtime_minutes(attempt)

    def remember_config(self) -> None:
        status.remember_config(self.plan)

    def print_summary(self) -> None:
        from fedsc.sweep.summary import summary

        print(summary(self.plan, status.outcomes(self.plan)))
