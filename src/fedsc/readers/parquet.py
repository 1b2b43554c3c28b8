"""Parquet files."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from fedsc.numerics.points import Array
from fedsc.readers.cells import DECORATED, Cells
from fedsc.readers.limits import check_size
from fedsc.readers.names import count_matches
from fedsc.readers.options import ReadOptions
from fedsc.readers.source import Source, cell_text, features_are_rows, matrix_source


def read(path: Path, options: ReadOptions, features: Sequence[str] | None) -> Source:
    with parquet.ParquetFile(path) as file:
        check_size(file.metadata.num_rows, file.metadata.num_columns)
        table = file.read()
    # pandas stores its index last, or as a range that takes no column.
    stored = (table.schema.pandas_metadata or {}).get("index_columns", [])
    index = [c for c, name in enumerate(table.column_names) if name in stored]
    table = table.select(index + [c for c in range(table.num_columns) if c not in index])
    names = ["" if n == "__index_level_0__" else n.strip() for n in table.column_names]

    def text(column: int) -> list[str]:
        return [cell_text(value).strip() for value in table[column].to_pylist()]

    def place(row: int, column: int) -> str:
        return f"row {row + 1}, column {names[column]!r}"

    def place_in(column: int, row: int, _: int) -> str:
        return place(row, column)

    spelled = {
        column: Cells.from_rows(enumerate([cell] for cell in text(column)))
        for column, kind in enumerate(table.schema.types)
        if not _is_number(kind)
    }

    def numbers(chosen: Array) -> Array:
        single = all(table[column].type == pa.float32() for column in chosen.tolist())
        values = np.empty((table.num_rows, len(chosen)), np.float32 if single else np.float64)
        for target, column in enumerate(chosen.tolist()):
            if cells := spelled.get(column):
                where = partial(place_in, column)
                values[:, [target]] = cells.numbers(cells.index, options.decimal, where)
            else:
                values[:, target] = table[column].cast(pa.float64(), safe=False).to_numpy()
        return values

    numeric = np.ones(len(names), bool)
    for column, cells in spelled.items():
        numeric[column] = (cells.kinds >= DECORATED).any()
    asked = [c for c, name in enumerate(names) if name == options.feature_column]
    matches = {column: count_matches(text(column), features) for column in asked or spelled}
    side = max(matches, key=matches.__getitem__, default=None)
    down = [] if side is None else text(side)
    if features_are_rows(names, down, options, features):
        records = np.array([c for c in np.flatnonzero(numeric) if c != side], int)
        ids = "the header", [names[column] for column in records]
        source = matrix_source(numbers(records).T, options, features, down or None, ids, False)
        source.notes.append("features in rows")
        return source
    return Source(table.num_rows, names, numbers, text, place, numeric=numeric)


def _is_number(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(kind) for test in tests)
