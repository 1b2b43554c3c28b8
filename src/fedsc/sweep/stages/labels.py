"""Every device turns its reply into a label for each point."""

from itertools import repeat

import numpy as np

from fedsc.federation.messages import LocalState, Reply
from fedsc.federation.round import Round
from fedsc.numerics.points import UNASSIGNED, Array, Points
from fedsc.numerics.threads import use_threads
from fedsc.storage.batches import join, pack, read_batch
from fedsc.storage.hdf5 import write_file
from fedsc.storage.shards import Shard
from fedsc.sweep import devices
from fedsc.sweep.config.plugins import find_method
from fedsc.sweep.config.trials import Trial
from fedsc.sweep.jobs.task import Task
from fedsc.sweep.plan.builder import Builder
from fedsc.sweep.plan.sizing import MB, Size
from fedsc.sweep.plan.steps import Step, batch_range
from fedsc.sweep.stages.central import lost_devices

VERSION = 1


def plan(
    builder: Builder, trial: Trial, size: Size, shards: Step, local: Step, central: Step
) -> Step:
    sites = trial.dealing.partition is None
    reads_points = bool(trial.method.needs_points or sites or trial.entry.dropout)
    relabelling = reads_points * local.seconds * len(local.batches) / 10
    return builder.add_method(
        "labels",
        trial,
        {"sites": sites},
        version=VERSION,
        reads=[(shards, *(devices.POINTS if reads_points else devices.DRAW)), (local,), (central,)],
        writes=["labels.h5"],
        seconds=0.02 + 1e-4 * size.devices + 1e-6 * size.total + relabelling,
        memory_mb=local.memory_mb + (1500 * size.devices + 50 * size.total) / MB,
    )


def preload(task: Task) -> None:
    find_method(task.spec["method"])
    if "dropout" in task.parent("central").spec:
        devices.load_kernels()


def run(task: Task) -> None:
    round_, local, dealt = devices.start_round(task), task.parent("local"), task.parent("shards")
    replies, _ = read_batch(task.parent("central").files("replies.h5")[0], "replies")
    lost = lost_devices(task.parent("central"))
    reads_points = "manifest.h5" in task.step.reads["shards"]
    shards = (shard for _, shard in devices.shards(dealt)) if reads_points else repeat(Shard(None))
    draws = devices.drawn_records(dealt)
    parts = []
    with use_threads(task.threads):
        for batch in local.batches:
            states, results = read_batch(local.outputs(batch)[0], "states")[0], {}
            for number, (name, result), shard in zip(
                batch_range(batch), draws, shards, strict=False
            ):
                state = LocalState(states[name])
                seconds = state.pop("seconds")
                with task.clock() as elapsed:
                    if number in lost:
                        found = _latecomer(round_, name, shard.points, replies.get(name))
                    else:
                        found = round_.relabel(name, shard.points, state, Reply(replies[name]))
                    result["seconds"] = seconds + elapsed()
                results[name] = result | devices.device_result(task, name, shard, *found)
            parts.append(pack(results))
    del replies
    write_file(task.outputs[0], "labels", join(parts), **task.footer())


def _latecomer(
    round_: Round, name: str, points: Points, reply: dict[str, Array] | None
) -> tuple[Array, Array]:
    """A device whose upload was lost labels its points as one that had none to describe."""
    if reply is None:
        return np.full(points.shape[0], UNASSIGNED), np.zeros(points.shape[0])
    return round_.predict(name, points, round_.summarize(name, points[:0])[0], Reply(reply))
