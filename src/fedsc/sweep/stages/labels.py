"""Every device turns its reply into a label for each point."""

from itertools import repeat

import numpy as np

from fedsc.federation.messages import LocalState, Reply
from fedsc.numerics.points import UNASSIGNED
from fedsc.numerics.threads import use_threads
from fedsc.storage.batches import join, pack, read_batch
from fedsc.storage.hdf5 import write_file
from fedsc.storage.shards import Shard
from fedsc.sweep import devices
from fedsc.sweep.config.trials import Trial
from fedsc.sweep.jobs.task import Task
from fedsc.sweep.plan.builder import Builder
from fedsc.sweep.plan.sizing import MB, Size
from fedsc.sweep.plan.steps import Step, batch_range
from fedsc.sweep.stages.central import lost_devices

VERSION = 2

preload = devices.preload_method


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


def run(task: Task) -> None:
    round_, local, dealt = devices.start_round(task), task.parent("local"), task.parent("shards")
    replies, _ = read_batch(task.parent("central").files("replies.h5")[0], "replies")
    lost = lost_devices(task.parent("central"))
    paths = task.parent("central").files("state.h5")
    changed = {name: own for path in paths for name, own in read_batch(path, "states")[0].items()}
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
                seconds = states[name].pop("seconds")
                state = LocalState(changed.get(name, states[name]))
                is_stranger = number in lost and not round_.method.label_absent
                label = round_.predict if is_stranger else round_.relabel
                with task.clock() as elapsed:
                    if name in replies:
                        found = label(name, shard.points, state, Reply(replies[name]))
                    else:  # it was absent, and this method has nothing to tell it
                        count = shard.points.shape[0]
                        found = np.full(count, UNASSIGNED), np.zeros(count)
                    result["seconds"] = seconds + elapsed()
                results[name] = result | devices.device_result(task, name, shard, *found)
            parts.append(pack(results))
    del replies
    write_file(task.outputs[0], "labels", join(parts), **devices.labels_footer(task))
