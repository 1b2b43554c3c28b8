"""A centralized baseline on the very shards that the federated methods see, pooled."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from fedsc.federation.seeds import stream
from fedsc.numerics.graphs import graph_arrays
from fedsc.numerics.points import as_points
from fedsc.numerics.threads import use_threads
from fedsc.numerics.warm_up import warm_up
from fedsc.storage.batches import write_batch
from fedsc.storage.hdf5 import write_file
from fedsc.sweep.stages.job import Job
from fedsc.sweep.stages.labels import device_result
from fedsc.sweep.stages.settings import method_and_settings
from fedsc.sweep.stages.shards import device_names, drawn_records, read_shard


def cluster_pooled(job: Job) -> None:
    method, settings = method_and_settings(job)
    step = job.parent("shards")
    shards = {name: read_shard(step, name) for name in device_names(step)}
    parts = [shard.points for shard in shards.values()]
    ends = np.cumsum([part.shape[0] for part in parts])
    if any(map(sparse.issparse, parts)):
        points = as_points(sparse.vstack([sparse.csr_array(part) for part in parts]))
    else:
        points = as_points(np.concatenate(parts))
    shards = {name: replace(shard, points=None) for name, shard in shards.items()}
    del parts
    warm_up()
    with use_threads(job.threads), job.notes.collect(), job.clock():
        found = method.cluster(points, settings, stream(job.spec["seed"], "cluster"))
    results = drawn_records(step)
    for (name, shard), labels in zip(
        shards.items(), np.split(found.labels, ends[:-1]), strict=True
    ):
        results[name] |= device_result(job, name, shard, labels, labels >= 0)
    arrays = graph_arrays(found.graph) | {"nodes": found.nodes}
    write_file(job.outputs[0], "graph", arrays, seconds=job.spent)
    write_batch(job.outputs[1], "labels", results, **job.footer())
