"""The declaration as users edit it: a CSV file or a sheet, with a row for each column."""

import difflib
from pathlib import Path
from typing import Any

from fedsc.atomic import write_text
from fedsc.csv_files import csv_text, spreadsheet_safe
from fedsc.errors import InputError
from fedsc.readers.cells import ANSWERS, number
from fedsc.readers.columns import FIELDS, WITH_VALUES, Column, Columns
from fedsc.readers.formats import read_rows
from fedsc.readers.names import find_all, level_key
from fedsc.readers.options import ReadOptions
from fedsc.readers.source import cell_text, explaining

HEADER = ",".join(FIELDS)
COLUMNS_START = "name,role,type,levels,unit,low,high,missing,transform"  # of every release's drafts
_AS_TYPED = ("name", "unit", "blank", "title", "time")


def read_columns(path: Path) -> Columns:
    rows, columns, faults = read_rows(path, FIELDS), [], []
    with explaining(path):
        for place, row in rows:
            if "name" not in row:
                raise InputError(f"needs the header {HEADER}; `fedsc columns` drafts one")
            try:
                where = f"row {place} ({row['name']})"
                columns.append(Column.parse(_values(row, where), where))
            except InputError as error:
                faults.append(str(error))
        if faults:
            raise InputError("\n".join(faults))
        if not (declared := Columns(columns)).features:
            raise InputError("declares no feature; give some column the role feature")
    return declared


def _values(row: dict[str, str], where: str) -> dict[str, Any]:
    """Columns of the user's own, such as a description, are left out, but a typo is not."""
    values: dict[str, Any] = {}
    for key, text in row.items():
        if not text or not difflib.get_close_matches(key, FIELDS, cutoff=0.8):
            continue
        text = text[1:] if spreadsheet_safe(text[1:]) == text else text
        if key in ("levels", "missing"):
            values[key] = [part.strip() for part in text.split("|") if part.strip()]
        elif key in ("low", "high") and (found := number(text)):
            values[key] = found.value("." if "," not in text else None)
            values[key] = text if values[key] is None else values[key]
        elif key == "adjust":
            values[key] = _is_ticked(text, where)
        else:
            values[key] = text if key in _AS_TYPED else text.casefold()
    return values


def _is_ticked(text: str, where: str) -> bool:
    answers = ANSWERS | {"x": 1}
    if level_key(text) not in answers:
        raise InputError(f"{where}.adjust: got {text!r:.60}; write yes, or leave it empty")
    return bool(answers[level_key(text)])


def declared(path: Path, options: ReadOptions) -> Columns:
    """A declaration, with the roles that the flags beside it give."""
    columns = read_columns(path)
    names = [column.name for column in columns]
    roles = dict(options.roles())
    found = find_all(names, list(roles))[0]
    return columns.with_roles({names[at]: roles[name] for name, at in found.items()})


def write_columns(path: Path, columns: Columns) -> None:
    write_text(path, "\n".join([HEADER, *map(line, columns)]) + "\n")


def line(column: Column) -> str:
    """The column's row in a declaration."""
    cells = {"role": column.role, "type": column.type if column.role in WITH_VALUES else ""}
    for key, value in column.stated().items():
        cells[key] = "|".join(value) if isinstance(value, tuple) else cell_text(value)
    cells["adjust"] = "yes" if column.adjust else ""
    return csv_text([[cells.get(key, "") for key in FIELDS]]).removesuffix("\n")
