"""Deal a data set out to one batch of devices."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from fedsc.datasets.partitions import Partition, draw_generated, draw_records
from fedsc.datasets.scattering import scattering_features
from fedsc.datasets.synthetic import draw_points, random_bases
from fedsc.errors import InputError, Notes
from fedsc.federation.seeds import stream
from fedsc.numerics.images import as_pixels, jitter
from fedsc.numerics.points import Array
from fedsc.storage.hdf5 import open_file
from fedsc.sweep.plan.steps import batch_range
from fedsc.sweep.stages.job import Job
from fedsc.sweep.stages.shards import Shard, write_shards

_Device = tuple[str, Shard, dict[str, Array]]

_HELD_BYTES = 2**27  # a data set up to this size is read whole


def deal(job: Job) -> None:
    partition = Partition.parse(job.spec["partition"])
    write_shards(job, (_generated if "synthetic" in job.spec else _drawn)(job, partition))


def _generated(job: Job, partition: Partition) -> Iterator[_Device]:
    source, seed = job.spec["synthetic"], job.spec["seed"]
    shape = (source["subspaces"], source["subspace_dim"], source["ambient_dim"])
    bases = random_bases(*shape, stream(seed, "bases"))
    draws = draw_generated(partition, len(bases), seed)
    for device in batch_range(job.batch):
        labels = draws[device].labels
        points = draw_points(bases, labels, source["noise"], stream(seed, "points", str(device)))
        yield str(device), Shard(points), {"labels": labels.astype(np.int32)}


def _drawn(job: Job, partition: Partition) -> Iterator[_Device]:
    seed, devices = job.spec["seed"], batch_range(job.batch)
    data = job.parent("data").files()[0]
    with open_file(data, "data") as file:
        labelled, count = "labels" in file, len(file["records"])
        labels = file["labels"][()] if labelled else np.full(count, -1, np.int32)
        sites = file["sites"][()] if "sites" in file else None
        are_images = file.attrs["are_images"] and "features" not in job.step.parents
        if partition.jitter and not file.attrs["in_unit_range"]:
            raise InputError(
                "partition.jitter needs integer pixels in 0–255 or float pixels in 0–1; "
                "scale the images, or leave jitter out"
            )
    # Every batch works out the whole draw, and the first reports on it.
    with (job.notes if devices[0] == 0 else Notes()).collect():
        draws = draw_records(partition, labels, sites, seed)
    with ExitStack() as stack:
        files = job.parent("features").files() if "features" in job.step.parents else [data]
        rows = _RowReader(files, stack)
        for device in devices:
            records = draws[device].records
            assert records is not None
            points = rows.take(records)
            if are_images:
                points = as_pixels(points)
            if partition.jitter:
                jitter(points, partition.jitter, stream(seed, "jitter", str(device)))
            if job.spec["scatter"]:
                points = scattering_features(points)
            points = points.reshape(len(points), np.prod(points.shape[1:]))
            yield str(device), Shard(points), {"labels": labels[records], "records": records}


class _RowReader:
    """Random rows of a data set that lies in one or more files, without holding a large one."""

    def __init__(self, paths: list[Path], stack: ExitStack) -> None:
        self.parts = [stack.enter_context(open_file(path))["records"] for path in paths]
        self.starts = np.cumsum([0, *map(len, self.parts)])
        if sum(part.nbytes for part in self.parts) <= _HELD_BYTES:
            self.parts = [part[()] for part in self.parts]

    def take(self, rows: Array) -> Array:
        taken = np.empty((len(rows), *self.parts[0].shape[1:]), self.parts[0].dtype)
        order = np.argsort(rows)  # HDF5 reads rows in rising order only
        bounds = np.searchsorted(rows[order], self.starts)
        for index in np.flatnonzero(np.diff(bounds)):
            places = order[bounds[index] : bounds[index + 1]]
            taken[places] = self.parts[index][rows[places] - self.starts[index]]
        return taken
