"""Snakemake as `fedsc run` starts it: in this process, with progress in place of its listings."""

import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from fedsc.errors import InputError
from fedsc.sweep import bundle
from fedsc.sweep.plan.steps import BOOKKEEPING
from fedsc.sweep.progress import Progress
from fedsc.sweep.run import Run
from fedsc.sweep.snakefile import Sweep

LOG = BOOKKEEPING / "snakemake.log"

# With these Snakemake runs no job, and its own output is what the user asked for.
_QUERY = re.compile(
    r"-[a-zA-Z]*n[a-zA-Z]*|-[hSDl]|--(dry-?run|help|unlock|lint|(d3)?dag|(rule|file)graph|list.*"
    r"|(detailed-)?summary|report|version|conda-create-envs-only|delete-.*|cleanup-.*)(=.*)?"
)


class Snakemake:
    def __init__(
        self, cores: int | None, profile: str | None, extra: list[str], resources: dict[str, str]
    ) -> None:
        """`resources` are added to the profile's default ones, which a flag would replace."""
        if any(re.match(r"--config|-C$|--directory|-d$", word) for word in extra):
            raise InputError("give the config and --directory to fedsc itself, before the `--`")
        if "--touch" in extra or "-t" in extra:
            raise InputError("--touch cannot make results; run without it")
        self.resources = resources
        self.is_query = any(_QUERY.fullmatch(word) for word in extra)
        self.may_submit = bool(profile) or any(re.match("-e$|--executor", word) for word in extra)
        self.words = ["--snakefile", bundle.snakefile()]
        self.words += ["--workflow-profile", str(bundle.PROFILES / "default")]
        if profile:
            shipped = bundle.PROFILES / profile
            own = Path(profile).is_absolute() or not shipped.is_dir()
            self.words += ["--profile", profile if own else str(shipped)]
        if cores or not self.may_submit:
            self.words += ["--cores", str(cores or "all")]
        # A flag without a value last, so that a target among the extra words is not taken for one.
        self.words += ["--nocolor", *extra]

    def call(self, run: Run) -> bool:
        from snakemake.cli import args_to_api, parse_args
        from snakemake.resources import Resources

        Sweep.launched = run
        parser, arguments = parse_args(self.words)
        if self.resources:
            added = [f"{name}={value!r}" for name, value in self.resources.items()]
            arguments.default_resources = arguments.default_resources or Resources.default("full")
            arguments.default_resources.update(Resources.parse(added, allow_expressions=True))
        try:
            return bool(args_to_api(arguments, parser))
        except Exception as error:
            raise InputError(f"Snakemake: {error}") from None

    def call_quietly(self, run: Run) -> tuple[bool, list[str]]:
        """Whether it succeeded, and its complaints. All of its output goes to `LOG`."""
        from snakemake.cli import get_argument_parser
        from snakemake.logging import logger

        get_argument_parser().parse_args(self.words)  # a slip is for the terminal
        complaints = _Complaints()
        logger.addFilter(complaints)  # Snakemake would remove a handler when it starts
        with _output_to(LOG) as terminal, Progress(run).shown(terminal):
            return self.call(run), list(complaints.texts)


class _Complaints(logging.Filter):
    """Snakemake's errors, each once. That of a job is the executor's own words, if it has any."""

    def __init__(self) -> None:
        super().__init__()
        self.texts: dict[str, None] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.ERROR:
            return True
        if not hasattr(record, "rule_name"):
            text = record.getMessage()
        elif record.rule_name == "publish":
            log = BOOKKEEPING / "publish.log"
            text = log.read_text()[-2000:] if log.exists() else "publishing could not start"
        else:
            words = getattr(record, "rule_msg", None) or "a job failed"
            text = re.split(r"\n\s+sbatch call:|For further error details", words)[0]
        text = text.removeprefix("WorkflowError:\n")
        if not text.startswith(("Exiting because", "At least one job", "Traceback")):
            self.texts[text.strip()] = None
        return True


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
