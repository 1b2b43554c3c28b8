"""Fetch a data set and copy it, checked, into one HDF5 file that later jobs can index."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from fedsc.datasets import coil100, emnist
from fedsc.datasets.downloads import Archive, fetch
from fedsc.errors import InputError
from fedsc.numerics.images import as_pixels
from fedsc.readers.array_files import Records, images_in_memory, open_records
from fedsc.storage.describe import file_digest
from fedsc.storage.hdf5 import streaming_file
from fedsc.sweep.stages.job import Job


def download(job: Job) -> None:
    fetch(_archive(job), job.outputs[0])


def load(job: Job) -> None:
    with _open(job) as data, streaming_file(job.outputs[0], "data") as file:
        stored = file.create_dataset("records", data.shape, data.dtype.newbyteorder("="))
        start, extremes = 0, []
        for chunk in data.chunks():
            stored[start : start + len(chunk)] = chunk
            start += len(chunk)
            extremes += [chunk.min(), chunk.max()]
        for name, codes in (("labels", data.labels), ("sites", data.sites)):
            if codes is not None:
                file[name] = codes.astype(np.int32)
        pixels = as_pixels(np.array(extremes))
        file.attrs["are_images"] = data.are_images
        file.attrs["in_unit_range"] = 0 <= pixels.min() <= pixels.max() <= 1 + 1e-6
        job.require_unchanged_inputs()


def _archive(job: Job) -> Archive:
    return emnist.ARCHIVE if job.spec["data"]["source"] == "emnist" else coil100.ARCHIVE


@contextmanager
def _open(job: Job) -> Iterator[Records]:
    source = job.spec["data"]
    if source["source"] == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        yield images_in_memory((digits.images / 16).astype(np.float32), digits.target)
        return
    path = Path(next(iter(job.spec["stamps"] or job.step.inputs)))
    if source["source"] == "file":
        with open_records(path) as data:
            yield data
        return
    if not source["path"] and file_digest(path) != _archive(job).sha256:
        raise InputError(
            f"{path} is not the official archive (its SHA-256 differs); delete it to download it "
            "again, or set data.path to use it as it is"
        )
    if source["source"] == "emnist":
        yield images_in_memory(*emnist.read_emnist(path, source["split"]))
    else:
        yield images_in_memory(*coil100.read_coil100(path))
