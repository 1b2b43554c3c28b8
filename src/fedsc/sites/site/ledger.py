"""What a site has released from one folder, and how much privacy that has cost."""

import csv
import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from scipy import sparse

from fedsc.atomic import write_text
from fedsc.errors import InputError
from fedsc.numerics.points import Array, Points

LARGEST_DELTA = 1e-5  # under a limit, since a larger δ would lift it by the back door
_COLUMNS = ("prepared", "upload", "study", "epsilon", "delta", "unit")
_BLOCK = 1024


@dataclass(frozen=True)
class Release:
    upload: str  # its SHA-256
    study: str
    epsilon: float | None = None  # None without noise
    delta: float | None = None
    unit: str | None = None  # that the noise hides: record or donor


def total(releases: Sequence[Release]) -> tuple[float, float]:
    """ε and δ by plain addition, which is never too low and which anyone can check."""
    return math.fsum(r.epsilon or 0 for r in releases), math.fsum(r.delta or 0 for r in releases)


class Ledger:
    def __init__(self, private: Path) -> None:
        self.path = private / "releases.tsv"
        self.limit_path = private / "max-epsilon.txt"

    def releases(self) -> list[Release]:
        try:
            return [
                Release(row[1], row[2], float(row[3]), float(row[4]), row[5])
                if any(row[3:])
                else Release(row[1], row[2])
                for row in self._rows()
            ]
        except (IndexError, ValueError):
            raise InputError(
                f"{self.path}: is damaged, so what was spent is unknown; restore it from a backup"
            ) from None

    def set_limit(self, epsilon: float) -> None:
        """The folder remembers it, so that leaving the flag out does not lift it."""
        write_text(self.limit_path, f"{epsilon}\n")

    def limit(self) -> float | None:
        try:
            return float(self.limit_path.read_text()) if self.limit_path.exists() else None
        except ValueError:
            raise InputError(f"{self.limit_path}: is not a number; give --max-epsilon") from None

    def require_room(self, epsilon: float | None, delta: float, limit: float | None) -> None:
        if limit is None:
            return
        own = f"this site's limit is ε = {limit:g} (--max-epsilon), so nothing was prepared"
        if epsilon is None:
            raise InputError(f"the study adds no noise, but {own}; ask for a study with --epsilon")
        if delta > LARGEST_DELTA:
            raise InputError(
                f"the study has δ = {delta:g}, which weakens its ε, and {own}; ask for a study "
                f"with --delta {LARGEST_DELTA:g} or less"
            )
        spent = total(self.releases())[0]
        if not spent + epsilon <= limit * (1 + 1e-9):
            raise InputError(
                f"the study needs ε = {epsilon:g} and {spent:g} is spent ({self.path}), but {own}; "
                "ask for a study with a lower --epsilon, or get approval for a higher limit"
            )

    def add(self, release: Release) -> None:
        """An upload without noise is listed once, however often it is made."""
        if release.epsilon is None and release in self.releases():
            return
        cells = ("" if value is None else str(value) for value in vars(release).values())
        rows = [_COLUMNS, *self._rows(), (f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}", *cells)]
        write_text(self.path, "".join("\t".join(row) + "\n" for row in rows))

    def _rows(self) -> list[list[str]]:
        lines = self.path.read_text().splitlines()[1:] if self.path.exists() else []
        return list(filter(None, csv.reader(lines, delimiter="\t")))


def record_marks(points: Points, donors: Array | None) -> Array:
    """A hash of each record's values and donor, whatever the file's format."""
    marks = []
    for start in range(0, points.shape[0], _BLOCK):
        block = sparse.csr_array(points[start : start + _BLOCK], dtype=np.float64, copy=True)
        block.eliminate_zeros()
        block.sort_indices()
        for row, ends in enumerate(zip(block.indptr, block.indptr[1:], strict=False), start):
            mark = hashlib.sha256(block.indices[slice(*ends)].astype(np.int64).tobytes())
            mark.update(block.data[slice(*ends)].tobytes())
            mark.update(b"" if donors is None else f"donor {donors[row]}".encode())
            marks.append(mark.hexdigest()[:32])
    return np.array(marks, str)
