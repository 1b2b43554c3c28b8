"""Start Snakemake, and show its progress rather than its job listings."""

import re
import signal
import subprocess
import sys
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

from fedsc.errors import InputError
from fedsc.sweep import bundle
from fedsc.sweep.plan.steps import BOOKKEEPING

LOG = BOOKKEEPING / "snakemake.log"

# With these Snakemake runs no job, and its own output is what the user asked for.
_QUERY = re.compile(
    r"-[a-zA-Z]*n[a-zA-Z]*|-[hSDl]|--(dry-?run|help|unlock|lint|(d3)?dag|(rule|file)graph|list.*"
    r"|(detailed-)?summary|report|version|conda-create-envs-only|delete-.*|cleanup-.*)(=.*)?"
)
_PROGRESS = re.compile(r"(\d+) of (\d+) steps")
_DOWNLOAD = re.compile(r"\d+%\|")


def is_query(extra: list[str]) -> bool:
    return any(_QUERY.fullmatch(word) for word in extra)


def snakemake_command(cores: int | None, profile: str | None, extra: list[str]) -> list[str]:
    if any(re.match(r"--config|-C$|--directory|-d$", word) for word in extra):
        raise InputError("give the config and --directory to fedsc itself, before the `--`")
    command = [sys.executable, "-P", "-m", "snakemake", "--snakefile", str(bundle.SNAKEFILE)]
    command += ["--workflow-profile", str(bundle.PROFILES / "default")]
    if profile:
        shipped = bundle.PROFILES / profile
        own = Path(profile).is_absolute() or not shipped.is_dir()
        command += ["--profile", profile if own else str(shipped)]
    elsewhere = profile or any(word in ("-e", "--executor") for word in extra)
    if cores or not elsewhere:
        command += ["--cores", str(cores or "all")]
    # A flag without a value last, so that a target among the extra words is not taken for one.
    return [*command, "--nocolor", *extra]


def run_with_progress(command: list[str]) -> tuple[int, list[str]]:
    """Snakemake's exit code and its last lines. All of its output goes to `LOG`."""
    last: deque[str] = deque(maxlen=20)
    progress = _Progress()
    with (
        LOG.open("wb", buffering=0) as log,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
        ) as process,
    ):
        assert process.stdout is not None
        # Ctrl-C reaches Snakemake too, and it needs time to cancel jobs and release the lock.
        signal.signal(signal.SIGINT, lambda *_: progress.show("stopping", urgent=True))
        signal.signal(signal.SIGTERM, lambda *_: process.send_signal(signal.SIGINT))
        for line in process.stdout:
            if found := _PROGRESS.match(line):
                done, total = map(int, found.groups())
                bar = "#" * (30 * done // total)
                progress.show(f"[{bar:.<30}] {done} of {total} jobs", urgent=done == total)
            elif _DOWNLOAD.search(line) or line.startswith("Creating conda environment"):
                progress.show(line.strip())
                continue
            last.append(line.rstrip())
            with suppress(OSError):  # a full disk must not hide the jobs' own errors
                log.write(line.encode())
    progress.finish()
    return process.returncode, list(last)


class _Progress:
    """One line that is redrawn on a terminal, and a line every few seconds elsewhere."""

    def __init__(self) -> None:
        self.redraw = sys.stderr.isatty()
        self.started = self.shown = time.monotonic()

    def show(self, text: str, urgent: bool = False) -> None:
        now = time.monotonic()
        line = f"{text}, {now - self.started:.0f} s"
        if self.redraw:
            print(f"\r{line}\033[K", end="", file=sys.stderr, flush=True)
        elif urgent or now - self.shown > 5 + (now - self.started) / 20:
            print(line, file=sys.stderr, flush=True)
            self.shown = now

    def finish(self) -> None:
        if self.redraw:
            print(file=sys.stderr)
