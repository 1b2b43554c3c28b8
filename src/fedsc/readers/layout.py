"""Finding the table in a text file or a sheet: its header, and the rows that are records."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedsc.errors import InputError
from fedsc.numerics.points import Array
from fedsc.readers.cells import ANSWERS, is_gap, number, plain_numbers
from fedsc.readers.names import counted, loose, named_like_id, unmarked
from fedsc.readers.source import Frame, Reading
from fedsc.readers.tabular import table_frame

HEAD = 200  # rows in which the header is looked for
_PROBED = 60  # columns that are looked at
_HEADINGS = ("gene", "genes", "geneid", "feature", "probe", "protein", "symbol", "id ref")
_TOTAL = re.compile(r"(grand |sub ?)?(total[a-z]*|sum|summe|gesamt|all|mean|average|avg)\b.*")


@dataclass
class Grid:
    head: list[list[str]]  # the first rows
    # From a row on, in so many columns: all rows as text, and how many cells each has.
    body: Callable[[int, int], tuple[pa.Table, Array]]
    delimiter: str = ""  # none in a sheet


def is_marked(start: str) -> bool:
    """Whether a row starts as tools start their own lines."""
    return start.startswith(("#", "!")) and not start.startswith("#N/A")


def text_table(rows: Sequence[Sequence[str]], width: int) -> pa.Table:
    columns = ([row[c] if c < len(row) else "" for row in rows] for c in range(width))
    return pa.table({str(c): pa.array(cells, pa.string()) for c, cells in enumerate(columns)})


def find_table(grid: Grid, reading: Reading) -> Frame:
    head = grid.head
    filled = [row for row, cells in enumerate(head) if any(cells)]
    if not filled:
        raise InputError("is empty; check that it is the right file")
    if head[filled[0]][0] in ("#1.2", "#1.3"):
        return _gct(grid, filled, reading)
    is_list = max(map(len, head)) == 1 and not any(number("".join(row)) for row in head)
    if is_list and len(reading.expected) != 1:
        lines = pc.utf8_trim_whitespace(grid.body(0, 1)[0][0]).to_pylist()
        alone = list(filter(None, lines))  # a name on each line is enough to define a study
        return table_frame(text_table([], len(alone)), alone, np.arange(0), reading)
    header, start = _header(head, filled, reading)
    below = [head[row] for row in filled if row >= start]
    below = [row for row in below if not is_marked(row[0])] or below
    width = Counter(map(len, below)).most_common(1)[0][0] if below else 0
    names = None if header is None else _names(head[header], below, width, grid)
    if below and names and any(names[max(map(len, below)) :]):
        reading.warnings.append(
            "the header has more names than any row has cells; quote names that hold the delimiter"
        )
    width = max(width, len(names or ()))
    while names and start < len(head) and _is_units_row(names, head[start:], reading):
        if reading.private and reading.options.missing != "error":  # elsewhere it would be filled
            raise InputError(f"row {start + 1} has words above the numbers; remove it")
        reading.notes.append(f"skipped row {start + 1}, which has words above the numbers")
        start += 1
    if titles := sum(row < (start if header is None else header) for row in filled):
        reading.notes.append(f"skipped {counted(titles, 'title row')}")
    table, rows = _records(grid, start, width, reading)
    return table_frame(
        table, names and [*names, *[""] * width][:width], rows, reading, grid.delimiter
    )


def _header(head: list[list[str]], filled: list[int], reading: Reading) -> tuple[int | None, int]:
    """The header's row, if there is one, and the row from which records follow."""
    asked, sizes = reading.options.header, {row: sum(map(bool, head[row])) for row in filled}
    if isinstance(asked, int):
        if asked - 1 not in filled:
            raise InputError(f"row {asked} is blank or beyond the end; check --header")
        return asked - 1, asked
    if asked == "auto" and reading.known:
        matches = {row: reading.matches(head[row]) for row in filled}
        row = max(matches, key=matches.__getitem__)
        if 2 * matches[row] > min(len(reading.expected), max(sizes.values())):
            return row, row + 1
    plain = [row for row in filled if not is_marked(head[row][0])] or filled
    usual = np.percentile([sizes[row] for row in plain], 90, method="higher")
    first, *others = [row for row in plain if 2 * sizes[row] > usual]
    # Without a header, a first record with many gaps is no title.
    alike = (row for row in plain if len(head[row]) == len(head[first]))
    top = next(row for row in alike if row == first or any(map(number, head[row][1:_PROBED])))
    if asked == "none":
        return None, top
    # Under privacy, the first row is judged alone.
    below = [] if reading.private else [head[row] for row in others]
    if _is_header(head[first], below, first):
        if not below or not _has_words_for_numbers(below[0], _numeric(below[1:])):
            return first, first + 1
        # Groups above the names, or units below them, have blanks or repeats.
        upper, lower = (len({*row} - {""}) for row in (head[first], below[0]))
        if upper == lower:
            raise InputError(
                f"rows {first + 1} and {others[0] + 1} could both be the header; give the right "
                "one with --header ROW"
            )
        return (first, first + 1) if upper > lower else (others[0], others[0] + 1)
    for row in reversed(filled[: filled.index(first)]):  # a header may itself start with #
        is_wide = head[row][0].startswith("#") and abs(sizes[row] - len(head[first])) <= 1
        if is_wide and not any(map(number, head[row][:_PROBED])):
            return row, row + 1
    return None, top


def _numeric(rows: list[list[str]], width: int = _PROBED) -> list[int]:
    """The columns in which most cells are numbers."""
    votes: Counter[int] = Counter()
    for row in rows[:20]:
        for column, cell in enumerate(row[: min(width, _PROBED)]):
            votes[column] += 0 if is_gap(cell) else 1 if number(cell) else -1
    return sorted(+votes)


def _has_words_for_numbers(row: list[str], numeric: list[int]) -> bool:
    cells = [row[column] for column in numeric if column < len(row)]
    words = [cell for cell in cells if not is_gap(cell) and cell.casefold() not in ANSWERS]
    return bool(words) and not any(map(number, cells))


def _is_header(row: list[str], below: list[list[str]], place: int) -> bool:
    """A record must never be taken for the header: its values would go into the study file."""
    numeric = _numeric(below, len(row)) if below else list(range(1, min(len(row), _PROBED)))
    words = [c for c in numeric if not is_gap(row[c]) and not number(row[c])]
    values = [own.readings.get(".", np.nan) for own in map(number, row[:_PROBED]) if own]
    # Joined files repeat their header, but only a record has single cells that recur.
    others = (other for other in below if other != row)
    recurs = any(
        a == b != "" for other in others for a, b in zip(row[:_PROBED], other, strict=False)
    )
    shapes = [re.sub(r"\d+", "0", own[0]) for own in (row, *below[:1])]
    has_id = "0" in shapes[0] and shapes[1:] == shapes[:1]  # one like the next row's
    if not (values or has_id) and (len(words) > 1 or not recurs) and (words or not numeric):
        return True
    # Numbers can be names too: pandas' 0, 1, 2…, years or wavelengths.
    steps = np.diff(values)
    in_order = len(steps) > 4 and ((steps > 0).all() or (steps < 0).all())
    is_counting = len(steps) > 1 and values[0] in (0, 1) and (steps == 1).all()
    is_heading = named_like_id(row[0]) or loose(row[0]) in _HEADINGS
    is_heading &= "0" not in shapes[0] and all(
        other[0] != row[0] for other in below if other != row
    )
    if is_counting or is_heading or (in_order and not row[0]):
        return True
    if values and row[0] and not words and not in_order:
        return False
    raise InputError(
        f"row {place + 1} could be the columns' names or a record; give --header {place + 1} or "
        "--header none"
    )


def _names(names: list[str], below: list[list[str]], width: int, grid: Grid) -> list[str]:
    """The header's cells, each above its own column."""
    if names[0] == "#" and grid.delimiter.isspace() and len(names) > width:
        return names[1:]
    if sum(name.startswith("#") for name in names) == 1:
        names = [unmarked(names[0]), *names[1:]]
    if width == len(names) + 1 and any(row[-1] for row in below if len(row) == width):
        return ["", *names]  # R leaves out the ids' name
    return names


def _is_units_row(names: list[str], rows: list[list[str]], reading: Reading) -> bool:
    numeric = _numeric(rows[1:], len(names))
    if reading.private:
        numbers = {loose(column.name) for column in reading.expected if not column.levels}
        numeric = [column for column, name in enumerate(names) if loose(name) in numbers]
    row = rows[0]
    is_record = len(row) > 1 and re.search(r"\d", row[0]) and 0 not in numeric  # it has an id
    is_dashes = set(row) - {""} == {"-"}
    return not (is_record or is_marked("".join(row))) and (
        is_dashes or _has_words_for_numbers(row, numeric)
    )


def _records(grid: Grid, start: int, width: int, reading: Reading) -> tuple[pa.Table, Array]:
    """Without blank rows, comments, footnotes and totals. Also, each record's row in the file."""
    table, lengths = grid.body(start, width)
    side = min(next(c for c, cell in enumerate(row) if cell) for row in grid.head if any(row))
    starts = pc.utf8_trim_whitespace(table[min(side, width - 1)])
    lone = np.arange(len(table))  # the rows with nothing after their first cell
    for column in table.columns[:side:-1] if width > side + 1 else [starts]:
        if len(lone):
            lone = lone[_fit(column if len(lone) == len(table) else column.take(lone), r"^\s*$")]
    alone = np.isin(np.arange(len(table)), lone)
    blank = alone & _fit(starts, "^$")
    comment = _fit(starts, "^[#!]") & (alone | (lengths < width))
    comment |= _fit(starts, "^(##|# )") & _fit(table[-1], "^$")
    remark = alone & ~blank & ~_fit(starts, r"^\S*\d$")  # else it is an id, with gaps beside it
    rows = np.flatnonzero(~blank & ~comment & ~(remark & reading.private))
    end = np.flatnonzero(~remark[rows]).max(initial=-1) + 1
    end = _before_totals(table, rows[:end], starts, start, reading)
    skipped = {"comment": comment.sum(), "closing row": len(rows) - end}
    skipped["blank row"] = blank[: rows[-1] if len(rows) else 0].sum()
    reading.notes += [f"skipped {counted(int(n), what)}" for what, n in skipped.items() if n]
    rows = rows[:end]
    table = table[:end] if not end or rows[-1] == end - 1 else table.take(rows)
    _refuse_short_rows(table, lengths[rows], start + rows)
    return table, start + rows


def _fit(cells: pa.ChunkedArray, pattern: str) -> Array:
    return pc.match_substring_regex(cells, pattern).to_numpy()


def _before_totals(
    table: pa.Table, rows: Array, starts: pa.ChunkedArray, above: int, reading: Reading
) -> int:
    """Where the last rows begin that are named like totals, and hold the others' sums or means."""
    first = len(rows)
    while first > 1 and _TOTAL.fullmatch(loose(name := str(starts[rows[first - 1]]))):
        if reading.matches([name]):
            break
        first -= 1
    for end in range(first, len(rows)):
        if all(_is_total(table.take(np.append(rows[:end], row))) for row in rows[end:]):
            if reading.private:
                raise InputError(f"row {above + rows[end] + 1} holds totals; remove it")
            return end
        reading.notes.append(f"kept the row '{starts[rows[end]]}', which is no total of the others")
    return len(rows)


def _is_total(table: pa.Table) -> bool:
    """Whether the last row holds the others' sums or means, but for rounding."""
    cells = [column.combine_chunks() for column in table.columns[:_PROBED]]
    values = np.array([np.fmax(*(plain_numbers(own, mark) for mark in ".,")) for own in cells])
    values = np.ma.masked_invalid(values[np.isfinite(values[:, -1])])
    total, others = values.data[:, -1], values[:, :-1]
    digits = next((d for d in range(7) if np.array_equal(total.round(d), total)), 7)
    made = np.ma.stack([others.sum(axis=1), others.mean(axis=1)]).filled(0)
    return bool(np.isclose(total, made, 0.002, 0.7 * 10.0**-digits).any(axis=0).all())


def _refuse_short_rows(table: pa.Table, lengths: Array, rows: Array) -> None:
    """A cell too few shifts the rest. Rows may end early only before occasional remarks."""
    for column in range(lengths.min(initial=table.num_columns), table.num_columns):
        reached = lengths > column
        cells = table[column].filter(reached)
        is_needed = reached.mean() > 0.9 or _fit(cells, r"^\s*[-+.]?\d").any()
        if is_needed and _fit(cells, r"\S").any():
            raise InputError(
                f"row {rows[~reached][0] + 1} has {counted(lengths[~reached][0], 'cell')}, but the "
                f"table has {table.num_columns:,}; complete or remove it"
            )


def _gct(grid: Grid, filled: list[int], reading: Reading) -> Frame:
    """The second row counts features and records, then the columns and rows that describe them."""
    counts, names = grid.head[filled[1]], grid.head[filled[2]]
    features, _, columns, remarks = [*map(int, filter(None, counts)), 1, 0][:4]
    reading.options = reading.options.model_copy(update={"features_in_rows": True})
    table, rows = _records(grid, filled[2 + remarks] + 1, len(names), reading)
    if len(rows) != features:
        reading.warnings.append(f"it has {len(rows):,} of the {features:,} rows that it announces")
    frame = table_frame(table, names, rows, reading, grid.delimiter, described=1 + columns)
    frame.annotations = {grid.head[r][0]: grid.head[r][1 + columns :] for r in filled[3:][:remarks]}
    return frame
