"""Data frames that are no table: as in scikit-learn, they must agree on their columns."""

from collections.abc import Mapping
from typing import Any

from fedsc.errors import InputError, Notes
from fedsc.readers.cells import as_text, is_gap, number


def shared_columns(devices: Mapping[str, Any], notes: Notes) -> list[Any] | None:
    """The columns of those devices that are data frames, or None if none is."""
    for name, points in devices.items():
        if columns := column_names(points):
            require_columns(devices, columns, f"device {name}", notes)
            return columns
    return None


def require_columns(
    devices: Mapping[str, Any], expected: list[Any] | None, source: str, notes: Notes
) -> None:
    """As in scikit-learn, other names are an error, and names on one side only are a warning."""
    for name, points in devices.items():
        columns = column_names(points)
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


def column_names(points: Any) -> list[Any] | None:
    """Of pandas, Polars or Arrow."""
    if hasattr(type(points), "column_names"):  # an Arrow table, whose `columns` are its values
        return list(points.column_names) or None
    return list(getattr(points, "columns", ())) or None


def _difference(columns: list[Any], expected: list[Any]) -> str:
    for place, (own, other) in enumerate(zip(columns, expected, strict=False)):
        if own != other:
            return f"column {place} is {own!r}, not {other!r}"
    return f"{len(columns)} columns, not {len(expected)}"


def refuse_words(devices: Mapping[str, Any]) -> None:
    for device, frame in devices.items():
        for name, kind in frame.dtypes.items() if hasattr(frame, "select_dtypes") else ():
            words = as_text(frame[name].iloc[:20]) if kind.kind in "OU" else []
            if any(not is_gap(word) and not number(word) for word in words):
                raise InputError(
                    f"device {device}: column {name!r} holds words; give kind='table', or drop it"
                )
