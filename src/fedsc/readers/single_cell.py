"""AnnData files, and 10x Genomics' Matrix Market folders and HDF5 files. Sparse stays sparse."""

import csv
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import h5py
from scipy import io, sparse

from fedsc.errors import InputError
from fedsc.readers.limits import check_size
from fedsc.readers.names import count_matches
from fedsc.readers.options import ReadOptions
from fedsc.readers.source import Source, as_text, matrix_source
from fedsc.schema import suggest


def read_anndata(file: h5py.File, options: ReadOptions, features: Sequence[str] | None) -> Source:
    import anndata

    places = {"X": "X", "raw": "raw/X" if "raw/X" in file else "raw.X"}
    places |= {name: f"layers/{name}" for name in file.get("layers", ())}
    places = {name: place for name, place in places.items() if place in file}
    layer = options.layer or "X"
    if layer not in places:
        raise InputError(f"has no layer {layer!r}; check --layer: {suggest(layer, places)}")
    stored = file[places[layer]]
    if isinstance(stored, h5py.Group):
        records, width = stored.attrs.get("shape", stored.attrs.get("h5sparse_shape"))
        check_size(int(records), int(width), stored["data"].size)
    else:
        check_size(*stored.shape)
    is_raw = places[layer].startswith("raw")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about old layouts, and names that we check ourselves
        if "encoding-type" in file.attrs:
            parts = (stored, file["obs"], file["raw/var" if is_raw else "var"])
            matrix, obs, var = map(anndata.io.read_elem, parts)
        else:
            path = file.filename
            file.close()  # anndata opens it with other locks
            whole = anndata.read_h5ad(path)
            part = whole.raw if is_raw else whole
            matrix = part.X if is_raw or layer == "X" else whole.layers[layer]
            obs, var = whole.obs, part.var
    choices = {"index": _text(var.index)}
    choices |= {
        str(name): _text(column)
        for name, column in var.items()
        if column.dtype.kind == "O" or name == options.feature_column
    }
    names = _feature_names(choices, options, features)
    ids = "obs_names", _text(obs.index)
    # AnnData defines its rows as records, so only known names can say otherwise.
    upright = options.model_copy(update={"features_in_rows": False})
    source = matrix_source(matrix, upright, features, names, ids)
    if not source.notes:
        source.is_anndata = True
        source.annotations = {str(name): partial(_text, column) for name, column in obs.items()}
    if len(places) > 1:
        source.notes.append(f"layer {layer!r} of {', '.join(places)}")
    return source


def _text(column: Any) -> list[str]:
    return as_text(column.astype(object).to_numpy(na_value=None))


def matrix_file(folder: Path) -> Path | None:
    found = sorted([*folder.glob("*matrix.mtx"), *folder.glob("*matrix.mtx.gz")])
    if len({path.name.removesuffix(".gz") for path in found}) > 1:
        raise InputError("holds several matrix.mtx files; give the one to read, not the folder")
    return found[0] if found else None


def read(path: Path, options: ReadOptions, features: Sequence[str] | None) -> Source:
    """A matrix.mtx file with its neighbours features.tsv (or genes.tsv) and barcodes.tsv."""
    height, width, entries, *_ = io.mminfo(path)
    check_size(width, height, entries)
    genes, barcodes = _neighbour(path, "features", "genes"), _neighbour(path, "barcodes")
    if (height, width) != (len(genes), len(barcodes)):
        raise InputError(
            f"its matrix is {height} × {width}, but it lists {len(genes)} features and "
            f"{len(barcodes)} barcodes; 10x matrices have one row for each feature"
        )
    choices = {"name": [row[:2][-1] for row in genes], "id": [row[0] for row in genes]}
    names = _feature_names(choices, options, features)
    ids = "the barcodes", [row[0] for row in barcodes]
    return matrix_source(io.mmread(path, spmatrix=False).T, options, features, names, ids, False)


def _neighbour(matrix: Path, *stems: str) -> list[list[str]]:
    from fedsc.readers.delimited import read_bytes

    prefix = matrix.name.rpartition("matrix.mtx")[0]
    for name in (f"{prefix}{stem}.tsv{packed}" for stem in stems for packed in ("", ".gz")):
        if matrix.with_name(name).exists():
            lines = read_bytes(matrix.with_name(name)).decode("utf-8-sig").splitlines()
            return [row for row in csv.reader(lines, delimiter="\t") if row]
    raise InputError(f"has no {prefix}{stems[0]}.tsv(.gz) beside its matrix; copy the whole folder")


def read_cell_ranger(
    group: h5py.Group, options: ReadOptions, features: Sequence[str] | None
) -> Source:
    width, records = group["shape"][()].tolist()
    check_size(records, width, group["data"].size)
    parts = tuple(group[name][()] for name in ("data", "indices", "indptr"))
    choices = {name: as_text(group["features"][name][()]) for name in ("name", "id")}
    names = _feature_names(choices, options, features)
    ids = "the barcodes", as_text(group["barcodes"][()])
    matrix = sparse.csr_array(parts, shape=(records, width))
    return matrix_source(matrix, options, features, names, ids, False)


def _feature_names(
    choices: dict[str, list[str]], options: ReadOptions, features: Sequence[str] | None
) -> list[str]:
    """The names asked for, or else those that fit the known features best, or else the first."""
    if options.feature_column in choices:
        return choices[options.feature_column]
    if options.feature_column is not None and features is None:
        raise InputError(
            f"has no feature column {options.feature_column!r}; "
            f"{suggest(options.feature_column, choices)}"
        )
    return max(choices.values(), key=lambda names: count_matches(names, features))
