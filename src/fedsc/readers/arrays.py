"""NumPy's .npy and .npz files, and plain HDF5 files. Nothing is ever unpickled."""

import math
import zipfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO

import h5py
import numpy as np
from scipy import sparse

from fedsc.errors import InputError
from fedsc.numerics.images import as_pixels
from fedsc.numerics.points import Array
from fedsc.readers import single_cell
from fedsc.readers.limits import check_size
from fedsc.readers.names import listed, pixel_names
from fedsc.readers.options import ReadOptions
from fedsc.readers.source import Source, as_text, matrix_source
from fedsc.schema import suggest

Shapes = Mapping[str, tuple[int, ...]]


def read(path: Path, options: ReadOptions, features: Sequence[str] | None) -> Source:
    if path.suffix.lower() == ".npy":
        with path.open("rb") as file:
            shapes = {"X": _shape(file)}
        return _named_arrays(shapes, lambda _: np.load(path), options, features)
    if path.suffix.lower() == ".npz":
        return _read_npz(path, options, features)
    with h5py.File(path, "r", locking=False) as file:
        if "obs" in file and "var" in file:
            return single_cell.read_anndata(file, options, features)
        if "matrix/barcodes" in file:
            return single_cell.read_cell_ranger(file["matrix"], options, features)
        if "fedsc_kind" in file.attrs:
            raise InputError("is one of fedsc's own files; give the file with the records")
        if "pandas_type" in next((item.attrs for item in file.values() if item), {}):
            raise InputError("is a pandas store, which can hold pickles; save it with to_parquet")
        names: list[str] = []
        file.visit(names.append)
        found = {n: file[n].shape or () for n in names if isinstance(file[n], h5py.Dataset)}
    return _named_arrays(found, partial(_load_dataset, path), options, features)


def _load_dataset(path: Path, name: str) -> Array:
    with h5py.File(path, "r", locking=False) as file:
        return np.asarray(file[name][()])


def _shape(file: IO[bytes]) -> tuple[int, ...]:
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)[0]
    return np.lib.format.read_array_header_2_0(file)[0]


def _read_npz(path: Path, options: ReadOptions, features: Sequence[str] | None) -> Source:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        shapes = {name.removesuffix(".npy"): _shape(archive.open(name)) for name in names}

    def load(name: str) -> Array:
        with np.load(path) as arrays:
            return arrays[name]

    if {"format", "shape", "data"} <= shapes.keys():
        records, width = load("shape").tolist()
        check_size(records, width, math.prod(shapes["data"]))
        return matrix_source(sparse.load_npz(path), options, features)
    return _named_arrays(shapes, load, options, features)


def _named_arrays(
    shapes: Shapes,
    load: Callable[[str], Array],
    options: ReadOptions,
    features: Sequence[str] | None,
) -> Source:
    """One matrix or stack of images; each array with a value for every record is a column."""

    def checked(name: str) -> Array:
        check_size((shapes[name] or (1,))[0], math.prod(shapes[name][1:]))
        try:
            return load(name)
        except ValueError as error:
            if "pickle" not in str(error):
                raise
            raise InputError(
                f"{name!r} holds Python objects, which are unsafe to load; save it again after "
                ".astype(float) or .astype(str)"
            ) from None

    def text(name: str) -> list[str]:
        return as_text(checked(name))

    def vector(*names: str) -> tuple[str, list[str]] | None:
        name = next((name for name in names if len(shapes.get(name, ())) == 1), None)
        return None if name is None else (repr(name), text(name))

    name = _main_array(shapes, options)
    matrix = checked(name)
    columns, ids = vector("feature_names", "features", "genes", "columns"), vector("ids", "id")
    if matrix.ndim > 2 and matrix.dtype.kind in "biuf":
        pixels = pixel_names(matrix.shape[1:])
        flat = as_pixels(matrix).reshape(len(matrix), len(pixels))
        source = matrix_source(flat, options, features, pixels, ids, may_transpose=False)
        source.named = False
    else:
        source = matrix_source(matrix, options, features, columns[1] if columns else None, ids)
    source.annotations = {
        other: partial(text, other) for other, shape in shapes.items() if shape == (source.records,)
    }
    if sum(len(shape) > 1 for shape in shapes.values()) > 1:
        source.notes.append(f"array {name!r}")
    return source


def _main_array(shapes: Shapes, options: ReadOptions) -> str:
    matrices = [name for name, shape in shapes.items() if len(shape) > 1] or list(shapes)
    if options.layer is not None and len(matrices) > 1:
        if options.layer not in matrices:
            raise InputError(f"has no array {options.layer!r}; {suggest(options.layer, matrices)}")
        return options.layer
    usual = [name for name in ("X", "images") if name in matrices]
    if usual or len(matrices) == 1:
        return (usual or matrices)[0]
    raise InputError(f"holds {listed(matrices) or 'no arrays'}; name the records' one with --layer")
