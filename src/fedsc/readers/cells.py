"""What a cell's text means. Only a number like 1,234 or 1.234 needs more than the cell itself."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedsc.numerics.points import Array
from fedsc.readers.names import level_key

GAPS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "-", "–", "—", ".", "?"})
ANSWERS = {
    **dict.fromkeys(("no", "n", "false", "f", "0", "nein", "non", "unchecked"), 0),
    **dict.fromkeys(("yes", "y", "true", "t", "1", "ja", "oui", "si", "sí", "checked"), 1),
}
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")  # as a decimal, or as thousands

_SPACES = " '’\u00a0\u202f\u2009"
_WITH_MARK = {
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}([{other}{_SPACES}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
        r"([eE][+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_LIMIT = re.compile(r"([<>]=?|[≤≥])\s*")
_PLAIN = r"^-?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
_USUAL_GAPS = pa.array(["", "NA", "N/A", "."])


class Number(NamedTuple):
    readings: dict[str, float]  # by decimal mark
    is_limit: bool  # such as <7.5

    @property
    def mark(self) -> str | None:
        """The only decimal mark that fits."""
        return next(iter(self.readings)) if len(self.readings) == 1 else None

    def value(self, mark: str | None) -> float | None:
        """None if it depends on a mark that is not known."""
        values = set(self.readings.values())
        return values.pop() if len(values) == 1 else self.readings.get(mark or "")


@lru_cache(2**12)
def number(word: str) -> Number | None:
    limit = _LIMIT.match(word)
    word = word[limit.end() if limit else 0 :].replace("−", "-")
    readings = {
        mark: float(re.sub(rf"[^\deE+{mark}-]", "", word).replace(",", "."))
        for mark, pattern in _WITH_MARK.items()
        if pattern.fullmatch(word)
    }
    if readings and max(map(abs, readings.values())) < np.inf:
        return Number(readings, bool(limit))
    return None


def is_gap(word: str) -> bool:
    """Among numbers. In a category, `none` is a level."""
    return (key := level_key(word)) in GAPS or key == "none"


def is_ticked_list(word: str) -> bool:
    """Such as `2,4`, for the boxes that were ticked on a form."""
    boxes = word.split(",")
    return bool(re.fullmatch(r"[1-9](,(1\d|[1-9]))+", word)) and len(set(boxes)) == len(boxes)


def plain_numbers(cells: pa.Array, mark: str) -> Array:
    """NaN for each cell that is not plainly a number with this mark, and needs a closer look."""
    if mark == ",":
        *others, text = cells.buffers()  # swapping bytes is ten times quicker than a kernel
        swapped = pa.py_buffer(bytes(text or b"").translate(bytes.maketrans(b".,", b"_.")))
        cells = pa.Array.from_buffers(
            cells.type, len(cells), [*others, swapped], offset=cells.offset
        )
    # Each step is slower than the one before, and so is a cast that fails in many cells.
    for gaps in (False, True):
        with suppress(pa.ArrowInvalid):
            own = pc.if_else(pc.is_in(cells, _USUAL_GAPS), None, cells) if gaps else cells
            own[:100].cast(pa.float64())
            return own.cast(pa.float64()).to_numpy(zero_copy_only=False)
    cells = pc.ascii_trim_whitespace(cells)
    cells = pc.if_else(pc.match_substring_regex(cells, _PLAIN), cells, None)
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
