"""What one cell's text means. Nothing here looks at another cell."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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
NA = 64  # a gap, as programs write one
TEXT = 128  # neither that, nor plainly a number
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
    """`none` is not one: among numbers it may mean 0."""
    return level_key(word) in GAPS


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
