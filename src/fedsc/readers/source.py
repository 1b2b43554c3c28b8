"""What every reader returns: a file's columns, before any is given a role."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from fedsc.errors import InputError
from fedsc.numerics.points import Array, Points, dense
from fedsc.readers.names import count_matches, numbered_names
from fedsc.readers.options import ReadOptions


@dataclass
class Source:
    records: int
    columns: list[str]
    numbers: Callable[[Array], Points]  # of these columns; NaN where a cell is not a number
    text: Callable[[int], list[str]]  # one column, as typed
    place: Callable[[int, int], str]  # a record and a column, as the user would find them
    named: bool = True  # whether the file itself names the columns
    # Only for tables, where ids and labels stand among the features: which columns hold a number.
    numeric: Array | None = None
    ids: tuple[str, list[str]] | None = None  # the format's own, with what it calls them
    annotations: dict[str, Callable[[], list[str]]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    is_anndata: bool = False  # with these records as its observations


def matrix_source(
    matrix: Points,
    options: ReadOptions,
    features: Sequence[str] | None,
    columns: list[str] | None = None,
    ids: tuple[str, list[str]] | None = None,
    may_transpose: bool = True,
) -> Source:
    """A matrix of numbers, with names for its columns and rows where the format has them."""
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"holds an array of shape {matrix.shape} and type {matrix.dtype}; give a 2-D array of "
            "real numbers with one record in each row"
        )
    notes = []
    if may_transpose and features_are_rows(columns or [], ids[1] if ids else [], options, features):
        columns, ids = ids[1] if ids else None, ("the column names", columns) if columns else None
        matrix, notes = matrix.T, ["features in rows"]
    if sparse.issparse(matrix):
        matrix = sparse.csr_array(matrix)
        matrix.check_format()
    records, width = matrix.shape
    if columns is not None and len(columns) != width:
        raise InputError(f"has {len(columns)} feature names for {width} columns; write it again")
    if ids is not None and len(ids[1]) != records:
        raise InputError(f"has {len(ids[1])} ids for {records} records; write it again")
    names = numbered_names(width) if columns is None else [name.strip() for name in columns]

    def numbers(chosen: Array) -> Points:
        part = matrix if np.array_equal(chosen, np.arange(width)) else matrix[:, chosen]
        return part.astype(np.float32 if part.dtype == np.float32 else np.float64, copy=False)

    return Source(
        records,
        names,
        numbers,
        text=lambda column: as_text(dense(matrix[:, [column]])[:, 0]),
        place=lambda row, column: f"row {row + 1}, column {names[column]!r}",
        named=columns is not None,
        ids=ids,
        notes=notes,
    )


def features_are_rows(
    across: Sequence[str], down: Sequence[str], options: ReadOptions, features: Sequence[str] | None
) -> bool:
    """Known names decide, and otherwise the option; the shape never does."""
    in_header, in_rows = count_matches(across, features), count_matches(down, features)
    # Row numbers can equal features named 0, 1, 2…, and do not show that those are in rows.
    row_numbers = (in_header or not across) and all(name.isdigit() for name in down)
    if in_header == in_rows or row_numbers:
        return options.features_in_rows
    return in_rows > in_header


def as_text(values: Any) -> list[str]:
    return [cell_text(value) for value in values.tolist()]


def cell_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if value is None or (isinstance(value, float) and value != value):
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return str(value)
