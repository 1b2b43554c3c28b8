"""CSV, TSV and the like, also gzipped. charset-normalizer decodes them, and pyarrow splits them."""

import csv
import gzip
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow

from fedsc.errors import InputError
from fedsc.readers import limits
from fedsc.readers.grid import Grid
from fedsc.readers.header import HEAD, is_marked
from fedsc.readers.layout import find_table
from fedsc.readers.source import Frame, Reading

_DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_PREAMBLE = re.compile(rb"(?:[#!].*\n|[ \t]*\n)*+")  # a tool's own lines
_SAMPLE = 10_000  # bytes of each line that show the delimiter
_END_OF_ROW = "\x1e"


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
    fits = charset_normalizer.from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=2, preemptive_behaviour=False
    )
    # They come best first, but only UTF-8's sequences never arise by chance.
    fit = max(fits, key=lambda m: m.encoding == "utf_8" and m.multi_byte_usage > 0, default=None)
    if fit is None or (fit.encoding != "utf_8" and "\n" not in str(fit) and b"\n" in content):
        raise InputError(
            "is not Unicode text; save it as UTF-8, or give --encoding, such as cp1252"
        )
    if fit.encoding == "cp1252":
        if not content.decode(errors="ignore").isascii():  # one stray byte would garble the rest
            raise InputError("is only partly UTF-8; save it again as UTF-8, or give --encoding")
        reading.warnings.append(
            "the text is not Unicode, so it was read as Windows-1252 (cp1252); if names or "
            "ids look wrong, give --encoding, such as --encoding cp1251"
        )
    return (content if fit.encoding == "utf_8" else str(fit).encode()).removeprefix(b"\xef\xbb\xbf")


def grid(path: Path, reading: Reading) -> Grid:
    content = read_utf8(path, reading)
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    preamble = _PREAMBLE.match(content)[0]  # type: ignore[index]
    mark = _DELIMITERS.get(reading.options.delimiter) or _delimiter(content, preamble, reading)
    if b'"' in preamble:  # a tool's own lines follow no rule of quoting
        lines = (s.replace(b'"', b"") if s.count(b'"') % 2 else s for s in preamble.split(b"\n"))
        content = b"\n".join(lines) + content[len(preamble) :]
    content = _regular(content, mark)
    if len(content) > limits.MAX_CELLS:
        limits.check_text_size(cells=content.count(mark.encode()))
    return _split(content, mark)


def _delimiter(content: bytes, preamble: bytes, reading: Reading) -> str:
    """The one that lays the expected names bare, or else splits the most lines alike."""
    head = islice(io.BytesIO(content), preamble.count(b"\n") + HEAD)
    lines = [line[:_SAMPLE].decode(errors="ignore").strip(" \n") for line in head]
    lines = [line for line in lines if line.strip()]
    plain = [re.sub('"[^"]*("|$)', "x", line) for line in lines if not is_marked(line)]

    def named(mark: str) -> int:
        rows = (next(csv.reader([line], delimiter=mark)) for line in lines[:HEAD])
        return max(map(reading.matches, rows), default=0) if reading.known else 0

    def alike(mark: str) -> float:
        apart = " +" if mark == " " else re.escape(mark)
        # Long lines were cut, so their widths are alike if they are all large.
        widths = [min(len(re.split(apart, line)), HEAD) for line in plain or lines]
        count = max(Counter(width for width in widths if width > 1).values(), default=0)
        if mark == " ":  # names and ids hold spaces too
            return 0.9 * count if 2 * count > len(widths) else 0
        return count

    return max(_DELIMITERS.values(), key=lambda mark: (named(mark) // 2, alike(mark)))


def _regular(content: bytes, mark: str) -> bytes:
    """As pyarrow needs it: it keeps quotes after a space, and lets a stray one swallow rows."""
    if mark == " ":  # any run of spaces is one delimiter
        lines = (s.strip() if b'"' in s else b" ".join(s.split()) for s in content.split(b"\n"))
        content = b"\n".join(lines)
    if b'"' not in content:
        return content
    if mark != " " and f'{mark} "'.encode() in content[: HEAD * _SAMPLE]:
        content = re.sub(rb'(?<=[%s]) +"(?!"[^,\n])' % mark.encode(), b'"', content)
    if any(line.count(b'"') % 2 for line in io.BytesIO(content)):
        lines_of_text = io.TextIOWrapper(io.BytesIO(content), "utf-8")
        rows, done = csv.reader(lines_of_text, delimiter=mark, strict=True), 0
        try:
            for _ in rows:
                done += 1
        except csv.Error:
            raise InputError(f"row {done + 1} has a stray quote; remove it") from None
    return content


def _split(content: bytes, mark: str) -> Grid:
    """pyarrow is given a table of one column: a line for each cell, and one after each row.

    So memory does not grow with the number of columns, and rows may have any length.
    """
    between_rows = f"\n{_END_OF_ROW}\n"
    lines = content.replace(b"\n", between_rows.encode())
    lines = lines.translate(bytes.maketrans(mark.encode(), b"\n"))
    if not content.endswith(b"\n"):
        lines += between_rows.encode()
    is_quoted = b'"' in content
    cells = arrow.read_csv(
        pa.py_buffer(lines),
        arrow.ReadOptions(use_threads=False, block_size=2**22, column_names=["cell"]),
        arrow.ParseOptions(
            delimiter="\x1f", newlines_in_values=is_quoted, ignore_empty_lines=False
        ),
        arrow.ConvertOptions(check_utf8=False, column_types={"cell": pa.string()}),
    )["cell"]
    del lines
    cells = cells.combine_chunks()
    if is_quoted and b"\n" in cells.buffers()[2].to_pybytes():  # they were within quotes
        for old, new in ((between_rows, "\r"), ("\n", mark), ("\r", "\n")):
            cells = pc.replace_substring(cells, old, new)
    ends = pc.indices_nonzero(pc.equal(cells, _END_OF_ROW)).to_numpy().astype(int)
    starts = np.append(0, ends[:-1] + 1)
    count = len(ends) - _empty_lines_at_end(content)
    return Grid(cells, starts[:count], (ends - starts)[:count], mark)


def _empty_lines_at_end(content: bytes) -> int:
    end = content[-_SAMPLE:]
    return max(len(end) - len(end.rstrip(b"\n")) - 1, 0)
