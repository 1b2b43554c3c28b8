"""Tables for spreadsheets and scripts."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from fedsc.atomic import write_text
from fedsc.readers import spreadsheet_safe


def write_tsv(
    path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]], delimiter: str = "\t"
) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, delimiter=delimiter, lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow(
            {k: spreadsheet_safe(v) if isinstance(v, str) else v for k, v in row.items()}
        )
    write_text(path, text.getvalue())
