"""Excel and OpenDocument workbooks."""

import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from python_calamine import CalamineWorkbook

from fedsc.errors import InputError
from fedsc.readers.cells import LOCAL, TYPED, Cells, text_table
from fedsc.readers.layout import find_table
from fedsc.readers.limits import check_text_size
from fedsc.readers.names import listed
from fedsc.readers.source import Reading, Source, cell_text
from fedsc.schema import suggest

_PADDING = re.compile(r'(?=.*00)("[^"]*"|\\.|[-0 ])+')  # such as 00000 or "P-"000


def read(path: Path, reading: Reading) -> Source:
    styled, sheet = None, reading.options.sheet
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_text_size(sum(member.file_size for member in archive.infolist()))
            styles = b"".join(archive.read(n) for n in archive.namelist() if n == "xl/styles.xml")
        if re.search(rb'formatCode="[^".#:]*00[^".#:]*"', styles):
            from openpyxl import load_workbook  # slow, but calamine does not give the formats

            styled = load_workbook(reading.files.enter_context(path.open("rb")), read_only=True)
    with CalamineWorkbook.from_path(path) as book:
        names = book.sheet_names
        if sheet is not None and sheet not in names:
            raise InputError(f"has no sheet {sheet!r}; {suggest(sheet, names)}")
        sheets = {n: _cells(book, styled, n, reading) for n in names if sheet in (None, n)}
    tables = [n for n, own in sheets.items() if ((own.kinds >= LOCAL).sum(axis=1) > 1).sum() > 1]
    if len(tables) > 1:
        raise InputError(f"has tables on the sheets {listed(tables)}; choose one with --sheet")
    sheet = (tables or list(sheets))[0]
    reading.notes += [f"sheet {sheet!r}"] * (len(names) > 1)
    return find_table(sheets[sheet], reading)


def _cells(book: CalamineWorkbook, styled: Any, name: str, reading: Reading) -> Cells:
    sheet = book.get_sheet_by_name(name)
    check_text_size(cells=(sheet.total_height + 1) * (sheet.total_width + 1))
    rows = sheet.to_python(skip_empty_area=False)
    texts = [list(map(cell_text, row)) for row in rows]
    cells = Cells(text_table(texts), reading.options.decimal)
    # Only numbers that are stored as text have a decimal mark to be settled.
    typed = np.array([[type(value) in (int, float) for value in row] for row in rows], bool)
    cells.kinds[typed], cells.values[typed] = TYPED, np.array(rows, object)[typed]
    if styled and rows:
        for row in styled[name].iter_rows(1, len(rows), 1, len(rows[0])):
            for cell in row:
                if type(cell.value) is int and _PADDING.fullmatch(cell.number_format):
                    texts[cell.row - 1][cell.column - 1] = _padded(cell.value, cell.number_format)
        cells.table = text_table(texts)
    return cells


def _padded(number: int, form: str) -> str:
    """As Excel shows it: the digits fill the format's zeros from the right."""
    parts = re.findall(r'"[^"]*"|\\.|.', form)
    digits = f"{number:0{parts.count('0')}}"
    extra = len(digits) - parts.count("0")
    filling = iter([digits[: extra + 1], *digits[extra + 1 :]])
    return "".join(next(filling) if part == "0" else part.strip('"\\') for part in parts)
