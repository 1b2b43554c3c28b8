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
_KINDS = [  # the first that fits
    (BLANK, ""),
    (MISSING, r"(?i)#?n/?a|[+-]?(nan|inf|infinity)|null|none|[-.?–—]"),
    (TEXT, r"[A-Za-z].*|[0-9]{1,4}[.,][0-9]{1,2}[.,][0-9]{1,4}"),  # words and dates
    (PLAIN, rf"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+){_EXPONENT}"),
    (LOCAL, NUMBER.pattern),
    (DECORATED, r"[-+−(<>'$€£ ]*[0-9][0-9.,]*[-%$€£) \x{a0}]*"),
]
_PIECE = 2**13  # cells cast at once; if one is no number, all go to the patterns
_CLEAR_LEAD = 1000  # cells that fit only one decimal mark, over those that fit only the other


def text_table(rows: Iterable[Sequence[str]]) -> pa.Table:
    columns = enumerate(zip_longest(*rows, fillvalue=""))
    return pa.table({str(number): pa.array(cells, pa.string()) for number, cells in columns})


class Cells:
    def __init__(self, table: pa.Table, decimal: str, delimiter: str = ",") -> None:
        """The table's columns hold text or numbers."""
        self.table, self.delimiter = table, delimiter
        self.given_mark = {"point": ".", "comma": ","}.get(decimal)
        self.lengths = np.full(table.num_rows, table.num_columns)  # of the rows, as typed
        self.kinds, self.values = np.full(table.shape, TYPED, np.uint8), np.empty(table.shape)
        self.spelled = np.array([kind == pa.string() for kind in table.schema.types], bool)
        for column in np.flatnonzero(~self.spelled).tolist():
            self.values[:, column] = table[column].cast(pa.float64(), safe=False).to_numpy()
        # A guess, which `numbers` checks: cells with the other mark are only slower to read.
        some = str([own[-50:].to_pylist() for own in table.columns[:: table.num_columns // 20 + 1]])
        likely = max(".,", key=lambda mark: len(re.findall(rf"\d[{mark}]\d", some)))
        self._parse(self.given_mark or likely)

    def _parse(self, mark: str) -> None:
        text, start = self.table.select(np.flatnonzero(self.spelled).tolist()), 0
        self.mark, columns = mark, slice(None) if self.spelled.all() else self.spelled
        batches = text.to_batches(256 + 2**21 // text.num_columns) if text.num_columns else ()
        for batch in filter(len, batches):
            rows, start = slice(start, start + len(batch)), start + len(batch)
            found = _classify(pa.concat_arrays(batch.columns).fill_null(""), mark, len(batch))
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
        if (mark := self.given_mark or self._mark_of(rows, columns, names)) != self.mark:
            typed = self.kinds == TYPED
            kept = self.values[typed]
            self._parse(mark)
            self.kinds[typed], self.values[typed] = TYPED, kept
        types = self.table.schema.types
        single = all(types[column] == pa.float32() for column in columns)
        return block(self.values, rows, columns).astype(np.float32 if single else float, copy=False)

    def _mark_of(self, rows: Array, columns: Array, names: Sequence[object]) -> str:
        """The decimal mark that more of a block's cells fit."""
        kinds, point_is_usual = block(self.kinds, rows, columns), self.delimiter != ";"
        if self.mark == "." and point_is_usual and not (kinds == LOCAL).any():
            return "."
        lead, doubt = 0, ""
        for column, name, own in zip(columns.tolist(), names, kinds.T, strict=True):
            text = self.table[column].combine_chunks()
            if not self.spelled[column] or not re.search(b"[.,]", text.buffers()[2] or b""):
                continue
            some = rows[(own == LOCAL) | (own == PLAIN)]
            text = pc.utf8_trim_whitespace(text.take(some))
            lead += _matches(text, _WITH_MARK["."]).sum() - _matches(text, _WITH_MARK[","]).sum()
            if abs(lead) > _CLEAR_LEAD:
                break
            doubtful = _matches(text, ".*,.*" if point_is_usual else ".*[.,].*")
            for first in np.flatnonzero(doubtful)[:1]:
                doubt = doubt or f"row {some[first] + 1}, column {name!r} holds '{text[first]}'"
        if doubt and not lead:
            raise InputError(
                f"{doubt}, and the file does not show which mark is the decimal one; give "
                "--decimal comma or --decimal point"
            )
        return "," if lead < 0 else "."


def block(array: Array, rows: Array, columns: Array) -> Array:
    """These rows and columns, without a copy where both are runs."""
    for axis, index in enumerate((rows, columns)):
        is_run = len(index) and (np.diff(index) == 1).all()
        array = array[
            (slice(None),) * axis + (slice(index[0], index[-1] + 1) if is_run else index,)
        ]
    return array


def _matches(text: pa.Array, pattern: str) -> Array:
    return pc.match_substring_regex(text, f"^(?:{pattern})$").to_numpy(zero_copy_only=False)


def _classify(text: pa.Array, mark: str, height: int) -> tuple[Array, Array]:
    """Each cell's kind and value. Patterns are slow, so they see only what a cast leaves."""
    if b" " in bytes(text.buffers()[2] or b""):
        text = pc.ascii_trim_whitespace(text)
    _, offsets, data = text.buffers()  # on these, NumPy is much quicker than pyarrow's kernels
    data = bytes(data or b"").translate(bytes.maketrans(b".,", b",.") if mark == "," else None)
    text = pa.StringArray.from_buffers(len(text), offsets, pa.py_buffer(data))
    starts = np.frombuffer(offsets, np.int32, len(text) + 1)
    first = np.frombuffer(data + b" ", np.uint8).take(starts[:-1])
    likely = (first >= ord("-")) & (first <= ord("9")) & (starts[1:] > starts[:-1])
    valid = pa.py_buffer(np.packbits(likely, bitorder="little"))
    numbers = pa.StringArray.from_buffers(len(text), offsets, pa.py_buffer(data), valid)
    kinds, values = np.full(len(text), PLAIN, np.uint8), np.full(len(text), np.nan)
    step = height * (1 + _PIECE // height)  # whole columns, so that dates slow no others down
    for start in range(0, len(text), step):
        with suppress(pa.ArrowInvalid):
            piece = slice(start, start + step)
            values[piece] = numbers[piece].cast(pa.float64()).to_numpy(zero_copy_only=False)
    left = np.flatnonzero(~np.isfinite(values))
    text, kinds[left] = pc.utf8_trim_whitespace(text.take(left)), TEXT
    for kind, pattern in _KINDS:
        hit = _matches(text, pattern)
        kinds[left[hit]], own = kind, text.filter(hit)
        if kind == LOCAL:
            own = pc.if_else(_matches(own, _WITH_MARK["."]), own, "nan")
            own = pc.replace_substring_regex(own, f"[,{_GROUPING}]", "")
            own = pc.replace_substring(own, "−", "-")
        if kind in (PLAIN, LOCAL):
            values[left[hit]] = own.cast(pa.float64()).to_numpy()
        text, left = text.filter(~hit), left[~hit]
    return kinds, values
