"""A data set in one .npz or HDF5 file: `images` or `X`, and optionally `labels` and `site`."""

import math
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from fedsc.errors import InputError
from fedsc.numerics.points import Array
from fedsc.readers.arrays import Stored, datasets, npz_arrays, open_hdf5, slices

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
    try:
        if h5py.is_hdf5(path):
            with open_hdf5(path) as file:
                _require_self_contained(path, file)
                yield _records(path, datasets(file))
        else:
            with zipfile.ZipFile(path) as archive:
                yield _records(path, npz_arrays(archive))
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


def _records(path: Path, found: dict[str, Stored]) -> Records:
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
        assert data.chunks
        start = 0
        for chunk in data.chunks(_chunk_rows(data)):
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


def _codes(path: Path, found: dict[str, Stored], key: str, count: int) -> Array | None:
    if key not in found:
        return None
    if found[key].shape not in ((count,), (count, 1)):
        raise InputError(
            f"{path}: `{key}` has shape {found[key].shape}; give one for each of {count} records"
        )
    if found[key].dtype.hasobject and not found[key].dtype.metadata:  # h5py marks its text
        raise InputError(f"{path}: `{key}` holds Python objects; save it with .astype(str)")
    values = found[key].load().ravel()
    if values.dtype.kind == "f" and np.isnan(values).any():
        raise InputError(f"{path}: `{key}` holds NaN; give every record one, or leave `{key}` out")
    return np.unique(values, return_inverse=True)[1]


def _chunk_rows(array: Any) -> int:
    return max(1, _CHUNK_BYTES // (math.prod(array.shape[1:]) * array.dtype.itemsize))
