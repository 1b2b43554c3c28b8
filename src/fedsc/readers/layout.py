"""Finding the table among the cells of a text file or a sheet: its header, body and direction."""

from collections.abc import Sequence

import numpy as np

from fedsc.errors import InputError
from fedsc.numerics.points import Array
from fedsc.readers.cells import BLANK, DECORATED, TEXT, Cells
from fedsc.readers.limits import check_size
from fedsc.readers.names import count_matches, counted, loose, named_like_heading
from fedsc.readers.options import ReadOptions
from fedsc.readers.source import Source, features_are_rows

_TOTALS = {"total", "total:", "totals", "grand total", "sum", "mean", "average"}


def cells_source(cells: Cells, options: ReadOptions, features: Sequence[str] | None) -> Source:
    kinds = cells.kinds[cells.index]
    if not (kinds >= DECORATED).any():
        return _names_only(cells, kinds, options)
    filled = np.flatnonzero(kinds.any(axis=1))
    rows = _without_totals(cells, _without_footnotes(cells, kinds, filled), features)
    header, body = _header_and_body(cells, kinds, rows, options, features)
    if not len(body):
        raise InputError("has no records below its header; check the file, or --header")
    titles = np.count_nonzero(rows < (body[0] if header is None else header))
    skipped = {
        "title row": titles,
        "closing row": len(filled) - len(rows),
        "blank row": filled[-1] + 1 - len(filled),
    }
    notes = [f"skipped {counted(int(count), what)}" for what, count in skipped.items() if count]

    top = np.zeros(kinds.shape[1], np.int32) if header is None else _aligned(cells, header, body)
    _refuse_ragged_rows(cells, kinds, body)
    columns = np.flatnonzero(kinds[body].any(axis=0) | (cells.kinds[top] != BLANK))
    top, index, lines = top[columns], cells.index[np.ix_(body, columns)], cells.lines[body]
    names = cells.strings(top)

    side = _column_of_names(cells, index, names, options, features)
    down = [] if side is None else cells.strings(index[:, side])
    if not features_are_rows([] if header is None else names, down, options, features):
        if header is None:
            names, notes = [f"column {column + 1}" for column in columns], [*notes, "no header"]
        source = _source(cells, index, names, options, lines, columns + 1, False)
        source.named, source.notes = header is not None, notes
        return source

    records = (cells.kinds[index] >= DECORATED).any(axis=0) | ~(cells.kinds[index] == TEXT).any(0)
    if side is not None:
        records[side] = False
    if described := np.count_nonzero(~records) - (side is not None):
        notes.append(f"skipped {counted(int(described), 'text column')}")
    turned = down or [f"row {line}" for line in lines]
    source = _source(cells, index[:, records].T, turned, options, lines, columns[records] + 1, True)
    source.named, source.notes = bool(down), [*notes, "features in rows"]
    if header is not None:
        source.ids = "the header", cells.strings(top[records])
    return source


def _names_only(cells: Cells, kinds: Array, options: ReadOptions) -> Source:
    """A header alone, or one name on each line: no records, but enough to define a study."""
    if np.count_nonzero(kinds.any(axis=0)) != 1 and np.count_nonzero(kinds.any(axis=1)) != 1:
        raise InputError(
            "holds no table of numbers; check that it is the right file, or give --delimiter"
        )
    names = cells.strings(cells.index[kinds != BLANK])
    none = np.empty(0, int)
    source = _source(cells, np.empty((0, len(names)), int), names, options, none, none, False)
    source.numeric = np.ones(len(names), bool)
    return source


def _source(
    cells: Cells,
    index: Array,
    names: list[str],
    options: ReadOptions,
    lines: Array,
    positions: Array,
    turned: bool,
) -> Source:
    check_size(*index.shape)

    def place(record: int, column: int) -> str:
        if turned:
            return f"row {lines[column]} ({names[column]!r}), column {positions[record]}"
        return f"row {lines[record]}, column {names[column] or int(positions[column])!r}"

    def numbers(chosen: Array) -> Array:
        return cells.numbers(index[:, chosen], options.decimal, lambda r, c: place(r, chosen[c]))

    return Source(
        len(index),
        names,
        numbers,
        text=lambda column: cells.strings(index[:, column]),
        place=place,
        numeric=cells.kinds[index].max(axis=0, initial=BLANK) >= DECORATED,
    )


def _without_footnotes(cells: Cells, kinds: Array, rows: Array) -> Array:
    """Below the last numbers, a remark is set off by a blank row or `#`; a record is not."""
    end = np.flatnonzero((kinds[rows] >= DECORATED).any(axis=1))[-1] + 1
    for position in range(end, len(rows)):
        row = rows[position]
        first = cells.strings(cells.index[row][kinds[row] != BLANK][:1])[0]
        lone = np.count_nonzero(kinds[row]) == 1
        if first.startswith("#") or (lone and " " in first and row > rows[position - 1] + 1):
            return rows[:position]
    return rows


def _without_totals(cells: Cells, rows: Array, features: Sequence[str] | None) -> Array:
    """Without last rows that begin with a word like `Total`, unless others share it."""
    while len(rows) > 2:
        column = np.argmax(cells.kinds[cells.index[rows[-1]]] != BLANK)
        *above, last = cells.strings(cells.index[rows, column])
        if loose(last) not in _TOTALS or last in above or count_matches([last], features):
            break
        rows = rows[:-1]
    return rows


def _header_and_body(
    cells: Cells, kinds: Array, rows: Array, options: ReadOptions, features: Sequence[str] | None
) -> tuple[int | None, Array]:
    if isinstance(options.header, int):
        found = rows[cells.lines[rows] == options.header]
        if not len(found):
            raise InputError(f"row {options.header} is blank or beyond the end; check --header")
        return found[0], rows[rows > found[0]]

    is_number, is_text = kinds[rows] >= DECORATED, kinds[rows] == TEXT
    measured = is_number.sum(axis=0) >= np.maximum(is_text[len(rows) // 2 :].sum(axis=0), 1)
    numbers, texts = is_number[:, measured].sum(axis=1), is_text[:, measured].sum(axis=1)
    wide = 2 * np.count_nonzero(kinds[rows][:, measured], axis=1) > measured.sum()
    first_values = int(np.argmax(wide & (numbers >= texts)))
    headers = [row for row in range(first_values) if wide[row]]
    if options.header == "auto" and headers:
        if len(headers) > 1:
            matches = [
                count_matches(cells.strings(cells.index[rows[h]]), features) for h in headers
            ]
            if not max(matches):
                raise InputError(
                    f"rows {cells.lines[rows[headers[0]]]} and {cells.lines[rows[headers[-1]]]} "
                    "could both be the header; give the right one with --header ROW"
                )
            headers = [headers[int(np.argmax(matches))]]
        return rows[headers[0]], rows[headers[0] + 1 :]
    if options.header == "auto" and _numbers_are_names(
        cells, rows[first_values:], measured, options, features
    ):
        return rows[first_values], rows[first_values + 1 :]
    return None, rows[int(np.argmax(wide | (numbers > 0))) :]


def _numbers_are_names(
    cells: Cells, rows: Array, measured: Array, options: ReadOptions, features: Sequence[str] | None
) -> bool:
    """Whether a first row of numbers is a header, such as pandas' 0, 1, 2… or wavelengths."""
    first = cells.index[rows[0]]
    used = cells.kinds[cells.index[rows[:100]]].any(axis=0)
    names = cells.strings(first[used])
    values = cells.values[first[measured]]
    values = values[np.isfinite(values)]
    given = [options.id_column, options.donor_column, options.label_column, *options.ignore_columns]
    if (
        named_like_heading(names[0])
        or count_matches(names, [name for name in given if name and not name.isdigit()])
        or (features and count_matches(names, features) == len(features))
        or (len(values) > 2 and values[0] in (0, 1) and (np.diff(values) == 1).all())
    ):
        return True
    below = cells.values[cells.index[rows[1:100]][:, measured]]
    in_order = len(values) > 5 and abs(np.sign(np.diff(values)).sum()) == len(values) - 1
    stands_out = in_order and not (np.diff(below) * (values[1] - values[0]) > 0).all(axis=1).any()
    if not names[0] and (stands_out or not measured[used][0]):
        return True
    if stands_out or not names[0] or (cells.kinds[first[measured]] == TEXT).any():
        raise InputError(
            f"row {cells.lines[rows[0]]} could be the columns' names or a record; give --header "
            f"{cells.lines[rows[0]]} or --header none"
        )
    return False


def _aligned(cells: Cells, header: int, body: Array) -> Array:
    """The header's cells, moved right where R's write.table left out the one above the ids."""
    top, length = cells.index[header], cells.lengths[header]
    one_short = np.median(cells.lengths[body]) == length + 1
    return np.roll(top, 1) if one_short and cells.kinds[cells.index[body, length]].any() else top


def _refuse_ragged_rows(cells: Cells, kinds: Array, body: Array) -> None:
    """A cell too many or too few shifts the rest into the wrong columns."""
    lengths = cells.lengths[body]
    usual = int(np.bincount(lengths).argmax())
    # Rows may end early where the last columns are optional.
    needed = np.flatnonzero(kinds[body[lengths == usual]].all(axis=0)).max(initial=-1) + 1
    widest = max(usual, cells.lengths[: body[0]].max(initial=0))
    ragged = body[(lengths < needed) | kinds[body, widest:].any(axis=1)]
    if len(ragged):
        line, length = cells.lines[ragged[0]], int(cells.lengths[ragged[0]])
        raise InputError(
            f"row {line} has {counted(length, 'cell')}, but most have {usual:,}; complete or "
            "remove it, and put quotes around cells that contain the delimiter"
        )


def _column_of_names(
    cells: Cells,
    index: Array,
    header: list[str],
    options: ReadOptions,
    features: Sequence[str] | None,
) -> int | None:
    """The column that would name the features, if they were in rows."""
    if options.feature_column and loose(options.feature_column) in map(loose, header):
        return list(map(loose, header)).index(loose(options.feature_column))
    texts = np.flatnonzero((cells.kinds[index[:100]] == TEXT).mean(axis=0) > 0.5)[:5].tolist()
    if not texts:
        return 0 if any(header) and (not header[0] or named_like_heading(header[0])) else None
    return max(texts, key=lambda column: count_matches(cells.strings(index[:, column]), features))
