"""Excel and OpenDocument workbooks."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from python_calamine import CalamineWorkbook

from fedsc.errors import InputError
from fedsc.readers.cells import LOCAL, TYPED, Cells
from fedsc.readers.layout import cells_source
from fedsc.readers.limits import check_text_size
from fedsc.readers.names import listed
from fedsc.readers.options import ReadOptions
from fedsc.readers.source import Source, cell_text
from fedsc.schema import suggest


def read(path: Path, options: ReadOptions, features: Sequence[str] | None) -> Source:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_text_size(sum(member.file_size for member in archive.infolist()))
    with CalamineWorkbook.from_path(path) as book:
        names = book.sheet_names
        if options.sheet is not None and options.sheet not in names:
            raise InputError(f"has no sheet {options.sheet!r}; {suggest(options.sheet, names)}")
        sheets = {name: _cells(book, name) for name in names if options.sheet in (None, name)}
    tables = [name for name, cells in sheets.items() if _holds_table(cells)] or list(sheets)[:1]
    if len(tables) > 1:
        raise InputError(f"has tables on the sheets {listed(tables)}; choose one with --sheet")
    source = cells_source(sheets[tables[0]], options, features)
    if len(names) > 1:
        source.notes.insert(0, f"sheet {tables[0]!r}")
    return source


def _cells(book: CalamineWorkbook, name: str) -> Cells:
    sheet = book.get_sheet_by_name(name)
    check_text_size(cells=(sheet.total_height + 1) * (sheet.total_width + 1))
    rows = sheet.to_python(skip_empty_area=False)
    cells = Cells.from_rows((line, list(map(cell_text, row))) for line, row in enumerate(rows, 1))
    # Only numbers that are stored as text have a decimal mark to be settled.
    typed = np.array([type(value) in (int, float) for row in rows for value in row], bool)
    cells.kinds[1:][typed] = TYPED
    return cells


def _holds_table(cells: Cells) -> bool:
    return int(np.count_nonzero((cells.kinds[cells.index] >= LOCAL).sum(axis=1) > 1)) > 1
