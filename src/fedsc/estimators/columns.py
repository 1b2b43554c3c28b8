"""Features are matched by position, so data frames must agree on their columns' names."""

from collections.abc import Mapping
from typing import Any

from fedsc.errors import InputError, Notes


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
