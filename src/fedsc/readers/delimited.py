"""CSV, TSV and the like, also gzipped. charset-normalizer decodes them, and pyarrow splits them."""

import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile
from pathlib import Path

import charset_normalizer
import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow

from fedsc.errors import InputError
from fedsc.numerics.points import Array
from fedsc.readers import limits
from fedsc.readers.cells import number
from fedsc.readers.layout import HEAD, Grid, find_table, is_marked, text_table
from fedsc.readers.names import counted
from fedsc.readers.source import Frame, Reading

_DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
_UNICODE = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]


def read(path: Path, reading: Reading) -> Frame:
    return find_table(grid(path, reading), reading)


def read_utf8(path: Path, reading: Reading) -> bytes:
    limits.check_text_size(path.stat().st_size)
    content = path.read_bytes()
    if content.startswith(b"\x1f\x8b"):
        content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(limits.MAX_TEXT_BYTES + 1)
        limits.check_text_size(len(content))
    if given := reading.options.encoding:
        try:
            return content.decode(given).removeprefix("\ufeff").encode()
        except (LookupError, UnicodeError) as error:
            raise InputError(f"cannot be decoded ({error}); check --encoding") from None
    # Under privacy, one record's byte must not change how the others are spelled.
    allowed = _UNICODE if reading.private else [*_UNICODE, "cp1252"]
    fits = charset_normalizer.from_bytes(
        content, cp_isolation=allowed, threshold=2, preemptive_behaviour=False
    )
    # They come best first, but only UTF-8's sequences never arise by chance.
    fit = max(fits, key=lambda m: m.encoding == "utf_8" and m.multi_byte_usage > 0, default=None)
    if fit is None or (fit.encoding != "utf_8" and "\n" not in str(fit) and b"\n" in content):
        raise InputError(
            "is not Unicode text; save it as UTF-8, or give --encoding, such as cp1252"
        )
    if fit.encoding == "cp1252":
        reading.warnings.append(
            "the text is not Unicode, so it was read as Windows-1252 (cp1252); if names or "
            "ids look wrong, give --encoding, such as --encoding cp1251"
        )
    return (content if fit.encoding == "utf_8" else str(fit).encode()).removeprefix(b"\xef\xbb\xbf")


def grid(path: Path, reading: Reading) -> Grid:
    content = read_utf8(path, reading)
    above = sum(1 for _ in takewhile(lambda s: is_marked(s) or s.isspace(), _lines(content)))
    lines = list(islice(_lines(content), min(above, 50 * HEAD) + HEAD))
    lines = lines[: above + 20 + 200_000 // len(lines[-1]) if lines else 0]  # wide rows are slow
    mark = _DELIMITERS.get(reading.options.delimiter) or _delimiter(lines, reading)
    head, ends = [], [0]
    for row, end in _split(lines, mark):
        head.append(row)
        ends.append(end)

    def body(start: int, width: int) -> tuple[pa.Table, Array]:
        skipped = len("".join(lines[: ends[start]]).encode())
        return _body(_regular(content[skipped:], mark, lines, start), mark, start, width)

    return Grid(head, body, mark)


def _lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")


def _split(lines: Iterable[str], mark: str) -> Iterator[tuple[list[str], int]]:
    """Each row, and the line that it ends on."""
    # A tool's own lines follow no rule of quoting.
    lines = (s.replace('"', "") if is_marked(s) and s.count('"') % 2 else s for s in lines)
    lines = (line.strip(" \r\n") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=mark, skipinitialspace=True)
    return (([cell.strip() for cell in row], reader.line_num) for row in reader)


def _delimiter(lines: list[str], reading: Reading) -> str:
    """The one that lays the expected names bare, or else splits the most lines alike."""
    lines = [line for line in lines if line.strip()]
    plain = [line for line in lines if not is_marked(line)] or lines

    def named(mark: str) -> int:
        rows = (next(csv.reader([line[:10_000]], delimiter=mark)) for line in lines)
        return max(map(reading.matches, rows), default=0) if reading.known else 0

    def alike(mark: str) -> float:
        some = plain[: 1 if reading.private else None]
        apart = " +" if mark == " " else re.escape(mark)
        widths = (len(re.split(apart, re.sub('"[^"]*"', "x", s.strip(" \r\n")))) for s in some)
        count = max(Counter(width for width in widths if width > 1).values(), default=0)
        return count if mark != " " else 0.9 * count * (2 * count > len(some))  # as in names

    scores = {mark: (named(mark) // 2, alike(mark)) for mark in _DELIMITERS.values()}
    return max(scores, key=scores.__getitem__)


def _regular(content: bytes, mark: str, head: list[str], above: int) -> bytes:
    """As pyarrow needs it: it keeps quotes after a space, and lets a stray one swallow rows."""
    if mark == " ":  # any run of spaces is one delimiter
        lines = (s.strip() if b'"' in s else b" ".join(s.split()) for s in content.splitlines())
        content = b"\n".join(lines) + b"\n"
    elif f'{mark} "' in "".join(head):
        content = re.sub(rb'(?<=[%s]) +"(?!"[^,\r\n])' % mark.encode(), b'"', content)
    if len(content) > limits.MAX_CELLS:
        limits.check_text_size(cells=content.count(mark.encode()))
    if b'"' in content and any(line.count(b'"') % 2 for line in content.splitlines()):
        rows, done = csv.reader(_lines(content), delimiter=mark, strict=True), 0
        try:
            for done, _ in enumerate(rows, 1):  # noqa: B007
                pass
        except csv.Error:
            raise InputError(f"row {above + done + 1} has a stray quote; remove it") from None
    return content


def _body(content: bytes, mark: str, above: int, width: int) -> tuple[pa.Table, Array]:
    """All rows as text, and how many cells each has."""
    odd: list[arrow.InvalidRow] = []
    names = list(map(str, range(width)))
    table = arrow.read_csv(
        pa.py_buffer(content or b"\n"),
        arrow.ReadOptions(
            use_threads=False, block_size=min(2**22 + 2**13 * width, 2**30), column_names=names
        ),
        arrow.ParseOptions(
            delimiter=mark,
            newlines_in_values=b'"' in content,
            ignore_empty_lines=False,
            invalid_row_handler=lambda row: odd.append(row) or "skip",  # type: ignore[func-returns-value]
        ),
        arrow.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
    )
    lengths = np.full(len(table) + len(odd), width)
    if not odd:
        return table, lengths
    rows, places = [next(_split([row.text], mark))[0] for row in odd], [r.number - 1 for r in odd]
    lengths[places] = list(map(len, rows))
    for row, place in zip(rows, places, strict=True):
        if any(row[width:]) and (not is_marked(row[0]) or number(row[1])):
            raise InputError(
                f"row {above + place + 1} has {counted(len(row), 'cell')}, but the table has "
                f"{width:,}; correct it, and put quotes around cells that contain the delimiter"
            )
        row[1:] = row[1:] if len(row) < width or not any(row[width:]) else []
    order = np.argsort(np.append(np.delete(np.arange(len(lengths)), places), places))
    table = pa.concat_tables([table, text_table(rows, width)])
    return table if (np.diff(order) == 1).all() else table.take(order), lengths
