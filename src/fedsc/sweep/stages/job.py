"""What every job has: its place in the plan, its warnings, a clock and a time limit."""

import resource
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from fedsc.errors import InputError, Notes
from fedsc.storage.hdf5 import open_file, read_attributes, write_file
from fedsc.sweep.plan.steps import Plan, Step

TIMED_OUT = "timed-out"


class TimedOutError(BaseException):
    """Not an Exception, so that no handler inside a method can swallow it."""


@dataclass
class Job:
    plan: Plan
    step: Step
    batch: str
    threads: int
    notes: Notes = field(default_factory=Notes)
    spent: float = 0.0  # CPU seconds in the method so far
    timed_out: bool = False

    @property
    def spec(self) -> dict[str, Any]:
        return self.step.spec

    @property
    def outputs(self) -> list[Path]:
        return self.step.outputs(self.batch)

    def parent(self, stage: str) -> Step:
        return self.plan.parent(self.step, stage)

    def run(self, handler: Callable[[Self], None]) -> None:
        """A method that runs out of time leaves markers for outputs, as do the jobs after it."""
        self.timed_out = bool(self.spec.get("time_limit")) and self.inputs_timed_out()
        try:
            if not self.timed_out:
                handler(self)
        except BaseException:  # on its way through compiled code, the alarm may change its type
            if not self.timed_out:
                raise
        if self.timed_out:
            for path in self.outputs:
                write_file(path, TIMED_OUT, {})
        for line in self.notes.lines():
            print(f"warning: {line}")

    def input_attributes(self) -> list[dict[str, Any]]:
        found = []
        for path in self.step.inputs:
            with open_file(Path(path)) as file:
                found.append(read_attributes(file))
        return found

    def inputs_timed_out(self) -> bool:
        return any(found["fedsc_kind"] == TIMED_OUT for found in self.input_attributes())

    @contextmanager
    def clock(self) -> Iterator[Callable[[], float]]:
        """Time a call into the method, in CPU seconds, and stop it at the limit."""
        limit = self.spec.get("time_limit")
        if limit:
            signal.signal(signal.SIGPROF, self._stop)
            signal.setitimer(signal.ITIMER_PROF, max(limit - self.spent, 1e-6))
        start = _cpu_seconds()
        try:
            yield lambda: _cpu_seconds() - start
        finally:
            if limit:
                signal.setitimer(signal.ITIMER_PROF, 0)
            self.spent += _cpu_seconds() - start

    def _stop(self, *_: object) -> None:
        self.timed_out = True
        raise TimedOutError

    def footer(self) -> dict[str, Any]:
        """Attributes for the job's last file, which the score job gathers."""
        return {"notes": self.notes.dump(), "peak_memory_mb": peak_memory_mb()}

    def require_unchanged_inputs(self) -> None:
        """A job may start hours after the plan hashed the user's files."""
        from fedsc.sweep.plan.fingerprints import digest, file_stamp

        for path, stamp in self.spec["stamps"].items():
            if not Path(path).exists() or digest(file_stamp(Path(path))) != stamp:
                raise InputError(f"{path} changed after the run started; run again")


def _cpu_seconds() -> float:
    """`time.process_time` would advance in steps of milliseconds while the alarm is set."""
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_utime + usage.ru_stime


def peak_memory_mb() -> float:
    status = Path("/proc/self/status")
    if status.exists():  # getrusage would report the parent's peak if that was higher
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 1024)
