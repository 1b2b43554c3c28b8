"""What every format's reader is given, and what it returns: a frame, whose columns have no role."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from fedsc.errors import InputError
from fedsc.numerics.points import Array, Points, dense
from fedsc.readers.columns import Columns
from fedsc.readers.names import find_all, listed, loose, numbered_names, through_r
from fedsc.readers.options import ReadOptions
from fedsc.schema import suggest


@contextmanager
def explaining(path: Path, warnings: Sequence[str] = ()) -> Iterator[None]:
    """Errors name the file. Each library has its own for a damaged one."""
    try:
        yield
    except ImportError:
        raise
    except InputError as error:
        raise InputError(". Also, ".join([f"{path}: {error}", *warnings])) from None
    except PermissionError:
        raise InputError(f"{path}: permission denied; give a file that you can read") from None
    except MemoryError:
        raise InputError(f"{path}: does not fit in memory; select features, or split it") from None
    except Exception as error:
        cause = f"{str(error) or type(error).__name__:.200}"
        raise InputError(
            f"{path}: is damaged, or not what its name says ({cause}); save or copy it again"
        ) from error


class Reading:
    """One reading of a file: what is asked for, and what the user will be told.

    If it is `private`, other records may get the file refused, but never change how one is read.
    """

    def __init__(
        self, path: Path, options: ReadOptions, columns: Columns | None, private: bool = False
    ) -> None:
        self.path, self.options, self.private = path, options, private
        self.expected = columns.features if columns else []
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.files = ExitStack()  # open until the reading ends

    @cached_property
    def known(self) -> set[str]:
        return {key(own.name) for own in self.expected for key in (loose, through_r)}

    def matches(self, names: Iterable[str]) -> int:
        """How many of the expected features are among the names."""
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


@dataclass(eq=False)
class Frame:
    reading: Reading
    names: list[str]
    values: Points  # records × columns; NaN where a cell is not plainly a number
    place: Callable[[int, int], str]  # a record and a column, as the user would find them
    cells: Callable[[int], pa.Array] | None = None  # a column's text; a matrix has none
    named: bool = True  # whether the file itself names the columns
    ids: tuple[str, list[str]] | None = None  # the format's own, with what it calls them
    annotations: dict[str, Any] = field(default_factory=dict)  # arrays, one value for each record
    coded: Collection[int] = ()  # the columns that the file itself calls categories
    mark: str | None = None  # the decimal mark, if it is given or the cells show it
    one_mark: bool = False  # whether two decimal marks in a column are a fault
    turned: bool = False  # whether the file has the features in rows
    indexed: bool = False  # whether the first column is pandas' index
    anndata_path: Path | None = None  # if these records are its observations

    @property
    def records(self) -> int:
        return self.values.shape[0]

    def numbers(self, column: int) -> Array:
        return dense(self.values[:, [column]]).ravel()

    def text(self, column: int) -> list[str]:
        if self.cells is None:
            return as_text(self.numbers(column))
        return pc.utf8_trim_whitespace(self.cells(column)).to_numpy(zero_copy_only=False).tolist()

    def words(self, column: int, rows: Array | None = None) -> tuple[list[str], Array]:
        """The distinct texts of a column, or of some of its rows, and which one each cell has."""
        cells = self.cells(column) if self.cells else pa.array(self.text(column), pa.string())
        found = pc.utf8_trim_whitespace(
            cells if rows is None else cells.take(rows)
        ).dictionary_encode()
        return found.dictionary.to_numpy(zero_copy_only=False).tolist(), found.indices.to_numpy()

    def find(self, name: str) -> list[int]:
        """The columns that an option names, or numbers from 1."""
        found = [column for column, other in enumerate(self.names) if other == name]
        found = found or [c for c, other in enumerate(self.names) if loose(other) == loose(name)]
        if not found and name.isdecimal() and 1 <= int(name) <= len(self.names):
            return [int(name) - 1]
        return found or list(find_all(self.names, [name])[0].values())

    def no_such_column(self, name: str, flag: str) -> InputError:
        choices = [*self.annotations, *self.names]
        close = suggest(name, choices).partition("Choose")[0]
        return InputError(f"has no column {name!r} for {flag}; {close}It has {listed(choices, 8)}")


def matrix_frame(
    matrix: Points,
    reading: Reading,
    columns: list[str] | None = None,
    ids: tuple[str, list[str]] | None = None,
    may_turn: bool = False,
) -> Frame:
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
        matrix.sum_duplicates()
    records, width = matrix.shape
    if columns is not None and len(columns) != width:
        raise InputError(f"has {len(columns)} feature names for {width} columns; write it again")
    if ids is not None and len(ids[1]) != records:
        raise InputError(f"has {len(ids[1])} ids for {records} records; write it again")
    names = numbered_names(width) if columns is None else [name.strip() for name in columns]
    return Frame(
        reading,
        names,
        matrix.astype(np.float32 if matrix.dtype == np.float32 else np.float64, copy=False),
        lambda row, column: f"row {row + 1}, column {names[column]!r}",
        named=columns is not None,
        ids=ids,
        turned=turned,
    )


def as_text(values: Any) -> list[str]:
    if hasattr(values, "isna"):  # pandas has its own kinds of gap
        values = values.astype(object).to_numpy(na_value=None)
    return [v if type(v) is str else cell_text(v) for v in np.asarray(values).ravel().tolist()]


def cell_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if value is None or (isinstance(value, float) and value != value):
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return str(value)
