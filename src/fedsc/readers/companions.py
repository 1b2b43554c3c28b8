"""The other files that reading a path takes in."""

import re
from pathlib import Path

_TEN_X_TABLE = re.compile(r"(barcodes|features|genes)\.tsv", re.IGNORECASE)


def companion_files(path: Path) -> list[Path]:
    """A 10x matrix takes its ids and features from the tables beside it."""
    beside = sorted(path.parent.iterdir()) if ".mtx" in path.name.lower() else []
    return [file for file in beside if _TEN_X_TABLE.search(file.name)]
