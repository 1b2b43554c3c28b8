"""Snakemake as `fedsc run` starts it: in this process, with progress in place of its listings."""

import io
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from importlib import import_module
from pathlib import Path
from typing import TextIO

from fedsc.errors import InputError
from fedsc.sweep import bundle, publish
from fedsc.sweep.jobs import supervisor, workers
from fedsc.sweep.plan.steps import BOOKKEEPING
from fedsc.sweep.progress import Progress
from fedsc.sweep.run import Run
from fedsc.sweep.snakefile import Sweep

LOG = BOOKKEEPING / "snakemake.log"

# The beginnings of the options with which Snakemake runs no job, and its own output is wanted.
_QUERIES = (
    *("dryrun", "dag", "d3dag", "rulegraph", "filegraph", "lint", "list_", "summary", "detailed_"),
    *("conda_create_envs_only", "delete_", "cleanup_metadata", "cleanup_shadow", "archive"),
)


@contextmanager
def warm_workers(run: Run) -> Iterator[None]:
    """They load what jobs need while this process loads Snakemake."""
    with workers.serving(workers.JOBS, lambda: supervisor.preload(run.plan), supervisor.main):
        for name in ("pandas", "sqlalchemy.orm"):  # Snakemake and MLflow would each import these
            import_module(name)
        with workers.serving(workers.PUBLISHER, publish.preload, publish.main):
            yield


class Snakemake:
    def __init__(
        self, cores: int | None, profile: str | None, extra: list[str], resources: dict[str, str]
    ) -> None:
        """`resources` are added to the profile's default ones, which a flag would replace."""
        from snakemake.cli import parse_args
        from snakemake.resources import Resources
        from snakemake.utils import available_cpu_count

        words = ["--snakefile", bundle.snakefile()]
        words += ["--workflow-profile", str(bundle.PROFILES / "default")]
        if profile:
            shipped = bundle.PROFILES / profile
            own = Path(profile).is_absolute() or not shipped.is_dir()
            words += ["--profile", profile if own else str(shipped)]
        words += ["--cores", str(cores)] * bool(cores)
        # A flag without a value last, so that a target among the extra words is not taken for one.
        try:
            with redirect_stderr(io.StringIO()) as said:  # which profiles it uses, if nothing else
                self.parser, given = parse_args([*words, "--nocolor", *extra])
        except SystemExit:
            print(said.getvalue(), end="", file=sys.stderr)
            raise
        if given.config or given.configfile or given.directory:
            raise InputError("give the config and --directory to fedsc itself, before the `--`")
        if given.touch:
            raise InputError("--touch cannot make results; run without it")
        self.given, self.on_cluster = given, given.executor not in (None, "local")
        self.is_query = any(v for name, v in vars(given).items() if name.startswith(_QUERIES))
        self.is_query |= bool(given.report and not given.report_after_run)
        if not (self.on_cluster or given.cores or given.jobs):
            given.cores = available_cpu_count()
        if resources:
            added = [f"{name}={value!r}" for name, value in resources.items()]
            given.default_resources = given.default_resources or Resources.default("full")
            given.default_resources.update(Resources.parse(added, allow_expressions=True))

    def call(self, run: Run) -> bool:
        from snakemake.cli import args_to_api

        Sweep.launched = run
        try:
            return bool(args_to_api(self.given, self.parser))
        except Exception as error:
            raise InputError(f"Snakemake: {error}") from None
        finally:
            Sweep.launched = None  # or a later Snakemake in this process would take up this run

    def call_quietly(self, run: Run) -> tuple[bool, list[str]]:
        """Whether it succeeded, and its errors. All of its output goes to `LOG`."""
        from snakemake.logging import logger

        errors: dict[str, None] = {}

        def note(record: logging.LogRecord) -> bool:
            """A job's error event carries the executor's own words."""
            if record.levelno >= logging.ERROR:
                errors[(getattr(record, "rule_msg", None) or record.getMessage()).strip()] = None
            return True

        logger.addFilter(note)  # Snakemake would remove a handler when it starts
        with _output_to(LOG) as terminal, Progress(run).shown(terminal):
            return self.call(run), list(errors)


@contextmanager
def _output_to(path: Path) -> Iterator[TextIO]:
    """Also that of child processes. Yields what was standard error."""
    sys.stdout.flush()
    kept = os.dup(1), os.dup(2)
    with path.open("wb") as log, os.fdopen(kept[1], "w") as terminal:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
        try:
            yield terminal
        finally:
            with suppress(OSError):  # a full disk must not hide the steps' own errors
                sys.stdout.flush()
            os.dup2(kept[0], 1)
            os.dup2(kept[1], 2)
