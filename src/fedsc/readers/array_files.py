"""A data set in one .npz or HDF5 file: `images` or `X`, and optionally `labels` and `site`."""

import math
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from fedsc.errors import InputError
from fedsc.numerics.points import Array
from fedsc.readers.arrays import npy_header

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
    return Records(images.shape, images.dtype, True, lambda: _slices(images), codes)


@contextmanager
def open_records(path: Path) -> Iterator[Records]:
    if not path.is_file():
        raise InputError(f"{path}: no such file; paths are relative to {Path.cwd()}")
    try:
        if h5py.is_hdf5(path):
            with h5py.File(path, "r", locking=False) as file:
                _require_self_contained(path, file)
                found = {name: item for name, item in file.items() if hasattr(item, "shape")}
                yield _records(path, found, _slices)
        else:
            with zipfile.ZipFile(path) as archive:
                names = [name for name in archive.namelist() if name.endswith(".npy")]
                found = {name.removesuffix(".npy"): _Member(archive, name) for name in names}
                yield _records(path, found, _Member.chunks)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise InputError(
            f"{path}: not a whole .npz or HDF5 file ({error}); save or copy it again. For tables "
            "such as CSV, use the source `sites`"
        ) from None
    except OSError as error:
        if error.errno:
            raise
        raise InputError(f"{path}: a damaged HDF5 file ({error}); save or copy it again") from None


def _require_self_contained(path: Path, file: h5py.File) -> None:
    """Changes to other files would go unnoticed, and HDF5 reads a missing one as zeros."""
    for name in {"images", "X", "labels", "site"} & set(file):
        item = file.get(name)
        elsewhere = isinstance(item, h5py.Dataset) and (item.is_virtual or item.external)
        if item is None or item.file != file or elsewhere:
            raise InputError(f"{path}: `{name}` links to other files; save it in this file itself")


def _records(
    path: Path, found: dict[str, Any], chunks: Callable[[Any], Iterator[Array]]
) -> Records:
    keys = [key for key in ("images", "X") if key in found]
    if len(keys) != 1:
        raise InputError(
            f"{path}: needs exactly one array named `images` or `X`, and holds "
            f"{', '.join(found) or 'none'}; rename the one to use"
        )
    key, data = keys[0], found[keys[0]]
    layout = "(records, features)" if key == "X" else "(records, height, width[, channels])"
    if len(data.shape) not in ((2,) if key == "X" else (3, 4)) or not math.prod(data.shape):
        raise InputError(f"{path}: `{key}` has shape {data.shape}; save it as {layout}")
    if data.dtype.kind not in "biuf":
        raise InputError(f"{path}: `{key}` has type {data.dtype}; save it as real numbers")

    if "labels" not in found and (alias := {"y", "Y", "label", "target", "targets"} & set(found)):
        raise InputError(
            f"{path}: has `{min(alias)}` but no `labels`; rename it to `labels` if it holds the "
            "true classes, or else remove it"
        )

    def checked() -> Iterator[Array]:
        start = 0
        for chunk in chunks(data):
            finite = np.isfinite(chunk.reshape(len(chunk), -1)).all(axis=1)
            if not finite.all():
                raise InputError(
                    f"{path}: record {start + np.argmin(finite)} of `{key}` holds NaN or infinity; "
                    "fill or remove such values"
                )
            start += len(chunk)
            yield chunk

    labels, sites = (_codes(path, found, name, data.shape[0]) for name in ("labels", "site"))
    return Records(data.shape, data.dtype, key == "images", checked, labels, sites)


def _codes(path: Path, found: dict[str, Any], key: str, count: int) -> Array | None:
    if key not in found:
        return None
    if found[key].shape not in ((count,), (count, 1)):
        raise InputError(
            f"{path}: `{key}` has shape {found[key].shape}; give one for each of {count} records"
        )
    if isinstance(found[key], _Member) and found[key].dtype.hasobject:
        raise InputError(f"{path}: `{key}` holds Python objects; save it with .astype(str)")
    values = found[key][()].ravel()
    if values.dtype.kind == "f" and np.isnan(values).any():
        raise InputError(f"{path}: `{key}` holds NaN; give every record one, or leave `{key}` out")
    return np.unique(values, return_inverse=True)[1]


def _chunk_rows(array: Any) -> int:
    return max(1, _CHUNK_BYTES // (math.prod(array.shape[1:]) * array.dtype.itemsize))


def _slices(array: Any) -> Iterator[Array]:
    rows = _chunk_rows(array)
    return (array[start : start + rows] for start in range(0, array.shape[0], rows))


class _Member:
    """An array in an .npz file. `np.load` could only read it whole."""

    def __init__(self, archive: zipfile.ZipFile, name: str) -> None:
        self.archive, self.name = archive, name
        with archive.open(name) as file:
            self.shape, self.by_column, self.dtype = npy_header(file)

    def __getitem__(self, everything: tuple[()]) -> Array:
        with self.archive.open(self.name) as file:
            return np.lib.format.read_array(file, allow_pickle=False)

    def chunks(self) -> Iterator[Array]:
        if self.by_column:  # no row is contiguous
            yield from _slices(self[()])
            return
        rows, row_bytes = _chunk_rows(self), math.prod(self.shape[1:]) * self.dtype.itemsize
        with self.archive.open(self.name) as file:
            npy_header(file)
            for start in range(0, self.shape[0], rows):
                count = min(rows, self.shape[0] - start)
                chunk = np.frombuffer(file.read(count * row_bytes), self.dtype)
                yield chunk.reshape(count, *self.shape[1:])
