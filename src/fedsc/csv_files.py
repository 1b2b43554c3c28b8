"""Every CSV and TSV file that fedsc writes. No text in them can run as a formula."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from fedsc.atomic import write_text

_FORMULA = re.compile(r"[\t\r\n]|\s*[-+=@＝＋－＠]")
# Such as -99, or a declaration's missing codes -99|-98.
_SIGNED_NUMBERS = re.compile(r"[+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?(\|[-0-9.*]+)*")
# A spreadsheet that splits at another mark than ours would start a cell there.
_FORMULA_AFTER_A_MARK = re.compile(r"\r|[,;\t]\s*[-+=@＝＋－＠]")


def spreadsheet_safe(text: str) -> str:
    """With a leading apostrophe if it could run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _SIGNED_NUMBERS.fullmatch(text) else text


def csv_text(rows: Iterable[Iterable[object]], delimiter: str = ",") -> str:
    """None is an empty cell."""
    text = io.StringIO()
    plain = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    quoted = csv.writer(text, delimiter=delimiter, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for row in rows:
        cells = [spreadsheet_safe(cell) if isinstance(cell, str) else cell for cell in row]
        texts = (cell for cell in cells if isinstance(cell, str))
        writer = quoted if any(map(_FORMULA_AFTER_A_MARK.search, texts)) else plain
        writer.writerow(cells)
    return text.getvalue()


def write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """With tabs if the name ends in .tsv."""
    write_text(path, csv_text((header, *rows), "\t" if path.suffix == ".tsv" else ","))


def write_records(path: Path, header: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Each row has its cells by heading, and may lack some."""
    write_csv(path, header, (map(row.get, header) for row in rows))
