"""A rectangle of cells as they were typed, and the numbers that they spell."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedsc.errors import InputError
from fedsc.numerics.points import Array
from fedsc.readers.limits import check_text_size

# Kinds of cell. From DECORATED on, a cell was meant as a number.
BLANK, MISSING, TEXT, DECORATED, LOCAL, PLAIN, TYPED = range(7)

_EXPONENT = r"([eE][+-]?[0-9]+)?"
_PLAIN = rf"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+){_EXPONENT}"
_GROUPING = " '’\u00a0\u202f\u2009"
_POINT, _COMMA = (
    rf"[+−-]?(([0-9]+|[1-9][0-9]{{0,2}}([{other}{_GROUPING}][0-9]{{3}})+)([{mark}][0-9]*)?"
    rf"|[{mark}][0-9]+){_EXPONENT}"
    for mark, other in (".,", ",.")
)
_NUMBER = re.compile(f"{_POINT}|{_COMMA}")
_DECORATED = r"[-+−(<>'$€£ ]*[0-9][0-9.,]*[-%$€£) \x{a0}]*"
_MISSING = r"(?i)#?n/?a|[+-]?(nan|inf|infinity)|null|none|[-.?–—]"
_BLOCK = 1_000_000


def spells_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text.strip()))


def _matches(text: pa.Array, pattern: str) -> Array:
    return pc.match_substring_regex(text, f"^(?:{pattern})$").to_numpy(zero_copy_only=False)


@dataclass
class Cells:
    """All cells in one flat array, in which the first stands for every cell beyond a row's end."""

    text: pa.Array
    kinds: Array
    values: Array  # of the PLAIN and TYPED cells
    index: Array  # (rows, columns): positions in the flat arrays
    lengths: Array  # of the rows, in cells
    lines: Array  # of the rows, as the user's editor numbers them
    point_is_usual: bool = True  # whether 1.234 needs no further evidence

    @classmethod
    def from_rows(cls, rows: Iterable[tuple[int, Sequence[str]]]) -> "Cells":
        blocks, pending, lines, lengths, width = [], [""], [], [], 0
        for line, row in rows:
            lines.append(line)
            lengths.append(len(row))
            pending.extend(row)
            width = max(width, len(row))
            check_text_size(cells=width * len(lines))
            if len(pending) > _BLOCK:
                blocks.append(_classify(pending))
                pending = []
        texts, kinds, values = zip(*blocks, _classify(pending), strict=True)
        sizes = np.array(lengths, np.int32)
        steps = np.arange(width, dtype=np.int32)
        index = (np.cumsum(sizes, dtype=np.int32) - sizes + 1)[:, None] + steps
        index[steps >= sizes[:, None]] = 0
        flat = pa.concat_arrays(texts), np.concatenate(kinds), np.concatenate(values)
        return cls(*flat, index, sizes, np.array(lines))

    def strings(self, index: Array) -> list[str]:
        return self.text.take(index).to_pylist()

    def numbers(self, index: Array, decimal: str, place: Callable[[int, int], str]) -> Array:
        """The values at `index`, all read with one decimal mark; NaN for what is no number."""
        values, kinds = self.values[index], self.kinds[index]
        if not (kinds == LOCAL).any() and (
            decimal == "point" or (decimal == "auto" and self.point_is_usual)
        ):
            return values
        spelled = (kinds == LOCAL) | (kinds == PLAIN)
        text = self.text.take(index[spelled])
        fits = {"point": _matches(text, _POINT), "comma": _matches(text, _COMMA)}
        if decimal == "auto":
            points, commas = fits["point"].sum(), fits["comma"].sum()
            decimal = "comma" if commas > points else "point"
            doubtful = _matches(text, ".*,.*" if self.point_is_usual else ".*[.,].*")
            if points == commas and doubtful.any():
                first = int(np.argmax(doubtful))
                row, column = np.argwhere(spelled)[first]
                raise InputError(
                    f"{place(row, column)} holds {text[first].as_py()!r}, and the file does not "
                    "show which mark is the decimal one; give --decimal comma or --decimal point"
                )
        grouping = _GROUPING + ("." if decimal == "comma" else ",")
        text = pc.replace_substring_regex(
            pc.if_else(fits[decimal], text, "nan"), f"[{grouping}]", ""
        )
        text = pc.replace_substring(pc.replace_substring(text, ",", "."), "−", "-")
        values[spelled] = text.cast(pa.float64()).to_numpy()
        return values


def _classify(cells: list[str]) -> tuple[pa.Array, Array, Array]:
    text = pc.utf8_trim_whitespace(pa.array(cells, pa.large_string()))
    plain = _matches(text, _PLAIN)
    kinds, values = np.full(len(text), PLAIN, np.uint8), np.full(len(text), np.nan)
    values[plain] = text.filter(plain).cast(pa.float64()).to_numpy()
    rest = text.filter(~plain)
    patterns = {BLANK: "", LOCAL: _NUMBER.pattern, MISSING: _MISSING, DECORATED: _DECORATED}
    kinds[~plain] = np.select([_matches(rest, p) for p in patterns.values()], list(patterns), TEXT)
    return text, kinds, values
