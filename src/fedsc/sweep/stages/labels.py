"""The last phase of a round: every device turns its reply into a label for each point."""

import numpy as np

from fedsc.errors import warn_count
from fedsc.federation.messages import LocalState, Reply
from fedsc.numerics.points import UNASSIGNED, Array, look_up
from fedsc.numerics.threads import use_threads
from fedsc.numerics.warm_up import warm_up
from fedsc.readers import write_labels
from fedsc.storage.batches import read_batch, write_batch
from fedsc.sweep.stages.job import Job
from fedsc.sweep.stages.settings import start_round
from fedsc.sweep.stages.shards import Shard, drawn_records, read_shard


def write_back(job: Job) -> None:
    round_ = start_round(job)
    replies, _ = read_batch(job.parent("central").files("replies.h5")[0], "replies")
    needs_shards = round_.method.needs_points or job.spec["sites"]
    if round_.method.needs_points:
        warm_up()
    results = drawn_records(job.parent("shards"))
    with use_threads(job.threads):
        for path in job.parent("local").files("state.h5"):
            for name, state in read_batch(path, "states")[0].items():
                seconds = state.pop("seconds")
                shard = read_shard(job.parent("shards"), name) if needs_shards else Shard(None)
                with job.clock() as elapsed:
                    found = round_.relabel(
                        name, shard.points, LocalState(state), Reply(replies[name])
                    )
                    seconds = seconds + elapsed()
                results[name] |= device_result(job, name, shard, *found) | {"seconds": seconds}
    write_batch(job.outputs[-1], "labels", results, **job.footer())


def device_result(
    job: Job, name: str, shard: Shard, labels: Array, confidence: Array
) -> dict[str, Array]:
    """One label for each record. A site also gets its CSV file, as from `fedsc cluster`."""
    if shard.usable is not None and shard.ids is not None:
        rows = np.where(shard.usable, np.cumsum(shard.usable) - 1, UNASSIGNED)
        labels, confidence = look_up(labels, rows), look_up(confidence, rows, 0)
        escaped = write_labels(
            job.step.folder / f"{name}.labels.csv", shard.ids.tolist(), labels, confidence
        )
        with job.notes.collect(name):
            warn_count(escaped, "id(s) were escaped, so that a spreadsheet cannot run them")
    return {"labels": labels.astype(np.int32), "confidence": confidence.astype(np.float32)}
