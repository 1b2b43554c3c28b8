"""What one cell's text means. Nothing here looks at another cell."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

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

# A cell's form is a sum of these bits. That of a whole number is 0.
POINT = 1  # 0.5 or 1,234.5: its decimal mark can only be the point
COMMA = 2
POINT_OR_THOUSANDS = 4  # 1.234
COMMA_OR_THOUSANDS = 8
LIMIT = 16  # <7.5
BLANK = 32
TEXT = 64  # not plainly a number
AMBIGUOUS = POINT_OR_THOUSANDS | COMMA_OR_THOUSANDS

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


class Number(NamedTuple):
    value: float  # of an ambiguous one, as a fraction
    form: int


@lru_cache(2**12)
def number(word: str) -> Number | None:
    limit = _LIMIT.match(word)
    word = word[limit.end() if limit else 0 :].replace("−", "-")
    readings = {
        mark: float(re.sub(rf"[^\deE+{mark}-]", "", word).replace(",", "."))
        for mark, pattern in _WITH_MARK.items()
        if pattern.fullmatch(word)
    }
    if not readings or not np.isfinite(list(readings.values())).all():
        return None
    if len(readings) == 1:
        form = POINT if "." in readings else COMMA
    elif readings["."] == readings[","]:
        form = 0
    else:
        form = POINT_OR_THOUSANDS if "." in word else COMMA_OR_THOUSANDS
    return Number(min(readings.values(), key=abs), form | (LIMIT if limit else 0))


def is_gap(word: str) -> bool:
    """Among numbers. In a category, `none` is a level."""
    key = level_key(word)
    return key in GAPS or key == "none"


def is_ticked_list(word: str) -> bool:
    """Such as `2,4`, for the boxes that were ticked on a form."""
    boxes = word.split(",")
    return bool(re.fullmatch(r"[1-9](,(1\d|[1-9]))+", word)) and len(set(boxes)) == len(boxes)


def cell_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if value is None or (isinstance(value, float) and value != value):
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return str(value)


def as_text(values: Any) -> list[str]:
    if hasattr(values, "isna"):  # pandas has its own kinds of gap
        values = values.astype(object).to_numpy(na_value=None)
    return [v if type(v) is str else cell_text(v) for v in np.asarray(values).ravel().tolist()]


def trimmed(cells: pa.Array) -> list[str]:
    return pc.utf8_trim_whitespace(cells).to_numpy(zero_copy_only=False).tolist()


class NumberParser:
    """Does what `number` does for plain numbers, many at a time. All other cells are NaN.

    Arrow's cast is quick, but fails as a whole for one cell that is no number. So cells are
    screened by their first and last byte. Only in columns where that was not enough, such as
    dates, does each cell face the slow pattern.
    """

    def __init__(self, width: int) -> None:
        self.awkward = np.zeros(width, bool)

    def parse(self, cells: pa.Array) -> tuple[Array, Array]:
        """The values and forms of whole rows of text, given one row after another."""
        text, offsets = _bytes_of(cells)
        if b" " in text or b"\t" in text:
            text, offsets = _bytes_of(pc.ascii_trim_whitespace(cells))
        has_comma = None
        if b"," in text:
            has_comma = pc.find_substring(_strings(text, offsets), ",").to_numpy() >= 0
            text = text.translate(bytes.maketrans(b",", b"."))
        lengths = np.diff(offsets)
        values = self._values(text, offsets, lengths)

        forms = np.zeros(len(values), np.uint8)
        if b"." in text:
            marks = pc.find_substring(_strings(text, offsets), ".").to_numpy()
            forms[:] = marks >= 0
            suspects = np.flatnonzero((lengths - marks == 4) & (marks > 0))
            sizes = abs(values[suspects])
            forms[suspects[(sizes >= 1) & (sizes < 1000)]] = POINT_OR_THOUSANDS
        if has_comma is not None:
            forms <<= has_comma.view(np.uint8)  # each bit for commas follows that for points
        unread = np.flatnonzero(~np.isfinite(values))
        if len(unread):
            values = values.copy()
            values[unread] = np.nan
            forms[unread] = np.where(lengths[unread], TEXT, BLANK)
        shape = -1, len(self.awkward)
        return values.reshape(shape), forms.reshape(shape)

    def _values(self, text: bytes, offsets: Array, lengths: Array) -> Array:
        characters = np.frombuffer(text or b" ", np.uint8)
        first = characters.take(offsets[:-1], mode="clip")
        last = characters.take(offsets[1:] - 1, mode="clip")
        # The bytes from `-` to `9` are the minus, the point, the slash and the digits.
        likely = (lengths > 0) & (first - ord("-") < 13) & (last - ord("0") < 10)
        cells = _strings(text, offsets)
        if self.awkward.any():
            suspects = np.flatnonzero(likely.reshape(-1, len(self.awkward)) & self.awkward)
            likely[suspects] = _are_plain(cells.take(suspects))
        try:
            return _cast(text, offsets, likely)
        except pa.ArrowInvalid:
            plain = _are_plain(cells)
            self.awkward |= (likely & ~plain).reshape(-1, len(self.awkward)).any(axis=0)
            return _cast(text, offsets, plain)


def _bytes_of(cells: pa.Array) -> tuple[bytes, Array]:
    """All cells' text, and where each starts in it."""
    _, offsets, text = cells.buffers()
    starts = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
    return memoryview(text or b"")[starts[0] : starts[-1]].tobytes(), starts - starts[0]


def _strings(text: bytes, offsets: Array, valid: Array | None = None) -> pa.Array:
    bits = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    buffers = [bits, pa.py_buffer(offsets), pa.py_buffer(text)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def _are_plain(cells: pa.Array) -> Array:
    return pc.match_substring_regex(cells, _PLAIN).to_numpy(zero_copy_only=False)


def _cast(text: bytes, offsets: Array, valid: Array) -> Array:
    return _strings(text, offsets, valid).cast(pa.float64()).to_numpy(zero_copy_only=False)
