"""A site's records on their way in."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

from fedsc.datasets.preprocessing import Preprocessing, preprocess
from fedsc.errors import InputError
from fedsc.numerics.points import Array, Points, dense
from fedsc.readers import Table
from fedsc.readers.columns import UNCLUSTERED, WITH_VALUES, Column

_MOST_SHOWN = 200


def announced(table: Table, path: Path, how: Preprocessing) -> Table:
    """Says what was read, and preprocesses it."""
    print(f"Read {table.summary}")
    try:
        return table if how == "none" else replace(table, points=_around_gaps(table.points, how))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _around_gaps(points: Points, how: Preprocessing) -> Points:
    """A gap adds nothing to its record's total, and stays NaN."""
    if not np.isnan(points.data if sparse.issparse(points) else points).any():
        return preprocess(points, how)
    filled, gaps = points.copy(), points.copy()
    values, marks = (part.data if sparse.issparse(part) else part for part in (filled, gaps))
    np.nan_to_num(values, copy=False)
    marks *= 0  # NaN stays NaN
    return preprocess(filled, how) + gaps


def print_columns(table: Table) -> None:
    """How each column was read. It shows extremes, so it is for the site's eyes only."""
    rows = [("column", "role", "values", "gaps", "read as")]
    spans = table.columns.spans()
    for column, span in spans[: _MOST_SHOWN if len(spans) <= _MOST_SHOWN else 10]:
        rows.append(_account(column, column.restored(dense(table.points[:, span]))))
    if table.unclustered is not None:
        for column, span in table.columns.spans(UNCLUSTERED):
            rows.append(_account(column, table.unclustered[:, span]))
    others = (own for own in table.columns if own.role not in WITH_VALUES)
    rows += [(own.name, own.role, "", "", "") for own in others]
    width = max(len(row[0]) for row in rows)
    print("\nEach column, as it was read. None of this leaves the site.")
    for name, role, values, gaps, text in rows:
        print(f"  {name:{width}}  {role:8} {values:>9} {gaps:>9}  {text}".rstrip())
    print(f"  and {len(spans) - 10:,} more features\n" if len(spans) > _MOST_SHOWN else "")


def _account(column: Column, values: Array) -> tuple[str, str, str, str, str]:
    seen = values[~np.isnan(values[:, 0])]
    if not len(seen):
        text = "no value"
    elif column.levels:
        counts = zip(column.levels, seen.sum(axis=0), strict=True)
        text = ", ".join(f"{level} {count:,.0f}" for level, count in counts)
    else:
        text = f"{seen.min():.6g} to {seen.max():.6g} {column.unit}".strip()
        text += f", median {np.median(seen):.6g}"
        text += f"; clustered as its {column.transform}" * (column.transform != "none")
    return column.name, column.role, f"{len(seen):,}", f"{len(values) - len(seen):,}", text
