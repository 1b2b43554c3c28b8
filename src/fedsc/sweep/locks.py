"""Who holds Snakemake's lock on the working directory, and whether it is safe to clear."""

import atexit
import json
import os
import shutil
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from fedsc.atomic import write_text
from fedsc.errors import InputError

_LOCKS = Path(".snakemake/locks")
_RUNS = Path(".snakemake/fedsc-runs")


def register_run(on_cluster: bool) -> None:
    """Called before Snakemake takes the lock, whose files do not say whose they are."""
    host, pid = socket.gethostname(), os.getpid()
    path = _RUNS / f"{host}-{pid}.json"
    run = {"host": host, "pid": pid, "born": psutil.Process().create_time(), "cluster": on_cluster}
    write_text(path, json.dumps(run))
    atexit.register(path.unlink, missing_ok=True)


def require_unlocked(unlock_command: str) -> bool:
    """Clear the lock of a dead local run on this host, and say so; refuse any other lock."""
    runs = {}
    for path in _RUNS.glob("*.json"):
        with suppress(OSError, ValueError):
            runs[path] = json.loads(path.read_text())
    locked = any(_LOCKS.glob("*"))
    if locked:
        reasons = [reason for run in runs.values() if (reason := _reason_to_keep(run))]
        if reasons or not runs:
            reason = reasons[0] if reasons else "a Snakemake run that fedsc has no record of"
            raise InputError(
                f"this folder is locked by {reason}. Once you are sure that nothing of it is "
                f"running, clear the lock with:\n  {unlock_command}"
            )
        shutil.rmtree(_LOCKS)
    for path, run in runs.items():
        if not _is_alive_here(run):
            path.unlink(missing_ok=True)
    return locked


def _reason_to_keep(run: dict[str, Any]) -> str | None:
    who = f"process {run['pid']} on {run['host']}"
    if run["host"] != socket.gethostname():
        return f"a run on another host ({who})"
    if _is_alive_here(run):
        return f"a run that is still going ({who})"
    if run["cluster"]:
        return f"a cluster run that died ({who}), whose jobs may still be queued or running"
    return None


def _is_alive_here(run: dict[str, Any]) -> bool:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(run["pid"])
        same = run["host"] == socket.gethostname() and abs(process.create_time() - run["born"]) < 5
        return bool(same and process.status() != psutil.STATUS_ZOMBIE)
    return False
