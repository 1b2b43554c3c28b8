"""CSV and TSV files, also gzipped."""

import csv
import gzip
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from fedsc.errors import InputError
from fedsc.readers import limits
from fedsc.readers.cells import Cells, spells_number
from fedsc.readers.layout import cells_source
from fedsc.readers.options import ReadOptions
from fedsc.readers.source import Source

_DELIMITERS = {"tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}


def read(path: Path, options: ReadOptions, features: Sequence[str] | None) -> Source:
    return cells_source(_cells(read_bytes(path), options), options, features)


def read_bytes(path: Path) -> bytes:
    """The content, unpacked if it is gzipped."""
    limits.check_text_size(path.stat().st_size)
    content = path.read_bytes()
    if not content.startswith(b"\x1f\x8b"):
        return content
    unpacked = io.BytesIO()
    with gzip.open(io.BytesIO(content)) as file:
        while block := file.read(2**24):
            unpacked.write(block)
            limits.check_text_size(unpacked.tell())
    return unpacked.getvalue()


def _cells(content: bytes, options: ReadOptions) -> Cells:
    # JSON's rule tells UTF-8, -16 and -32 apart, with or without a byte-order mark.
    for encoding in (
        [options.encoding] if options.encoding else [json.detect_encoding(content), "cp1252"]
    ):
        try:
            lines = io.TextIOWrapper(io.BytesIO(content), encoding, newline="")
            name = _delimiter(list(islice(lines, 200)), options)
            limits.check_text_size(cells=content.count(_DELIMITERS[name].encode()))
            lines.seek(0)
            cells = Cells.from_rows(_rows(lines, name))
        except UnicodeError:
            continue
        except LookupError:
            raise InputError(f"there is no encoding {encoding!r}; check --encoding") from None
        cells.point_is_usual = name != "semicolon"
        return cells
    raise InputError("is not text in the expected encoding; save it as UTF-8, or give --encoding")


def _delimiter(lines: list[str], options: ReadOptions) -> str:
    """The one that leaves the most of the text as numbers."""
    if options.delimiter != "auto":
        return options.delimiter

    def digits(name: str) -> int:
        rows = (next(csv.reader([line[:1000]], delimiter=_DELIMITERS[name])) for line in lines)
        return sum(len(cell) for row in rows if len(row) > 1 for cell in row if spells_number(cell))

    # Spaces also stand inside ids and titles, so they must win clearly.
    scores = {name: digits(name) / (3 if name == "space" else 1) for name in _DELIMITERS}
    if not any(scores.values()):
        scores = {name: "".join(lines).count(_DELIMITERS[name]) for name in list(scores)[:-1]}
    return max(scores, key=scores.__getitem__)


def _rows(lines: Iterable[str], name: str) -> Iterator[tuple[int, list[str]]]:
    if name == "space":
        lines = (line.strip() for line in lines)
    reader = csv.reader(lines, delimiter=_DELIMITERS[name], skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"row {line} cannot be split into cells ({error}); look for a stray quote there"
        ) from None
