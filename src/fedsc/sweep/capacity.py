"""How much the machine or the cluster that Snakemake will use can take."""

import math
import re
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from fedsc.errors import InputError
from fedsc.sweep.plan.schedule import Capacity


def capacity_of(workflow: Any) -> Capacity:
    """For a local run, this also makes Snakemake keep its jobs within the free memory."""
    given = workflow.global_resources
    attempts = 1 + (workflow.execution_settings.retries if workflow.executor_plugin else 0)
    if workflow.executor_plugin and not workflow.dryrun and workflow.non_local_exec:
        is_slurm = workflow.executor_plugin.name == "slurm"
        minutes = _slurm_minutes(workflow.resource_settings) if is_slurm else math.inf
        return Capacity(min(workflow.nodes or 1, 10_000), True, minutes, attempts=attempts)
    if "mem_mb" not in given:
        workflow.register_resource("mem_mb", _free_memory_mb())
    cores = given["_cores"].value or 1
    return Capacity(min(cores, 10_000), most_memory_mb=given["mem_mb"].value, attempts=attempts)


def _free_memory_mb() -> int:
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # a container's limit, which is "max" if there is none
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return int(0.9 * free / 2**20)


def _slurm_minutes(settings: Any) -> float:
    """The partition's time limit. Slurm accepts a job that asks for more, and never runs it."""
    defaults, limits = settings.default_resources or {}, []
    for rule, own in {"": {}, **settings.overwrite_resources}.items():
        partition, runtime = (_plain(own, defaults, key) for key in ("slurm_partition", "runtime"))
        limits.append(_partition_minutes(partition))
        if "runtime" in own and isinstance(runtime, int) and runtime > limits[-1]:
            raise InputError(
                f"{rule} is set to ask for {runtime} minutes, but the partition allows "
                f"{limits[-1]:g}, so it would wait for ever; ask for less, or use --partition"
            )
    return min(limits)


def _plain(own: Any, defaults: Any, key: str) -> Any:
    """A resource's value, unless it depends on the job."""
    resource = next((given[key] for given in (own, defaults) if key in given), None)
    with suppress(Exception):
        return resource and resource.evaluate({}, input=[], attempt=1, threads=1, rulename="").value
    return None


def _partition_minutes(partition: Any) -> float:
    """Of the default partition if none is named. Whatever `sinfo` cannot tell is for `sbatch`."""
    command = ["sinfo", "--noheader", "--format=%P %l"]
    command += [f"--partition={partition}"] if partition else []
    limits = []
    with suppress(OSError, subprocess.SubprocessError):
        for line in subprocess.check_output(command, text=True, timeout=30).splitlines():
            name, limit = line.split()
            if partition or name.endswith("*"):
                found = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):\d+", limit)
                days, hours, minutes = map(float, found.groups(0)) if found else (math.inf, 0, 0)
                limits.append(max(1, (24 * days + hours) * 60 + minutes))
    return min(limits, default=math.inf)
