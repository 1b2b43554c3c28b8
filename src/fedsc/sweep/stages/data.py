"""Copy a data set, checked, into one HDF5 file that later steps can index."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from fedsc.datasets import coil100, emnist
from fedsc.datasets.records import Records, images_in_memory, open_records
from fedsc.errors import InputError
from fedsc.numerics.images import as_pixels
from fedsc.storage.describe import file_digest
from fedsc.storage.hdf5 import points_to_arrays, store_array, streaming_file
from fedsc.sweep.config.sources import Downloadable, Emnist, HeldSource, Source, parse_source
from fedsc.sweep.config.trials import Dealing
from fedsc.sweep.jobs.task import Task
from fedsc.sweep.plan.builder import Builder
from fedsc.sweep.plan.sizing import MB
from fedsc.sweep.plan.steps import Step
from fedsc.sweep.stages import downloads

VERSION = 1


def plan(builder: Builder, dealing: Dealing, seed: int) -> Step:
    source, reads = dealing.source, []
    if isinstance(source, Downloadable) and not source.path:
        reads.append((downloads.plan(builder, source),))
    entries = (dealing.outline.records or 0) * dealing.outline.features
    packed = isinstance(source, Downloadable)  # decoded in memory, where a `file` is streamed
    return builder.add(
        "data",
        source.label(),
        builder.content(source) | {"seed": seed if getattr(source, "takes_seed", False) else 0},
        version=VERSION,
        reads=reads,
        writes=["data.h5"],
        unhashed=builder.whereabouts(source),
        seconds=1 + 3e-8 * entries + 30 * packed,
        memory_mb=200 + 3 * (entries * packed + dealing.outline.held_bytes) / MB,
    )


def run(task: Task) -> None:
    source = parse_source(task.spec["data"])
    with streaming_file(task.outputs[0], "data", are_images=False, in_unit_range=False) as file:
        if isinstance(source, HeldSource):
            with task.notes.collect():
                points, codes = source.read(task.spec["seed"])
            for name, array in (points_to_arrays(points) | codes).items():
                store_array(file, "records" if name == "points" else name, array)
            if points.ndim > 2:
                _note_pixels(file, [points.min(), points.max()])
        else:
            with _open(source) as data:
                _copy(data, file)
        file.attrs["notes"] = task.notes.dump()


def _note_pixels(file: h5py.File, extremes: list[Any]) -> None:
    pixels = as_pixels(np.array(extremes))
    file.attrs["are_images"] = True
    file.attrs["in_unit_range"] = 0 <= pixels.min() <= pixels.max() <= 1 + 1e-6


def _copy(data: Records, file: h5py.File) -> None:
    stored = file.create_dataset("records", data.shape, data.dtype.newbyteorder("="))
    start, extremes = 0, []
    for chunk in data.chunks():
        stored[start : start + len(chunk)] = chunk
        start += len(chunk)
        extremes += [chunk.min(), chunk.max()]
    for name, codes in (("labels", data.labels), ("sites", data.sites)):
        if codes is not None:
            file[name] = codes.astype(np.int32)
    if data.are_images:
        _note_pixels(file, extremes)


@contextmanager
def _open(source: Source) -> Iterator[Records]:
    if isinstance(source, Downloadable):
        path = source.paths()[0] if source.path else _official(source)
        if isinstance(source, Emnist):
            yield images_in_memory(*emnist.read_emnist(path, source.split))
        else:
            yield images_in_memory(*coil100.read_coil100(path))
    elif source.source == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        yield images_in_memory((digits.images / 16).astype(np.float32), digits.target)
    else:
        with open_records(source.paths()[0]) as data:
            yield data


def _official(source: Downloadable) -> Path:
    path = downloads.archive_path(source.source)
    if file_digest(path) != source.archive.sha256:
        raise InputError(
            f"{path} is not the official archive (its SHA-256 differs); delete it to download it "
            "again, or set data.path to use it as it is"
        )
    return path
