"""What every reader is given, and what it returns: a file's columns, before any has a role."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from fedsc.errors import InputError
from fedsc.numerics.points import Array, Points, dense
from fedsc.readers.names import listed, loose, numbered_names
from fedsc.readers.options import ReadOptions
from fedsc.schema import suggest


class Reading:
    """One reading of a file: what is asked for, and what the user will be told."""

    def __init__(self, options: ReadOptions, features: Sequence[str] | None) -> None:
        self.options, self.features = options, features
        self.known = set(map(loose, features or ()))
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.files = ExitStack()  # open until the reading ends

    def matches(self, names: Iterable[str]) -> int:
        """How many of the known features are among the names."""
        return len(self.known.intersection(map(loose, names))) if self.known else 0

    def features_are_rows(self, across: Sequence[str], down: Sequence[str]) -> bool:
        """Known names decide, and otherwise the option; the shape never does."""
        in_header, in_rows = self.matches(across), self.matches(down)
        # Row numbers can equal features named 0, 1, 2…, and do not show that those are in rows.
        row_numbers = (in_header or not across) and all(name.isdigit() for name in down)
        if in_header == in_rows or (in_rows and row_numbers):
            return self.options.features_in_rows
        return in_rows > in_header

    def choose(self, what: str, names: Collection[str], usual: Sequence[str] = ()) -> str:
        """The one of a file's matrices that `layer` names, or else its only or usual one."""
        if (layer := self.options.layer) is not None and len(names) > 1:
            if layer not in names:
                raise InputError(f"has no {what} {layer!r}; check --layer: {suggest(layer, names)}")
            usual = [layer]
        found = [name for name in usual if name in names][:1] or list(names)
        if len(found) != 1:
            raise InputError(f"holds {listed(found) or 'no matrix'}; name one {what} with --layer")
        if len(names) > 1:
            self.notes.append(f"{what} {found[0]!r} of {listed(list(names))}")
        return found[0]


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
    annotations: dict[str, Any] = field(default_factory=dict)  # arrays, one value for each record
    turned: bool = False  # whether the file has the features in rows
    set_aside: Sequence[str] = ()  # the columns of such a file that are no records
    indexed: bool = False  # whether the first column is pandas' index
    anndata_path: Path | None = None  # if these records are its observations


def matrix_source(
    matrix: Points,
    reading: Reading,
    columns: list[str] | None = None,
    ids: tuple[str, list[str]] | None = None,
    may_turn: bool = False,
) -> Source:
    """A matrix of numbers, with names for its columns and rows where the format has them."""
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"holds an array of shape {matrix.shape} and type {matrix.dtype}; give a 2-D array of "
            "real numbers with one record in each row, outside any struct or cell array"
        )
    if turned := may_turn and reading.features_are_rows(columns or [], ids[1] if ids else []):
        columns, ids = ids[1] if ids else None, ("the column names", columns) if columns else None
        matrix = matrix.T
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
        text=lambda column: as_text(dense(matrix[:, [column]])),
        place=lambda row, column: f"row {row + 1}, column {names[column]!r}",
        named=columns is not None,
        ids=ids,
        turned=turned,
    )


def as_text(values: Any) -> list[str]:
    if hasattr(values, "isna"):  # pandas has its own kinds of gap
        values = values.astype(object).to_numpy(na_value=None)
    return [cell_text(value) for value in np.asarray(values).ravel().tolist()]


def cell_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if value is None or (isinstance(value, float) and value != value):
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return str(value)
