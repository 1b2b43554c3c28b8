"""10x Genomics' Matrix Market folders and HDF5 files, from Cell Ranger 2 on."""

import csv
import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io, sparse

from fedsc.errors import InputError
from fedsc.numerics.points import Points
from fedsc.readers.limits import check_size
from fedsc.readers.names import loose
from fedsc.readers.source import Reading, Source, as_text, matrix_source
from fedsc.schema import suggest


def companion_files(path: Path) -> list[Path]:
    """A 10x matrix takes its ids and features from the tables beside it."""
    beside = sorted(path.parent.iterdir()) if ".mtx" in path.name.lower() else []
    return [f for f in beside if re.search(r"(?i)(barcodes|features|genes)\.tsv", f.name)]


def read(path: Path, reading: Reading) -> Source:
    """A matrix.mtx file with its neighbours features.tsv (or genes.tsv) and barcodes.tsv."""
    height, width, entries, *_ = io.mminfo(path)
    check_size(width, height, entries)
    genes, barcodes = (
        _beside(path, reading, "features", "genes"),
        _beside(path, reading, "barcodes"),
    )
    if (height, width) != (len(genes), len(barcodes)):
        raise InputError(
            f"its matrix is {height} × {width}, but it lists {len(genes)} features and "
            f"{len(barcodes)} barcodes; 10x matrices have one row for each feature"
        )
    choices = {"name": [row[:2][-1] for row in genes], "id": [row[0] for row in genes]}
    # ATAC's tables have positions where the others have types.
    types = (
        [row[2] for row in genes]
        if all(row[2:] and not row[2].isdigit() for row in genes)
        else None
    )
    ids = "the barcodes", [row[0] for row in barcodes]
    return cells_by_genes(io.mmread(path, spmatrix=False).T, choices, types, ids, reading)


def _beside(matrix: Path, reading: Reading, *stems: str) -> list[list[str]]:
    from fedsc.readers.delimited import read_utf8

    prefix = matrix.name.rpartition("matrix.mtx")[0]
    for name in (f"{prefix}{stem}.tsv{packed}" for stem in stems for packed in ("", ".gz")):
        if matrix.with_name(name).exists():
            lines = read_utf8(matrix.with_name(name), reading).decode().splitlines()
            return [row for row in csv.reader(lines, delimiter="\t") if "".join(row).strip()]
    raise InputError(f"has no {prefix}{stems[0]}.tsv(.gz) beside its matrix; copy the whole folder")


def read_group(group: Any, reading: Reading) -> Source:
    width, records = group["shape"][()].tolist()
    check_size(records, width, group["data"].size)
    parts = tuple(group[name][()] for name in ("data", "indices", "indptr"))
    places = ("features/name", "features/id") if "features" in group else ("gene_names", "genes")
    choices = {"name": as_text(group[places[0]]), "id": as_text(group[places[1]])}
    types = as_text(group.get("features/feature_type", []))
    ids = "the barcodes", as_text(group["barcodes"])
    matrix = sparse.csr_array(parts, shape=(records, width))
    return cells_by_genes(matrix, choices, types, ids, reading)


def cells_by_genes(
    matrix: Points,
    choices: dict[str, list[str]],
    types: list[str] | None,
    ids: tuple[str, list[str]],
    reading: Reading,
    may_turn: bool = False,
) -> Source:
    """The features of one type, under the names asked for, or else those that fit best."""
    asked, wanted = reading.options.feature_column, reading.options.feature_type
    if asked is not None and asked not in choices and reading.features is None:
        raise InputError(f"has no feature column {asked!r}; {suggest(asked, choices)}")
    names = choices.get(asked or "") or max(choices.values(), key=reading.matches)
    counts = Counter(types or ["Gene Expression"])
    if wanted == "all" or (wanted is None and len(counts) == 1):
        return matrix_source(matrix, reading, names, ids, may_turn)
    wanted = wanted or "Gene Expression"
    chosen = np.array([loose(own) == loose(wanted) for own in types or [*counts] * len(names)])
    if not chosen.any():
        choose = suggest(wanted, [*counts, "all"])
        raise InputError(f"has no {wanted!r} features; give --feature-type: {choose}")
    # A study's features are found among the other types too.
    elsewhere = reading.known - {loose(names[c]) for c in np.flatnonzero(chosen)}
    chosen |= np.array([loose(name) in elsewhere for name in names])
    if left := Counter(types[c] for c in np.flatnonzero(~chosen)) if types else None:
        others = " and ".join(f"{count:,} {kind}" for kind, count in left.items())
        reading.notes.append(f"took {wanted}, and left out {others} (see --feature-type)")
    matrix = sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix
    names = [names[c] for c in np.flatnonzero(chosen)]
    return matrix_source(matrix[:, np.flatnonzero(chosen)], reading, names, ids)
