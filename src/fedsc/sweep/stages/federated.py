"""The first two phases of a round: a batch of devices, then the server."""

import numpy as np

from fedsc.federation.channel import downlink_bits, uplink_bits
from fedsc.federation.messages import Upload
from fedsc.numerics.threads import use_threads
from fedsc.numerics.warm_up import warm_up
from fedsc.storage.batches import read_batch, write_batch
from fedsc.storage.hdf5 import write_file
from fedsc.sweep.plan.steps import batch_range
from fedsc.sweep.stages.job import Job
from fedsc.sweep.stages.settings import start_round
from fedsc.sweep.stages.shards import device_names, read_shard


def cluster_locally(job: Job) -> None:
    round_, shards = start_round(job), job.parent("shards")
    names = device_names(shards)
    states, uploads = {}, {}
    warm_up()
    with use_threads(job.threads):
        for name in (names[index] for index in batch_range(job.batch)):
            shard = read_shard(shards, name)
            with job.clock() as elapsed:
                state, uploads[name] = round_.summarize(name, shard.points, shard.groups)
                states[name] = {**state, "seconds": np.array([elapsed()])}
    write_batch(job.outputs[0], "states", states)
    write_batch(job.outputs[1], "uploads", uploads, **job.footer())


def cluster_centrally(job: Job) -> None:
    round_ = start_round(job)
    uploads = {
        name: Upload(arrays)
        for path in job.parent("local").files("uploads.h5")
        for name, arrays in read_batch(path, "uploads")[0].items()
    }
    warm_up()
    with use_threads(job.threads), job.clock():
        replies, state = round_.combine(uploads)
    bits, clusters = round_.settings.quantize_bits, round_.cluster_count(state)
    write_file(
        job.outputs[0],
        "server",
        state,
        seconds=job.spent,
        bits_up=sum(uplink_bits(upload, bits) for upload in uploads.values()),
        bits_down=sum(downlink_bits(reply, clusters) for reply in replies.values()),
        vectors_up=sum(len(upload["vectors"]) for upload in uploads.values()),
    )
    write_batch(job.outputs[1], "replies", replies, **job.footer())
