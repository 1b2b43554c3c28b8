"""The labels file: `id,cluster,confidence`, safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fedsc.atomic import write_text

if TYPE_CHECKING:  # a sweep's table needs no NumPy
    from fedsc.numerics.points import Array

_FORMULA = re.compile(r"[\t\r\n]|\s*[-+=@＝＋－＠]")
_SIGNED_NUMBER = re.compile(r"[+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def spreadsheet_safe(text: str) -> str:
    """With a leading apostrophe if it could run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text


def write_labels(path: Path, ids: Sequence[str], labels: "Array", confidence: "Array") -> int:
    """Returns how many ids got a leading apostrophe, because they could run as formulas."""
    text = io.StringIO()
    plain = csv.writer(text, lineterminator="\n")
    # Where a spreadsheet splits at semicolons or tabs, the rest of an id would start a new cell.
    quoted = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL)
    plain.writerow(("id", "cluster", "confidence"))
    escaped = 0
    for name, label, sure in zip(ids, labels.tolist(), confidence.tolist(), strict=True):
        safe = spreadsheet_safe(name)
        escaped += safe != name
        writer = quoted if re.search("[;\t\r]", name) else plain
        writer.writerow((safe, label, f"{sure:.3f}"))
    write_text(path, text.getvalue())
    return escaped
