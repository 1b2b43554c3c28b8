"""A Parquet file, or a folder of them as Spark, Dask and pandas' partitions write it."""

from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from fedsc.readers.cells import Cells
from fedsc.readers.direction import table_source
from fedsc.readers.limits import check_size
from fedsc.readers.names import files_in
from fedsc.readers.source import Reading, Source, cell_text

_UNNAMED = ("__index_level_0__", "__null_dask_index__")
_NUMBERS = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)


def read(path: Path, reading: Reading) -> Source:
    files = files_in(path) if path.is_dir() else [Path()]
    files = [file for file in files if file.suffix.lower() in (".parquet", ".pq")] or files
    sizes = [parquet.read_metadata(path / file) for file in files]
    check_size(sum(size.num_rows for size in sizes), max(size.num_columns for size in sizes))
    parts = [_part(path, file) for file in files]
    table = pa.concat_tables(parts, promote_options="permissive") if parts[1:] else parts[0]

    # pandas stores its index last, or only in the metadata if it is a range.
    indexes = [(part.schema.pandas_metadata or {}).get("index_columns", []) for part in parts]
    stored = [c for c, name in enumerate(table.column_names) if name in indexes[0]]
    table = table.select(stored + [c for c in range(table.num_columns) if c not in stored])
    ranges = [index for own in indexes for index in own if isinstance(index, dict)]
    ids = [n for index in ranges for n in range(index["start"], index["stop"], index["step"])]
    name = ranges[0]["name"] if ranges and ranges[0]["name"] not in table.column_names else None
    columns = [_plain(column) for column in table.columns]
    names = ["" if name in _UNNAMED else name.strip() for name in table.column_names]
    # An unnamed range may only be left over from slicing, so it gives way to a column of ids.
    has_ids = columns[0].type == pa.string() and len(columns[0].unique()) == len(table)
    telling = name or (not has_ids and any(i["start"] or i["step"] != 1 for i in ranges))
    if ranged := bool(telling) and len(ids) == len(table):
        columns, names = [pa.array(ids, pa.int64()), *columns], [str(name or ""), *names]
    cells = Cells(pa.table(columns, list(map(str, range(len(names))))), reading.options.decimal)
    source = table_source(cells, np.arange(len(table)), names, reading)
    source.indexed = ranged or (bool(stored) and not pa.types.is_floating(columns[0].type))
    return source


def _part(folder: Path, file: Path) -> pa.Table:
    """With a column for each of the folders `name=value` that it lies in."""
    with parquet.ParquetFile(folder / file) as opened:
        table = opened.read()
    for name, is_pair, value in (unquote(part).partition("=") for part in file.parent.parts):
        if is_pair and name not in table.column_names:
            value = value.replace("__HIVE_DEFAULT_PARTITION__", "")
            table = table.append_column(name, pa.repeat(value, len(table)))
    return table


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type == pa.string() or any(test(column.type) for test in _NUMBERS):
        return column
    return pa.array(map(cell_text, column.to_pylist()), pa.string())
