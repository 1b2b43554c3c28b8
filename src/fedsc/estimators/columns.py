"""Data frames. A table's are encoded as sites' files are; others must agree on their columns."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from fedsc.errors import InputError, Notes
from fedsc.numerics.points import Array
from fedsc.readers.cells import is_gap, number
from fedsc.readers.columns import Column, Columns
from fedsc.readers.draft import FEW_CODES, MOST_LEVELS
from fedsc.readers.encoding import UNKNOWN, level_codes, levels_of, one_hot
from fedsc.readers.names import listed, repeated
from fedsc.readers.source import as_text, cell_text


def shared_columns(devices: Mapping[str, Any], notes: Notes) -> list[Any] | None:
    """The columns of those devices that are data frames, or None if none is."""
    for name, points in devices.items():
        if columns := _columns(points):
            require_columns(devices, columns, f"device {name}", notes)
            return columns
    return None


def require_columns(
    devices: Mapping[str, Any], expected: list[Any] | None, source: str, notes: Notes
) -> None:
    """As in scikit-learn, other names are an error, and names on one side only are a warning."""
    for name, points in devices.items():
        columns = _columns(points)
        if columns and expected and columns != expected:
            raise InputError(
                f"device {name} has other columns than {source}, or another order: "
                f"{_difference(columns, expected)}. The feature names should match; select the "
                "same columns, in the same order"
            )
        if are_names(expected) and not columns and getattr(points, "shape", (1,))[0]:
            what = f"X does not have valid feature names, but {source} has feature names"
        elif are_names(columns) and not expected:
            what = f"X has feature names, but {source} has none"
        else:
            continue
        notes.add(f"{what}; columns are matched by position", 0, [name])


def are_names(columns: list[Any] | None) -> bool:
    return columns is not None and all(isinstance(column, str) for column in columns)


def _columns(points: Any) -> list[Any] | None:
    if hasattr(type(points), "column_names"):  # an Arrow table, whose `columns` are its values
        return list(points.column_names) or None
    return list(getattr(points, "columns", ())) or None


def _difference(columns: list[Any], expected: list[Any]) -> str:
    for place, (own, other) in enumerate(zip(columns, expected, strict=False)):
        if own != other:
            return f"column {place} is {own!r}, not {other!r}"
    return f"{len(columns)} columns, not {len(expected)}"


def is_frame(points: Any) -> bool:
    return bool(_columns(points))


def refuse_words(devices: Mapping[str, Any]) -> None:
    for device, frame in devices.items():
        for name, kind in frame.dtypes.items() if hasattr(frame, "select_dtypes") else ():
            words = as_text(frame[name].iloc[:20]) if kind.kind in "OU" else []
            if any(not is_gap(word) and not number(word) for word in words):
                raise InputError(
                    f"device {device}: column {name!r} holds words; give kind='table', or drop it"
                )


def table_columns(devices: Mapping[str, Any]) -> Columns:
    """Of a table's data frames. A category's levels are those of all devices."""
    parts: dict[str, list[pa.Array]] = {}
    for name, frame in devices.items():
        for column, cells in _cells(name, frame).items():
            parts.setdefault(column, []).append(cells)
    return Columns(_declared(name, own) for name, own in parts.items())


def _declared(name: str, parts: list[pa.Array]) -> Column:
    if all(_is_number(cells) for cells in parts):
        return Column(name)
    counts = Counter(word for cells in parts for word in _words(cells))
    is_text = not any(pa.types.is_dictionary(cells.type) for cells in parts)
    filled = [word for word in counts if not is_gap(word)]
    if is_text and len(filled) > FEW_CODES and all(map(number, filled)):
        return Column(name)
    levels = levels_of(counts, 1)
    if is_text and len(levels) > max(FEW_CODES, min(MOST_LEVELS, counts.total() / 2)):
        words = [word for word in filled if not number(word)]
        raise InputError(
            f"column {name!r} has {len(levels):,} different texts, such as {listed(words, 3)}; "
            "drop it if it holds ids, dates or notes, or convert it with pd.to_numeric or "
            ".astype('category')"
        )
    return Column(name, type="category", levels=levels) if levels else Column(name)


def table_matrices(devices: Mapping[str, Any], columns: Columns, notes: Notes) -> dict[str, Any]:
    """As a site's file is read: a 0 or 1 for each level, and NaN for a gap or a lacking column."""
    matrices = dict(devices)
    for device, frame in devices.items():
        if not is_frame(frame):
            continue
        found, names = _cells(device, frame), [column.name for column in columns]
        lacking = [name for name in names if name not in found]
        if (others := [name for name in found if name not in names]) or 2 * len(lacking) > len(
            names
        ):
            raise InputError(
                f"device {device} has other columns than the rest ({listed(others or lacking)}). "
                "The feature names should match; select or rename its columns"
            )
        if lacking:
            notes.add(f"the column(s) {listed(lacking)} are lacking, and so are gaps", 0, [device])
        matrix = matrices[device] = np.full((len(frame), len(columns.names)), np.nan)
        for column, span in columns.spans():
            if column.name in found:
                matrix[:, span] = _encoded(found[column.name], column, device, notes)
    return matrices


def _encoded(cells: pa.Array, column: Column, device: str, notes: Notes) -> Array:
    if not column.levels and _is_number(cells):
        return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)[:, None]
    words, places = np.unique(np.array(_words(cells), str), return_inverse=True)
    if column.levels:
        codes = level_codes(words.tolist(), column)[places]
        if unknown := np.count_nonzero(codes == UNKNOWN):
            what = f"cell(s) of {column.name!r} have a level that fit did not see, and are gaps"
            notes.add(what, int(unknown), [device])
        return one_hot(codes, len(column.levels))
    values = [np.nan if is_gap(w) else (n := number(w)) and n.value(None) for w in words.tolist()]
    if None in values:
        raise InputError(
            f"device {device}: column {column.name!r} holds {str(words[values.index(None)])!r}, "
            "which is no plain number; convert the column with pd.to_numeric"
        )
    return np.array(values, float)[places, None]


def _cells(device: str, frame: Any) -> dict[str, pa.Array]:
    """Of pandas, Polars or Arrow."""
    names = _columns(frame) or []
    if twice := repeated(map(str, names)):
        raise InputError(f"device {device} has the column {twice[0]!r} twice; rename one")
    found = {}
    for name in names:
        cells = frame[name].sparse.to_dense() if hasattr(frame[name], "sparse") else frame[name]
        try:
            cells = pa.chunked_array([pa.array(cells, from_pandas=True)]).combine_chunks()
        except (pa.ArrowInvalid, pa.ArrowTypeError):  # Python objects of several types
            cells = pa.array(as_text(cells), pa.string())
        if pa.types.is_temporal(cells.type):
            raise InputError(f"device {device}: column {name!r} holds dates or times; drop it")
        found[str(name)] = cells
    return found


def _is_number(cells: pa.Array) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null)
    return any(test(cells.type) for test in tests)


def _words(cells: pa.Array) -> list[str]:
    return [cell_text(value).strip() for value in cells.to_pylist()]
