"""A rectangle of cells as they were typed, and the numbers that they spell."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import SupportsInt

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedsc.errors import InputError
from fedsc.numerics.points import Array
from fedsc.readers.source import cell_text

# Kinds of cell. From DECORATED on, a cell was meant as a number.
BLANK, MISSING, TEXT, DECORATED, LOCAL, PLAIN, TYPED = range(7)

_EXPONENT = r"([eE][+-]?[0-9]+)?"
_GROUPING = " '’\u00a0\u202f\u2009"
_WITH_MARK = {
    mark: rf"[+−-]?(([0-9]+|[1-9][0-9]{{0,2}}([{other}{_GROUPING}][0-9]{{3}})+)([{mark}][0-9]*)?"
    rf"|[{mark}][0-9]+){_EXPONENT}"
    for mark, other in (".,", ",.")
}
NUMBER = re.compile("|".join(_WITH_MARK.values()))
_KINDS = {
    BLANK: "",
    PLAIN: rf"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+){_EXPONENT}",
    LOCAL: NUMBER.pattern,
    MISSING: r"(?i)#?n/?a|[+-]?(nan|inf|infinity)|null|none|[-.?–—]",
    DECORATED: r"[-+−(<>'$€£ ]*[0-9][0-9.,]*[-%$€£) \x{a0}]*",
}
_PIECE = 2**15


def text_table(rows: Iterable[Sequence[str]]) -> pa.Table:
    columns = enumerate(zip_longest(*rows, fillvalue=""))
    return pa.table({str(number): pa.array(cells, pa.string()) for number, cells in columns})


class Cells:
    def __init__(self, table: pa.Table, decimal: str, delimiter: str = ",") -> None:
        """The table's columns hold text or numbers."""
        self.table, self.delimiter = table, delimiter
        self.point_is_usual = delimiter != ";"  # so that 1.234 needs no further evidence
        self.mark = {"point": ".", "comma": ","}.get(decimal)
        self.lengths = np.full(table.num_rows, table.num_columns)  # of the rows, as typed
        self.kinds, self.values = np.full(table.shape, TYPED, np.uint8), np.empty(table.shape)
        spelled = np.array([kind == pa.string() for kind in table.schema.types], bool)
        for column in np.flatnonzero(~spelled).tolist():
            self.values[:, column] = table[column].cast(pa.float64(), safe=False).to_numpy()
        text, start = table.select(np.flatnonzero(spelled).tolist()), 0
        columns = slice(None) if spelled.all() else spelled
        for batch in text.to_batches(256 + 2**21 // text.num_columns) if spelled.any() else ():
            rows, start = slice(start, start + len(batch)), start + len(batch)
            found = _classify(pa.concat_arrays(batch.columns).fill_null(""))
            for target, flat in zip((self.kinds, self.values), found, strict=True):
                target[rows, columns] = flat.reshape(text.num_columns, -1).T

    def row(self, row: int) -> list[str]:
        return [cell_text(column[int(row)].as_py()).strip() for column in self.table.columns]

    def column(self, column: SupportsInt, rows: Array) -> list[str]:
        cells = self.table[int(column)].take(rows)
        if cells.type != pa.string():
            return list(map(cell_text, cells.to_pylist()))
        return pc.utf8_trim_whitespace(cells.fill_null("")).to_numpy().tolist()

    def numbers(self, rows: Array, columns: Array, names: Sequence[object]) -> Array:
        """A block's values, all read with one decimal mark; NaN for what is no number."""
        values, kinds = block(self.values, rows, columns), block(self.kinds, rows, columns)
        if self.mark != "," and (self.mark or self.point_is_usual) and not (kinds == LOCAL).any():
            types = self.table.schema.types
            single = all(types[column] == pa.float32() for column in columns)
            return values.astype(np.float32) if single else values
        part = self.table.select(columns.tolist()).take(rows).columns
        blank = [pa.repeat("", len(rows))]
        chunks = [one for own in part for one in (own.chunks if own.type == "string" else blank)]
        text, kinds = pa.chunked_array(chunks), kinds.T.ravel()  # both column by column
        pointed = np.concatenate([_containing(one, ".") for one in chunks])
        marked = (kinds == LOCAL) | (pointed & (kinds == PLAIN))
        some = text[:_PIECE].filter(marked[:_PIECE])
        mark = self.mark or _likelier_mark(some) or _likelier_mark(some := text.filter(marked))
        doubtful = ".*,.*" if self.point_is_usual else ".*[.,].*"
        if not mark and _matches(some, doubtful).any():
            first = int(np.flatnonzero(marked)[np.argmax(_matches(some, doubtful))])
            column, row = divmod(first, len(rows))
            raise InputError(
                f"row {rows[row] + 1}, column {names[column]!r} holds {text[first].as_py()!r}, and "
                "the file does not show which mark is the decimal one; give --decimal comma or "
                "--decimal point"
            )
        # The values so far take any one mark as the decimal one.
        again = marked & (pointed | np.isnan(values).T.ravel() if mark == "," else kinds == LOCAL)
        text = pc.utf8_trim_whitespace(text.filter(again))
        text = pc.if_else(_matches(text, _WITH_MARK[mark or "."]), text, "nan")
        grouping = _GROUPING + ("." if mark == "," else ",")
        for old, new in ((f"[{grouping}]", ""), (",", "."), ("−", "-")):
            text = pc.replace_substring_regex(text, old, new)
        values = values.copy()
        values.T[again.reshape(len(columns), -1)] = text.cast(pa.float64()).to_numpy()
        return values


def block(array: Array, rows: Array, columns: Array) -> Array:
    """These rows and columns, without a copy where both are runs."""
    for axis, index in enumerate((rows, columns)):
        is_run = len(index) and (np.diff(index) == 1).all()
        array = array[
            (slice(None),) * axis + (slice(index[0], index[-1] + 1) if is_run else index,)
        ]
    return array


def _containing(text: pa.Array, mark: str) -> Array:
    if mark.encode() not in bytes(text.buffers()[2] or b""):  # much quicker than asking each cell
        return np.zeros(len(text), bool)
    return _found(pc.match_substring(text, mark))


def _found(flags: pa.Array) -> Array:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def _matches(text: pa.Array, pattern: str) -> Array:
    return _found(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def _likelier_mark(text: pa.Array) -> str | None:
    text = pc.utf8_trim_whitespace(text)
    points, commas = (_matches(text, pattern).sum() for pattern in _WITH_MARK.values())
    return None if points == commas else ".,"[int(commas > points)]


def _classify(text: pa.Array) -> tuple[Array, Array]:
    """Each cell's kind and value. Patterns are slow, so they see only what a cast leaves."""
    kinds, values = np.full(len(text), PLAIN, np.uint8), np.full(len(text), np.nan)
    for start in range(0, len(text), _PIECE):
        piece, place = text[start : start + _PIECE], slice(start, start + _PIECE)
        begins_like_number = _found(pc.and_(pc.greater(piece, "+"), pc.less(piece, ":")))
        own = piece.filter(begins_like_number)
        if (commas := _containing(own, ",")).any():
            kinds[start + np.flatnonzero(begins_like_number)[commas]] = LOCAL
            validity, offsets, data = own.buffers()
            buffers = [validity, offsets, pa.py_buffer(bytes(data).replace(b",", b"."))]
            own = pa.Array.from_buffers(own.type, len(own), buffers, offset=own.offset)
        with suppress(pa.ArrowInvalid):
            values[place][begins_like_number] = own.cast(pa.float64()).to_numpy()
    left = np.flatnonzero(~np.isfinite(values))
    text, kinds[left] = pc.utf8_trim_whitespace(text.take(left)), TEXT
    for kind, pattern in _KINDS.items():
        hit = _matches(text, pattern)
        kinds[left[hit]] = kind
        if kind == PLAIN:
            values[left[hit]] = text.filter(hit).cast(pa.float64()).to_numpy()
        text, left = text.filter(~hit), left[~hit]
    return kinds, values
