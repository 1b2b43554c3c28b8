"""Devices' shards: a file for each, or beyond `MOST_OWN_FILES` devices a batch file for many.

A sweep opens every shard several times, and h5py's `File` costs more than clustering a small one.
So a single shard goes through h5py's low-level interface, which takes a fifth of the time.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from h5py import h5a, h5d, h5f, h5p, h5s, h5t, string_dtype

from fedsc.atomic import write_bytes
from fedsc.numerics.points import Array, Points
from fedsc.storage.batches import pack, read_batch
from fedsc.storage.hdf5 import points_from_arrays, points_to_arrays, read_file, write_file

MOST_OWN_FILES = 10_000
_SHARED_DEVICES = 1000
_SHARED_BYTES = 2**26
_SMALL_BYTES = 2**15


@dataclass(frozen=True)
class Shard:
    points: Points
    groups: Array | None = None
    # From a site's file: every record's id, and which records are among the points.
    ids: Array | None = None
    usable: Array | None = None


class ShardWriter:
    """Waiting for the disk would take longer than all else. A torn shard is caught on reading."""

    def __init__(self, folder: Path, shared: bool) -> None:
        self.folder, self.shared = folder, shared
        self.files: list[str] = []
        self.held: dict[str, dict[str, Array]] = {}
        self.held_bytes = 0

    def add(self, name: str, shard: Shard) -> None:
        extras = {key: v for key, v in vars(shard).items() if key != "points" and v is not None}
        arrays = points_to_arrays(shard.points) | extras
        if self.shared:
            self.held[name] = arrays
            self.held_bytes += sum(array.nbytes for array in arrays.values())
            if len(self.held) == _SHARED_DEVICES or self.held_bytes > _SHARED_BYTES:
                self._write_held()
            return
        self.files.append(name)
        if arrays.keys() == {"points"}:
            write_bytes(self.folder / f"{name}.h5", _image(name, shard.points), durable=False)
        else:
            write_file(self.folder / f"{name}.h5", "shard", arrays, durable=False, device=name)

    def finish(self) -> list[str]:
        """The name of each device's file, less its ending."""
        if self.held:
            self._write_held()
        return self.files

    def _write_held(self) -> None:
        first, *_, last = [*self.held, next(reversed(self.held))]
        write_file(self.folder / f"{first}-{last}.h5", "shard", pack(self.held), durable=False)
        self.files += [f"{first}-{last}"] * len(self.held)
        self.held, self.held_bytes = {}, 0


def read_shards(folder: Path, names: list[str], files: list[str]) -> Iterator[tuple[str, Shard]]:
    held: Mapping[str, Mapping[str, Array]] = {}
    for name, file in zip(names, files, strict=True):
        if name not in held:
            path = folder / f"{file}.h5"
            held = {name: _recall(path)} if file == name else read_batch(path, "shard")[0]
        arrays = held[name]
        yield name, Shard(points_from_arrays(arrays), *map(arrays.get, ("groups", "ids", "usable")))


def _image(name: str, points: Array) -> bytes:
    """The bytes of the file that `write_file` would write for dense points alone."""
    file = h5f.create(b"shard", fapl=_access(in_memory=True))
    try:
        stamp = {"fedsc_kind": "shard", "format_version": 1, "device": name}
        for key, value in stamp.items():
            given = np.array(value, string_dtype() if isinstance(value, str) else np.int64)
            kind = h5t.py_create(given.dtype, logical=True)
            h5a.create(file, key.encode(), kind, h5s.create(h5s.SCALAR)).write(given)
        space, kind = h5s.create_simple(points.shape), h5t.py_create(points.dtype)
        timeless = h5p.create(h5p.DATASET_CREATE)
        timeless.set_obj_track_times(False)
        dataset = h5d.create(file, b"points", kind, space, timeless)
        dataset.write(h5s.ALL, h5s.ALL, np.ascontiguousarray(points))
        dataset.close()
        h5f.flush(file)
        return file.get_file_image()
    finally:
        file.close()


def _recall(path: Path) -> dict[str, Array]:
    """The methods of a trial follow one another in a job, so small shards are read only once."""
    with suppress(OSError):
        status = path.stat()
        if status.st_size < _SMALL_BYTES:
            kept = _read_small(path, status.st_ino, status.st_mtime_ns, status.st_size)
            return {name: array.copy() for name, array in kept.items()}
    return _read_own(path)


@lru_cache(maxsize=512)
def _read_small(path: Path, *stamp: int) -> dict[str, Array]:
    return _read_own(path)


def _read_own(path: Path) -> dict[str, Array]:
    try:
        file = h5f.open(os.fsencode(path), h5f.ACC_RDONLY, _access(in_memory=False))
        try:
            if file.get_num_objs() == 1:
                dataset = h5d.open(file, b"points")
                points = np.empty(dataset.shape, dataset.dtype)
                dataset.read(h5s.ALL, h5s.ALL, points)
                return {"points": points}
        finally:
            file.close()
    except (OSError, KeyError, RuntimeError):
        pass  # the usual way names the damage
    return read_file(path, "shard")[0]


@cache
def _access(in_memory: bool) -> h5p.PropFAID:
    access = h5p.create(h5p.FILE_ACCESS)
    access.set_file_locking(False, True)
    access.set_fclose_degree(h5f.CLOSE_STRONG)
    if in_memory:
        access.set_fapl_core(backing_store=False)
    return access
