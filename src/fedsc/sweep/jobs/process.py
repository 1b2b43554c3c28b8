"""A job's process: a quick start and end, its time and its memory."""

import gc
import os
import resource
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn


def run_and_exit(main: Callable[[], int]) -> NoReturn:
    """Collecting garbage during imports and tearing modules down cost a third of a small job."""
    gc.set_threshold(200_000)
    # Before NumPy loads. Threads are spent on blocks of work, never within BLAS.
    for library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    code = main()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


def cpu_seconds() -> float:
    """`time.process_time` would advance in steps of milliseconds while an alarm is set."""
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_utime + usage.ru_stime


def forget_peak_memory() -> bool:
    """Returns whether this system can."""
    with suppress(OSError):
        return bool(Path("/proc/self/clear_refs").write_text("5"))
    return False


def peak_memory_mb() -> float:
    return _memory_mb("VmHWM:")


def resident_mb() -> float:
    return _memory_mb("VmRSS:")


def _memory_mb(name: str) -> float:
    status = Path("/proc/self/status")
    if status.exists():  # getrusage would report the parent's peak if that was higher
        return int(status.read_text().split(name)[1].split()[0]) / 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 1024)
