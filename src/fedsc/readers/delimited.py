"""CSV, TSV and the like, also gzipped. pyarrow splits them, but for rows of an odd length."""

import csv
import gzip
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow

from fedsc.errors import InputError
from fedsc.readers import limits
from fedsc.readers.cells import NUMBER, Cells, text_table
from fedsc.readers.layout import find_table
from fedsc.readers.source import Reading, Source

_DELIMITERS = {"tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
_PREAMBLE = re.compile(r"[#!](?![,;|\t\d])|\s*$")


def read(path: Path, reading: Reading) -> Source:
    return find_table(_cells(read_utf8(path, reading), reading), reading)


def read_utf8(path: Path, reading: Reading) -> bytes:
    limits.check_text_size(path.stat().st_size)
    content = path.read_bytes()
    if content.startswith(b"\x1f\x8b"):
        content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(limits.MAX_TEXT_BYTES + 1)
        limits.check_text_size(len(content))
    given = reading.options.encoding
    # JSON's rule tells UTF-8, -16 and -32 apart, with or without a byte-order mark.
    for encoding in [given] if given else [json.detect_encoding(content), "cp1252"]:
        try:
            text = content.decode(encoding)
        except UnicodeError:
            continue
        except LookupError:
            raise InputError(f"there is no encoding {encoding!r}; check --encoding") from None
        if encoding == "cp1252" != given:
            reading.warnings.append(
                "the text is not Unicode, so it was read as Windows-1252 (cp1252); if names or "
                "ids look wrong, give --encoding, such as --encoding cp1251"
            )
        return content if encoding == "utf-8" != given else text.removeprefix("\ufeff").encode()
    raise InputError("is not text in the expected encoding; save it as UTF-8, or give --encoding")


def _cells(content: bytes, reading: Reading) -> Cells:
    # A tool's own lines follow no rule of quoting, so each is split alone.
    preamble = list(takewhile(_PREAMBLE.match, _lines(content)))
    content = content[len("".join(preamble).encode()) :] or b"\n"
    head = list(islice(_lines(content), 200))
    sample = [line for line in head if line.strip()]
    sample = sample if sample[1:] else [*preamble[-200:], *head]  # ids may start with # too
    mark = _DELIMITERS.get(reading.options.delimiter) or _delimiter(sample)
    table, odd = _usual_rows(_regular(content, mark, head, len(preamble)), mark, sample)
    rows = {n: next(_split([line], mark, n, strict=False), []) for n, line in enumerate(preamble)}
    for row in odd:
        number = len(preamble) + row.number - 1
        rows[number] = next(_split([row.text], mark, number), [])
    lengths = np.full(len(table) + len(rows), table.num_columns)
    lengths[list(rows)] = list(map(len, rows.values()))
    limits.check_text_size(cells=len(lengths) * int(lengths.max()))
    cells = Cells(_inserted(rows, table) if rows else table, reading.options.decimal, mark)
    cells.lengths = lengths
    return cells


def _regular(content: bytes, mark: str, head: list[str], above: int) -> bytes:
    """As pyarrow needs it: it keeps quotes after a space, and lets a stray one pass."""
    if mark == " ":  # any run of spaces is one delimiter
        lines = (s.strip() if b'"' in s else b" ".join(s.split()) for s in content.splitlines())
        content = b"\n".join(lines) + b"\n"
    elif f'{mark} "' in "".join(head):
        content = re.sub(rb'(?<=[%s]) +"(?!"[^,\r\n])' % mark.encode(), b'"', content)
    if len(content) > limits.MAX_CELLS:
        limits.check_text_size(cells=content.count(mark.encode()))
    if b'"' in content and any(line.count(b'"') % 2 for line in content.splitlines()):
        for _ in _split(_lines(content), mark, above):
            pass
    return content


def _usual_rows(
    content: bytes, mark: str, sample: list[str]
) -> tuple[pa.Table, list[arrow.InvalidRow]]:
    """The rows of the most common length, as text, and the others."""
    odd: list[arrow.InvalidRow] = []
    names = list(map(str, range(_usual_width(sample, mark)[0])))
    block = min(2**22 + 256 * max(map(len, sample)), 2**30)
    table = arrow.read_csv(
        pa.py_buffer(content),
        arrow.ReadOptions(use_threads=False, block_size=block, column_names=names),
        arrow.ParseOptions(
            delimiter=mark,
            newlines_in_values=b'"' in content,
            ignore_empty_lines=False,
            invalid_row_handler=lambda row: odd.append(row) or "skip",  # type: ignore[func-returns-value]
        ),
        arrow.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
    )
    return table, odd


def _inserted(rows: dict[int, list[str]], table: pa.Table) -> pa.Table:
    own = text_table(row or [""] for row in rows.values())
    table = pa.concat_tables([table, own], promote_options="default")
    order = np.argsort(np.append(np.delete(np.arange(len(table)), list(rows)), list(rows)))
    runs = np.split(order, np.flatnonzero(np.diff(order) != 1) + 1)
    slices = (table.slice(run[0], len(run)) for run in runs)  # quicker, since none is a copy
    return pa.concat_tables(slices) if len(runs) < 20 else table.take(order)


def _lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")


def _usual_width(lines: list[str], mark: str) -> tuple[int, float]:
    """The most common number of cells, and the share of the lines that have it."""
    widths = (len(re.sub('"[^"]*"', "x", line).split(mark.strip(" ") or None)) for line in lines)
    [(width, count)] = Counter(width for width in widths if width > 1).most_common(1) or [(1, 0)]
    return width, count / len(lines)


def _delimiter(lines: list[str]) -> str:
    """The one that leaves the most of the text as numbers, in rows of one length."""

    def score(mark: str) -> float:
        rows = (next(csv.reader([line[:1000]], delimiter=mark)) for line in lines)
        cells = (cell for row in rows if len(row) > 1 for cell in row)
        digits = sum(len(cell) for cell in cells if NUMBER.fullmatch(cell.strip()))
        # Spaces also stand inside ids and titles, so they must win clearly.
        return digits * _usual_width(lines, mark)[1] ** 3 / (3 if mark == " " else 1)

    scores = {mark: score(mark) for mark in _DELIMITERS.values()}
    if not any(scores.values()):
        scores = {mark: "".join(lines).count(mark) for mark in scores if mark != " "}
    return max(scores, key=scores.__getitem__)


def _split(lines: Iterable[str], mark: str, above: int, strict: bool = True) -> Iterator[list[str]]:
    lines = (line.strip() for line in lines) if mark == " " else lines
    reader, done = csv.reader(lines, delimiter=mark, skipinitialspace=True, strict=strict), 0
    try:
        for row in reader:
            yield row
            done = reader.line_num
    except csv.Error as error:
        raise InputError(
            f"row {above + done + 1} cannot be split into cells ({error}); look for a stray quote"
        ) from None
