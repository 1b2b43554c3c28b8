"""A data set in one .npz or HDF5 file: `images` or `X`, and optionally `labels` and `site`."""

import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from fedsc.errors import InputError
from fedsc.numerics.points import Array
from fedsc.readers.arrays import Stored, datasets, npz_arrays, open_hdf5, slices
from fedsc.readers.source import explaining

_CHUNK_BYTES = 2**25


@dataclass(frozen=True)
class Records:
    """A data set whose records are read a chunk at a time, so that it may exceed memory."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    are_images: bool
    chunks: Callable[[], Iterator[Array]]
    labels: Array | None = None  # numbered from 0
    sites: Array | None = None  # numbered from 0


def images_in_memory(images: Array, labels: Array) -> Records:
    codes = np.unique(labels, return_inverse=True)[1]
    chunks = partial(slices, images, _chunk_rows(images))
    return Records(images.shape, images.dtype, True, chunks, codes)


@contextmanager
def open_records(path: Path) -> Iterator[Records]:
    if not path.is_file():
        raise InputError(f"{path}: no such file; paths are relative to {Path.cwd()}")
    if not (h5py.is_hdf5(path) or zipfile.is_zipfile(path)):
        raise InputError(
            f"{path}: not a whole .npz or HDF5 file; copy it again, or for a "
            "table use the source `sites`"
        )
    with ExitStack() as files:
        with explaining(path):
            if h5py.is_hdf5(path):
                file = files.enter_context(open_hdf5(path))
                _require_self_contained(file)
                found = datasets(file)
            else:
                found = npz_arrays(files.enter_context(zipfile.ZipFile(path)))
            records = _records(path, found)
        yield records


def _require_self_contained(file: h5py.File) -> None:
    """Changes to other files would go unnoticed, and HDF5 reads a missing one as zeros."""
    for name in {"images", "X", "labels", "site"} & set(file):
        item = file.get(name)
        elsewhere = isinstance(item, h5py.Dataset) and (item.is_virtual or item.external)
        if item is None or item.file != file or elsewhere:
            raise InputError(f"`{name}` links to other files; save it in this file itself")


def _records(path: Path, found: dict[str, Stored]) -> Records:
    keys = [key for key in ("images", "X") if key in found]
    if len(keys) != 1:
        holds = ", ".join(found) or "none"
        raise InputError(f"needs one array named `images` or `X`, and holds {holds}; rename one")
    key, data = keys[0], found[keys[0]]
    layout = "(records, features)" if key == "X" else "(records, height, width[, channels])"
    if len(data.shape) not in ((2,) if key == "X" else (3, 4)) or not math.prod(data.shape):
        raise InputError(f"`{key}` has shape {data.shape}; save it as {layout}")
    if data.dtype.kind not in "biuf":
        raise InputError(f"`{key}` has type {data.dtype}; save it as real numbers")

    if "labels" not in found and (alias := {"y", "Y", "label", "target", "targets"} & set(found)):
        raise InputError(
            f"has `{min(alias)}` but no `labels`; rename it to `labels` if it holds the "
            "true classes, or else remove it"
        )

    def checked() -> Iterator[Array]:
        assert data.chunks
        with explaining(path):
            for number, chunk in enumerate(data.chunks(rows := _chunk_rows(data))):
                if not (finite := np.isfinite(chunk.reshape(len(chunk), -1)).all(axis=1)).all():
                    place = f"record {number * rows + np.argmin(finite)} of `{key}`"
                    raise InputError(f"{place} holds NaN or infinity; fill or remove such values")
                yield chunk

    labels, sites = (_codes(found, name, data.shape[0]) for name in ("labels", "site"))
    return Records(data.shape, data.dtype, key == "images", checked, labels, sites)


def _codes(found: dict[str, Stored], key: str, count: int) -> Array | None:
    if key not in found:
        return None
    if (shape := found[key].shape) not in ((count,), (count, 1)):
        raise InputError(f"`{key}` has shape {shape}; give one for each of {count} records")
    values = found[key].load().ravel()
    if values.dtype.kind == "f" and np.isnan(values).any():
        raise InputError(f"`{key}` holds NaN; give every record one, or leave `{key}` out")
    return np.unique(values, return_inverse=True)[1]


def _chunk_rows(array: Any) -> int:
    return max(1, _CHUNK_BYTES // (math.prod(array.shape[1:]) * array.dtype.itemsize))
