"""A partition on disk: one shard for each device, and the true labels kept apart from them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedsc.numerics.points import Array, Points
from fedsc.storage.batches import read_batch, write_batch
from fedsc.storage.hdf5 import points_from_arrays, points_to_arrays, read_file, write_file
from fedsc.sweep.plan.steps import Step
from fedsc.sweep.stages.job import Job

SHARD_FOLDER = "devices"


@dataclass(frozen=True)
class Shard:
    points: Points
    groups: Array | None = None
    # From a site's file: every record's id, and which records are among the points.
    ids: Array | None = None
    usable: Array | None = None


def shard_path(step: Step, name: str) -> Path:
    return step.folder / SHARD_FOLDER / f"{name}.h5"


def write_shards(job: Job, devices: Iterable[tuple[str, Shard, Mapping[str, Array]]]) -> None:
    """Each device comes with its name, its shard and what only scoring may see."""
    truth = {}
    for name, shard, hidden in devices:
        truth[name] = hidden
        extras = {key: v for key, v in vars(shard).items() if key != "points" and v is not None}
        # Waiting for the disk would take longer than all else. A torn shard is caught on reading.
        arrays = points_to_arrays(shard.points) | extras
        write_file(shard_path(job.step, name), "shard", arrays, durable=False, device=name)
    write_batch(job.outputs[0], "truth", truth, **job.footer())
    write_file(job.outputs[1], "manifest", {"devices": np.array(list(truth), dtype=str)})


def device_names(step: Step) -> list[str]:
    manifests = (read_file(path, "manifest")[0] for path in step.files("manifest.h5"))
    return [name for manifest in manifests for name in manifest["devices"].tolist()]


def read_shard(step: Step, name: str) -> Shard:
    arrays, _ = read_file(shard_path(step, name), "shard")
    return Shard(points_from_arrays(arrays), *map(arrays.get, ("groups", "ids", "usable")))


def read_truth(step: Step) -> Iterator[tuple[str, dict[str, Array]]]:
    for path in step.files("truth.h5"):
        yield from read_batch(path, "truth")[0].items()


def drawn_records(step: Step) -> dict[str, dict[str, Array]]:
    """For each device, `records`: the rows of the data that it drew, if the data has rows."""
    return {
        name: {k: v for k, v in own.items() if k == "records"} for name, own in read_truth(step)
    }


def class_counts(step: Step) -> tuple[int, int]:
    """All that a method may learn from true labels: the classes drawn, and the most on a device."""
    drawn: set[int] = set()
    most = 0
    for _, truth in read_truth(step):
        classes = np.unique(truth["labels"][truth["labels"] >= 0]).tolist()
        drawn.update(classes)
        most = max(most, len(classes))
    return len(drawn), most
