"""Finding the table among the cells of a text file or a sheet: its header and its body."""

import re

import numpy as np

from fedsc.errors import InputError
from fedsc.numerics.points import Array
from fedsc.readers.cells import BLANK, DECORATED, TEXT, Cells
from fedsc.readers.direction import table_source
from fedsc.readers.names import counted, loose, named_like_heading, named_like_total, unmarked
from fedsc.readers.source import Reading, Source

_MARKED_ID = re.compile(r"[#!][^#\s]")  # no comment, if the table's last rows start so too


def find_table(cells: Cells, reading: Reading) -> Source:
    kinds = cells.kinds
    if kinds.max(initial=BLANK) < DECORATED:
        return _names_only(cells, reading)
    filled = np.flatnonzero(kinds.any(axis=1))
    starts = cells.column(np.argmax(kinds.any(axis=0)), filled)
    if starts[0] in ("#1.2", "#1.3"):
        return _gct(cells, filled, reading)
    rows = _without_footnotes(cells, filled)
    header, body = _header_and_body(cells, rows, starts[: len(rows)], reading)
    if not len(body):
        raise InputError("has no records below its header; check the file, or --header")
    titles = np.count_nonzero(rows < (body[0] if header is None else header))
    comments = len(rows) - titles - len(body) - (header is not None)
    body = _without_totals(cells, body, reading)
    skipped = {
        "title row": titles,
        "comment": comments,
        "closing row": len(filled) - titles - comments - len(body) - (header is not None),
        "blank row": filled[-1] + 1 - len(filled),
    }
    reading.notes += [f"skipped {counted(int(n), what)}" for what, n in skipped.items() if n]
    _refuse_ragged_rows(cells, body)
    names = None if header is None else _names(cells, header, body, reading)
    return table_source(cells, body, names, reading)


def _names_only(cells: Cells, reading: Reading) -> Source:
    """A header alone, or one name on each line: no records, but enough to define a study."""
    rows, columns = (np.flatnonzero(cells.kinds.any(axis=axis)) for axis in (1, 0))
    if 1 not in (len(rows), len(columns)):
        raise InputError(
            "holds no table of numbers; check that it is the right file, or give --delimiter"
        )
    names = cells.column(columns[0], rows) if len(rows) > 1 else cells.row(rows[0])
    names = list(filter(None, [unmarked(names[0]), *names[1:]]))
    empty, numeric = np.empty((0, len(names))), np.ones(len(names), bool)
    return Source(0, names, lambda _: empty, lambda _: [], lambda *_: "", numeric=numeric)


def _gct(cells: Cells, rows: Array, reading: Reading) -> Source:
    """The second row counts features and records, then the columns and rows that describe them."""
    features, _, columns, remarks = [*map(int, filter(None, cells.row(rows[1]))), 1, 0][:4]
    reading.options = reading.options.model_copy(update={"features_in_rows": True})
    body = rows[3 + remarks :]
    if len(body) != features:
        reading.warnings.append(f"it has {len(body):,} of the {features:,} rows that it announces")
    _refuse_ragged_rows(cells, body)
    return table_source(cells, body, cells.row(rows[2]), reading, 1 + columns, rows[3:][:remarks])


def _without_footnotes(cells: Cells, rows: Array) -> Array:
    """Below the last numbers, a remark is set off by a blank row or `#`; a record is not."""
    end = np.flatnonzero(cells.kinds.max(axis=1)[rows] >= DECORATED)[-1] + 1
    for position, row in enumerate(rows[end:], end):
        first, *others = filter(None, cells.row(row))
        if first.startswith("#") or (not others and " " in first and row > rows[position - 1] + 1):
            return rows[:position]
    return rows


def _without_totals(cells: Cells, rows: Array, reading: Reading) -> Array:
    """Without last rows that are named like totals, and hold the others' sums or means."""

    def is_total(row: int, above: Array) -> bool:
        columns = np.flatnonzero(cells.kinds[row] > DECORATED)
        values = cells.numbers(np.append(above, row), columns, [f"{c + 1}" for c in columns])
        values, total = values[:-1], values[-1]
        # Each value may have been rounded as much as the total was.
        digits = next((d for d in range(7) if np.array_equal(total.round(d), total)), 7)
        error = 0.501 * 10.0**-digits + 1e-5 * np.nansum(abs(values), axis=0) / len(values)
        rounded = np.where((values % 1 > 0).any(axis=0), len(values) + 1, 1)
        sums, counts = np.nansum(values, axis=0), np.isfinite(values).sum(axis=0).clip(1)
        is_sum = abs(total - sums) <= error * rounded + 1e-5 * abs(sums)
        return bool((is_sum | (abs(total - sums / counts) <= error * rounded.clip(1, 2))).all())

    names: list[str] = []
    for row in rows[:0:-1]:
        name = next(filter(None, cells.row(row)))
        if not named_like_total(name) or reading.matches([name]):
            break
        names.insert(0, name)
    for end, name in enumerate(names, len(rows) - len(names)):
        if all(is_total(row, rows[:end]) for row in rows[end:]):
            return rows[:end]
        reading.notes.append(f"kept the row {name!r}, which is not the total of those above")
    return rows


def _header_and_body(
    cells: Cells, rows: Array, starts: list[str], reading: Reading
) -> tuple[int | None, Array]:
    """`starts` has the first cell of each row. Comments are left out of the body."""
    kinds, asked = cells.kinds[rows], reading.options.header
    is_number, is_text = kinds >= DECORATED, kinds == TEXT
    marked = np.isin(np.array(starts, "U1"), ("#", "!"))
    marked[marked] = [starts[row] != "#N/A" for row in np.flatnonzero(marked)]
    last = [starts[row] for row in np.flatnonzero(is_number.any(axis=1))[-5:]]
    if 2 * sum(bool(_MARKED_ID.match(start)) for start in last) > len(last):
        marked &= [not _MARKED_ID.match(start) for start in starts]
    plain = np.flatnonzero(~marked if is_number[~marked].any() else rows >= 0)
    measured = is_number[plain].sum(axis=0) >= is_text[plain[len(plain) // 2 :]].sum(axis=0).clip(1)
    numbers, texts, used = (
        np.count_nonzero(cell & measured, axis=1) for cell in (is_number, is_text, kinds > BLANK)
    )
    wide = 2 * used > measured.sum()
    # A marked row of numbers is a record with an odd id, unless it is above the header.
    top = int(np.argmax(wide & ~marked))
    comment = marked & ~(wide & ((numbers > texts) | (texts == 0)))
    for row in range(top):
        comment[row] |= marked[row] and (texts[top] > numbers[top] or starts[row][0] == "!")
    if isinstance(asked, int):
        if asked - 1 not in rows:
            raise InputError(f"row {asked} is blank or beyond the end; check --header")
        return asked - 1, rows[(rows >= asked) & ~comment]

    first_values = int(np.argmax(wide & (numbers >= texts) & ~comment))
    headers = [row for row in range(first_values) if wide[row] and not comment[row]]
    most = kinds[~comment].any(axis=0).sum() + 1
    hashed = [
        row
        for row in range(first_values)
        if comment[row] and wide[row] and starts[row][0] == "#" and (kinds[row] > 0).sum() <= most
    ]
    if asked == "auto" and (choices := headers + hashed[::-1]):
        matches = [reading.matches(cells.row(rows[row])) for row in choices]
        if len(headers) > 1 and not max(matches):
            raise InputError(
                f"rows {rows[headers[0]] + 1} and {rows[headers[-1]] + 1} could both be the "
                "header; give the right one with --header ROW"
            )
        header = rows[choices[int(np.argmax(matches))]]
        return header, rows[(rows > header) & ~comment]
    values = rows[first_values:][~comment[first_values:]]
    if asked == "auto" and len(values) and _numbers_are_names(cells, values, measured, reading):
        return values[0], values[1:]
    return None, rows[~comment & np.logical_or.accumulate((wide | (numbers > 0)) & ~comment)]


def _numbers_are_names(cells: Cells, rows: Array, measured: Array, reading: Reading) -> bool:
    """Whether a first row of numbers is a header, such as pandas' 0, 1, 2… or wavelengths."""
    options, first = reading.options, cells.row(rows[0])
    used = np.flatnonzero(cells.kinds[rows[:100]].any(axis=0))
    values = cells.values[rows[0], measured]
    values = values[np.isfinite(values)]
    given = [options.id_column, options.donor_column, options.label_column, *options.ignore_columns]
    if (
        named_like_heading(first[used[0]])
        or {loose(name) for name in given if name and not name.isdigit()} & set(map(loose, first))
        or (reading.known and reading.matches(first) == len(reading.known))
        or (len(values) > 2 and values[0] in (0, 1) and (np.diff(values) == 1).all())
    ):
        return True
    below = cells.values[rows[1:100]][:, measured]
    in_order = len(values) > 5 and abs(np.sign(np.diff(values)).sum()) == len(values) - 1
    stands_out = in_order and not (np.diff(below) * (values[1] - values[0]) > 0).all(axis=1).any()
    if not first[used[0]] and (stands_out or not measured[used[0]]):
        return True
    if stands_out or not first[used[0]] or (cells.kinds[rows[0], measured] == TEXT).any():
        raise InputError(
            f"row {rows[0] + 1} could be the columns' names or a record; give --header "
            f"{rows[0] + 1} or --header none"
        )
    return False


def _names(cells: Cells, header: int, body: Array, reading: Reading) -> list[str]:
    """The header's cells, each above its own column."""
    names, length = cells.row(header), cells.lengths[header]
    usual, longest = np.median(cells.lengths[body]), cells.lengths[body].max()
    if names[0] == "#" and cells.delimiter.isspace() and any(names[longest:]):
        return [*names[1:], ""]
    if sum(name.startswith("#") for name in names) == 1:
        names[0] = unmarked(names[0])
    if usual == length + 1 and cells.kinds[body, length].any():  # R leaves out the ids' name
        return ["", *names[:-1]]
    if any(names[longest:]):
        reading.warnings.append(
            "the header has more names than any row has cells; if a name contains the delimiter, "
            "put quotes around it, or the names after it belong to the wrong columns"
        )
    return names


def _refuse_ragged_rows(cells: Cells, body: Array) -> None:
    """A cell too many or too few shifts the rest into the wrong columns."""
    lengths = cells.lengths[body]
    usual = int(np.bincount(lengths).argmax())
    # Rows may end early where the last columns are optional.
    needed = np.flatnonzero(cells.kinds[body[lengths == usual]].all(axis=0)).max(initial=-1) + 1
    widest = max(usual, cells.lengths[: body[0]].max(initial=0))
    ragged = body[(lengths < needed) | cells.kinds[body, widest:].any(axis=1)]
    if len(ragged):
        raise InputError(
            f"row {ragged[0] + 1} has {counted(int(cells.lengths[ragged[0]]), 'cell')}, but most "
            f"have {usual:,}; complete or remove it, and put quotes around cells that contain the "
            "delimiter"
        )
