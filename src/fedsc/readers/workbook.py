"""Excel and OpenDocument workbooks."""

import re
import zipfile
from pathlib import Path
from typing import Any

from python_calamine import CalamineWorkbook

from fedsc.errors import InputError
from fedsc.readers.cells import AMBIGUOUS, cell_text, number
from fedsc.readers.grid import Grid
from fedsc.readers.layout import find_table
from fedsc.readers.limits import check_text_size
from fedsc.readers.names import listed
from fedsc.readers.source import Frame, Reading
from fedsc.schema import suggest

_PADDING = re.compile(r'(?=.*00)("[^"]*"|\\.|[-0 ])+')  # such as 00000 or "P-"000


def read(path: Path, reading: Reading) -> Frame:
    return find_table(grid(path, reading), reading)


def grid(path: Path, reading: Reading) -> Grid:
    styles = b""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_text_size(sum(member.file_size for member in archive.infolist()))
            styles = b"".join(archive.read(n) for n in archive.namelist() if n == "xl/styles.xml")
    with CalamineWorkbook.from_path(path) as book:
        name, rows = _sheet(book, reading)
    if rows and re.search(rb'formatCode="[^".#:]*00[^".#:]*"', styles):
        _pad_as_shown(path, name, rows)
    return Grid.of_rows(rows)


def _sheet(book: CalamineWorkbook, reading: Reading) -> tuple[str, list[list[str]]]:
    """The one asked for, or else the only one with the expected names, or with numbers."""
    names, asked = book.sheet_names, reading.options.sheet
    if asked is not None and asked not in names:
        raise InputError(f"has no sheet {asked!r}; {suggest(asked, names)}")
    sheets, ranks = {}, {}
    for name in [asked] if asked else names:
        sheet = book.get_sheet_by_name(name)
        check_text_size(cells=(sheet.total_height + 1) * (sheet.total_width + 1))
        rows = sheets[name] = [list(map(_text, r)) for r in sheet.to_python(skip_empty_area=False)]
        numbers = sum(sum(number(cell) is not None for cell in r[:30]) > 1 for r in rows[:30])
        named = any(reading.matches(row) > 1 for row in rows[:30])
        ranks[name] = named, numbers > 1, bool(rows)
    best = [name for name, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1 and any(ranks[best[0]]):
        raise InputError(f"has tables on the sheets {listed(best)}; choose one with --sheet")
    reading.notes += [f"sheet {best[0]!r}"] * (len(names) > 1)
    return best[0], sheets[best[0]]


def _text(value: Any) -> str:
    """A stored number gets a fourth decimal, so that 1.234 cannot be taken for thousands."""
    if type(value) is not float or value.is_integer():
        return cell_text(value)
    text = repr(value)
    found = number(text) if text[-4:-3] == "." else None
    return f"{text}0" if found and found.form & AMBIGUOUS else text


def _pad_as_shown(path: Path, sheet: str, rows: list[list[str]]) -> None:
    from openpyxl import load_workbook  # slow, but calamine does not give the formats

    with path.open("rb") as file:
        styled = load_workbook(file, read_only=True)[sheet].iter_rows(1, len(rows), 1, len(rows[0]))
        for cells in zip(*styled, strict=False):
            own = [c for c in cells if type(c.value) is int and _PADDING.fullmatch(c.number_format)]
            for cell in own if len({cell.value for cell in own}) == len(own) else ():  # only ids
                rows[cell.row - 1][cell.column - 1] = _padded(cell.value, cell.number_format)


def _padded(number: int, form: str) -> str:
    """As Excel shows it: the digits fill the format's zeros from the right."""
    parts = re.findall(r'"[^"]*"|\\.|.', form)
    digits = f"{number:0{parts.count('0')}}"
    extra = len(digits) - parts.count("0")
    filling = iter([digits[: extra + 1], *digits[extra + 1 :]])
    return "".join(next(filling) if part == "0" else part.strip('"\\') for part in parts)
