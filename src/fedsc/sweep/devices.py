"""All that the steps of a method can see of a partition. Nothing here opens the true labels."""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from fedsc.errors import InputError, warn_count
from fedsc.federation.round import Round
from fedsc.numerics.points import UNASSIGNED, Array, Points, look_up
from fedsc.numerics.warm_up import warm_up
from fedsc.storage.batches import read_batch
from fedsc.storage.hdf5 import open_file, read_file
from fedsc.storage.shards import Shard, read_shards
from fedsc.sweep.config.plugins import find_method
from fedsc.sweep.config.trials import MAX_CLASSES
from fedsc.sweep.jobs.task import Task
from fedsc.sweep.plan.steps import Step, batch_range

SHARD_FOLDER = "devices"
# What a step reads of a partition: its sizes and rows, and its points too.
DRAW = ("draw.h5",)
POINTS = ("draw.h5", "manifest.h5")

load_kernels = cache(warm_up)


def shards(step: Step, wanted: range | None = None) -> Iterator[tuple[str, Shard]]:
    """The devices with these numbers, or all, in order."""
    for batch in step.batches:
        own = batch_range(batch)
        part = own if wanted is None else wanted
        if part.start < own.stop and own.start < part.stop:
            places = slice(max(part.start - own.start, 0), part.stop - own.start)
            manifest = read_file(step.outputs(batch, "manifest.h5")[0], "manifest")[0]
            names, files = (manifest[key][places].tolist() for key in ("devices", "files"))
            yield from read_shards(step.folder / SHARD_FOLDER, names, files)


def drawn_records(step: Step) -> Iterator[tuple[str, dict[str, Array]]]:
    """For each device, `records`: the rows of the data that it drew, if the data has rows."""
    for path in step.files(*DRAW):
        yield from read_batch(path, "draw")[0].items()


def pool(parts: list[Points]) -> tuple[Points, list[slice]]:
    """All devices' points in one matrix, and each one's rows."""
    bounds = pairwise(np.cumsum([0, *(part.shape[0] for part in parts)]).tolist())
    if any(map(sparse.issparse, parts)):
        points = sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    else:
        points = np.concatenate(parts)
    return points, [slice(*pair) for pair in bounds]


def method_and_settings(task: Task) -> tuple[Any, Any]:
    """A config may leave two counts to the true labels: the classes, and the most on a device."""
    method = find_method(task.spec["method"], task.spec["seed"])
    if method.version != task.spec["version"]:
        raise InputError(f"{task.spec['method']} changed after the run started; run again")
    values = dict(task.spec["settings"])
    no_count = "n_clusters" in values and values["n_clusters"] is None
    if no_count or values.get("local_clusters") == MAX_CLASSES:
        drawn, most = set(), 0
        for path in task.parent("shards").files(*DRAW):
            with open_file(path, "draw") as file:
                drawn.update(file["classes"][()].tolist())
                most = max(most, int(file.attrs["most"]))
        if no_count:
            values["n_clusters"] = len(drawn) or None
        if values.get("local_clusters") == MAX_CLASSES:
            values["local_clusters"] = most
    return method, method.settings.parse(values)


def start_round(task: Task) -> Round:
    return Round(*method_and_settings(task), task.spec["seed"], task.notes)


def preload_method(task: Task) -> None:
    load_kernels()
    find_method(task.spec["method"])


def device_result(
    task: Task, name: str, shard: Shard, labels: Array, confidence: Array
) -> dict[str, Array]:
    """One label for each record. A site also gets its CSV file, as from `fedsc cluster`."""
    if shard.usable is not None and shard.ids is not None:
        from fedsc.readers import write_labels

        rows = np.where(shard.usable, np.cumsum(shard.usable) - 1, UNASSIGNED)
        labels, confidence = look_up(labels, rows), look_up(confidence, rows, 0)
        escaped = write_labels(
            task.step.folder / f"{name}.labels.csv", shard.ids.tolist(), labels, confidence
        )
        with task.notes.collect(name):
            warn_count(escaped, "id(s) were escaped, so that a spreadsheet cannot run them")
    return {"labels": labels.astype(np.int32), "confidence": confidence.astype(np.float32)}
