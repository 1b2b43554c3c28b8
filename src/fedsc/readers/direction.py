"""Reading a table across or down: its records may be rows, or columns as in genomics."""

from collections.abc import Iterable
from functools import cache

import numpy as np

from fedsc.numerics.points import Array
from fedsc.readers.cells import BLANK, DECORATED, TEXT, Cells, block
from fedsc.readers.limits import check_size
from fedsc.readers.names import describing_features, listed, loose, named_like_heading, tool_summary
from fedsc.readers.source import Reading, Source


def table_source(
    cells: Cells,
    rows: Array,
    header: list[str] | None,
    reading: Reading,
    described: int = 0,
    remarks: Iterable[int] = (),
) -> Source:
    """In GCT, the first `described` columns describe features, and the rows `remarks` records."""
    top = header or [""] * cells.table.num_columns
    is_named = np.array(list(map(bool, top)))
    columns = np.flatnonzero(cells.kinds[rows].any(axis=0) | is_named)
    check_size(len(rows), len(columns))
    kinds, names = block(cells.kinds, rows, columns), [top[column] for column in columns]
    numeric = kinds.max(axis=0, initial=BLANK) >= DECORATED
    describing = np.array(describing_features(names), bool) | (columns < described)
    side = _column_of_names(cells, rows, columns, names, describing, reading)
    may_turn = reading.known or reading.options.features_in_rows
    ends = rows if may_turn else np.append(rows[:4], rows[-5:])
    down = [] if side is None else cells.column(columns[side], ends)

    if not reading.features_are_rows(names if header else [], down):
        if not may_turn and ({"Geneid", "ID_REF"} & set(names) or any(map(tool_summary, down))):
            reading.warnings.append("its rows look like genes; if so, give --features-in-rows")
        if header is None:
            names = [f"column {column + 1}" for column in columns]
            reading.notes.append("no header")
        shown = [name or int(column) + 1 for name, column in zip(names, columns, strict=True)]
        return Source(
            len(rows),
            names,
            lambda chosen: cells.numbers(rows, columns[chosen], [shown[c] for c in chosen]),
            cache(lambda column: cells.column(columns[column], rows)),
            lambda row, column: f"row {rows[row] + 1}, column {shown[column]!r}",
            header is not None,
            numeric,
        )

    ignored, kept = (
        np.isin(list(map(loose, names)), list(map(loose, given)))
        for given in (reading.options.ignore_columns, reading.options.keep_columns)
    )
    is_record = (numeric | ~(kinds == TEXT).any(axis=0)) & (kept | ~(describing | ignored))
    is_record &= np.arange(len(columns)) != side
    others = [name for c, name in enumerate(names) if not is_record[c] and c != side]
    if others:
        reading.notes.append(f"skipped {listed(others)}, not records")
    records, features = columns[is_record], down or [f"row {row + 1}" for row in rows]

    def across(row: int) -> list[str]:
        return np.array(cells.row(row), object)[records].tolist()

    return Source(
        len(records),
        features,
        lambda chosen: cells.numbers(rows[chosen], records, (records + 1).tolist()).T,
        lambda feature: across(rows[feature]),
        lambda record, f: f"row {rows[f] + 1} ({features[f]!r}), column {records[record] + 1}",
        bool(down),
        block(cells.kinds, rows, records).max(axis=1, initial=BLANK) >= DECORATED,
        ("the header", [top[column] for column in records]) if header else None,
        {cells.row(row)[0]: across(row) for row in remarks},
        turned=True,
        set_aside=[name for name, record in zip(names, is_record, strict=True) if not record],
    )


def _column_of_names(
    cells: Cells, rows: Array, columns: Array, names: list[str], describing: Array, reading: Reading
) -> int | None:
    """The column that would name the features, if they were in rows."""
    asked = reading.options.feature_column
    if asked and loose(asked) in map(loose, names):
        return list(map(loose, names)).index(loose(asked))
    worded = 2 * (block(cells.kinds, rows[:100], columns) == TEXT).sum(axis=0) > len(rows[:100])
    choices = np.flatnonzero(worded & ~describing)[:5].tolist()
    if any(names) and (not names[0] or named_like_heading(names[0])):
        choices.insert(0 if worded[0] else len(choices), 0)  # numbers give way to words
    others = np.flatnonzero(worded & describing)[:5].tolist()
    choices += sorted(others, key=lambda column: not named_like_heading(names[column]))
    if len(choices) < 2 or not reading.known:
        return next(iter(choices), None)
    return max(choices, key=lambda c: reading.matches(cells.column(columns[c], rows)))
