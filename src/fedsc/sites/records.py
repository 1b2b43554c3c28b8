"""A site's records on their way in, and its labels on their way out."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

from fedsc.datasets.preprocessing import Preprocessing, preprocess
from fedsc.errors import InputError
from fedsc.evaluation.scores import accuracy, normalized_mutual_information
from fedsc.numerics.points import UNASSIGNED, Array, Points
from fedsc.readers import Table, read_table, write_labels
from fedsc.readers.labels_file import labels_format
from fedsc.readers.names import counted
from fedsc.readers.options import ReadOptions

LABELS_START = "id,cluster,confidence"


def read_records(
    path: Path,
    options: ReadOptions,
    features: Sequence[str] | None,
    how: Preprocessing,
    keep_gaps: bool = False,
) -> Table:
    """With `keep_gaps`, the cells that `missing: mean` would fill from other records are NaN."""
    table = read_table(path, options, features, keep_gaps)
    print(f"Read {table.summary}")
    try:
        prepare = _preprocess_around_gaps if keep_gaps and how != "none" else preprocess
        return replace(table, points=prepare(table.points, how))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _preprocess_around_gaps(points: Points, how: Preprocessing) -> Points:
    """A gap adds nothing to its record's total, and stays NaN."""
    filled, gaps = points.copy(), points.copy()
    values, marks = (part.data if sparse.issparse(part) else part for part in (filled, gaps))
    np.nan_to_num(values, copy=False)
    marks *= 0  # NaN stays NaN
    return preprocess(filled, how) + gaps


def save_labels(path: Path, table: Table, labels: Array, confidence: Array) -> Array:
    """Takes a label for each usable record, and returns one for each record."""
    labels, confidence = table.spread(labels, UNASSIGNED), table.spread(confidence, 0)
    escaped, notes = 0, []
    if labels_format(path) == ".h5ad":
        from fedsc.readers.labelled_anndata import write_anndata

        notes = write_anndata(path, table, labels, confidence)
    else:
        escaped = write_labels(path, table.ids, labels, confidence)
    clusters = len(np.unique(labels[labels >= 0]))
    line = f"Wrote {path}: {counted(len(labels), 'record')} in {counted(clusters, 'cluster')}"
    if unassigned := np.count_nonzero(labels < 0):
        line += f", {unassigned:,} unassigned (-1)"
    if escaped:
        line += f"; put ' before {escaped:,} id(s) that a spreadsheet could run as formulas"
    print("; ".join([line, *notes]))
    return labels


def print_scores(classes: Array | None, labels: Array) -> None:
    if classes is None:
        return
    known = classes != ""
    if known.any():
        pair = classes[known], labels[known]
        print(
            f"Against the label column, on {known.sum():,} records: ACC {accuracy(*pair):.1f}%, "
            f"NMI {normalized_mutual_information(*pair):.1f}%"
        )
