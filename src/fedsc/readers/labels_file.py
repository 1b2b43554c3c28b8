"""The labels file: `id,cluster,confidence`, safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

from fedsc.atomic import write_text
from fedsc.numerics.points import Array

_FORMULA = re.compile(r"[\t\r\n]|\s*[-+=@＝＋－＠]")
_SIGNED_NUMBER = re.compile(r"[+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def write_labels(path: Path, ids: Sequence[str], labels: Array, confidence: Array) -> int:
    """Returns how many ids got a leading apostrophe, because they could run as formulas."""
    text = io.StringIO()
    plain = csv.writer(text, lineterminator="\n")
    # Where a spreadsheet splits at semicolons or tabs, the rest of an id would start a new cell.
    quoted = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL)
    plain.writerow(("id", "cluster", "confidence"))
    escaped = 0
    for name, label, sure in zip(ids, labels.tolist(), confidence.tolist(), strict=True):
        if _FORMULA.match(name) and not _SIGNED_NUMBER.fullmatch(name):
            name, escaped = f"'{name}", escaped + 1
        writer = quoted if re.search("[;\t\r]", name) else plain
        writer.writerow((name, label, f"{sure:.3f}"))
    write_text(path, text.getvalue())
    return escaped
