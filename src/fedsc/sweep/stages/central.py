"""The server gathers the uploads that arrive, and writes a reply for each device."""

from typing import Any

import numpy as np

from fedsc.federation.channel import downlink_bits, uplink_bits
from fedsc.federation.messages import Upload
from fedsc.federation.pieces import MOST_COMPARED
from fedsc.federation.seeds import stream
from fedsc.numerics.threads import use_threads
from fedsc.storage.batches import read_batch, write_batch
from fedsc.storage.hdf5 import open_file, write_file
from fedsc.sweep import devices
from fedsc.sweep.config.trials import Trial
from fedsc.sweep.jobs.task import Task
from fedsc.sweep.plan import sizing
from fedsc.sweep.plan.builder import Builder
from fedsc.sweep.plan.sizing import MB, Size
from fedsc.sweep.plan.steps import Step

VERSION = 1

preload = devices.preload_method


def plan(builder: Builder, trial: Trial, size: Size, shards: Step, local: Step) -> Step:
    samples = size.devices * size.vectors(trial)
    sizing.require_at_most(
        samples, sizing.MOST_SAMPLES, "samples at the server", "use fewer devices"
    )
    compared = min(samples, MOST_COMPARED)
    seconds = trial.within_limit(trial.method.seconds(compared, size.features) + 2e-5 * samples)
    held = 2000 * size.devices + 16 * samples * size.features
    return builder.add_method(
        "central",
        trial,
        {"dropout": trial.entry.dropout} if trial.entry.dropout else {},
        version=VERSION,
        reads=[(shards, *devices.DRAW), (local, "uploads.h5")],
        writes=["server.h5", "replies.h5"],
        seconds=0.02 + seconds,
        memory_mb=sizing.clustering_memory_mb(compared, size.features) + held / MB,
        threads=sizing.useful_threads(seconds),
    )


def run(task: Task) -> None:
    round_ = devices.start_round(task)
    uploads = {
        name: Upload(arrays)
        for path in task.parent("local").files("uploads.h5")
        for name, arrays in read_batch(path, "uploads")[0].items()
    }
    # The same devices for every method, and more of the same for a larger share.
    order = stream(task.spec["seed"], "dropout").permutation(len(uploads))
    lost = np.sort(order[: round(task.spec.get("dropout", 0) * len(uploads))])
    lost_names = np.array(list(uploads))[lost].tolist()
    bits = round_.settings.quantize_bits
    sent = [uploads.pop(name) for name in lost_names]
    costs: dict[str, Any] = {
        "bits_up": sum(uplink_bits(upload, bits) for upload in uploads.values()),
        "vectors_up": sum(len(upload["vectors"]) for upload in uploads.values()),
    }
    with use_threads(task.threads), task.clock():
        if lost_names and round_.method.predict:  # it answers a silent device with prototypes
            nothing = np.empty((0, sent[0]["vectors"].shape[1]))
            uploads |= dict.fromkeys(lost_names, round_.summarize("", nothing)[1])
        replies, state = round_.combine(uploads)
    del uploads
    clusters = round_.cluster_count(state)
    costs["bits_down"] = sum(downlink_bits(reply, clusters) for reply in replies.values())
    write_file(task.outputs[0], "server", state | {"lost": lost}, seconds=task.spent, **costs)
    write_batch(task.outputs[1], "replies", replies, **task.footer())


def lost_devices(central: Step) -> set[int]:
    """The numbers of those whose uploads never arrived."""
    if "dropout" not in central.spec:
        return set()
    with open_file(central.outputs()[0], "server") as file:
        return set(file["lost"][()].tolist())
