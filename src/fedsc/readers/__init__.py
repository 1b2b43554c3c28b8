"""Users' own files, as they really save them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedsc.readers.companions import companion_files
    from fedsc.readers.labels_file import spreadsheet_safe, write_labels
    from fedsc.readers.site_naming import site_names
    from fedsc.readers.table import Table, read_table

VERSION = 1  # raised whenever some file is read differently, so that sweeps read theirs again

__all__ = [
    "Table",
    "companion_files",
    "read_table",
    "site_names",
    "spreadsheet_safe",
    "write_labels",
]

_HOMES = {
    "Table": "table",
    "companion_files": "companions",
    "read_table": "table",
    "spreadsheet_safe": "labels_file",
    "site_names": "site_naming",
    "write_labels": "labels_file",
}


def __getattr__(name: str) -> Any:
    # Lazy, because `fedsc --help` imports the options, and should not wait for NumPy and SciPy.
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
