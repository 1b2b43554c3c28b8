"""What a site has released from one folder, and how much privacy that has cost."""

import csv
import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from fedsc.atomic import write_text
from fedsc.csv_files import write_csv
from fedsc.errors import InputError
from fedsc.sites.study import Study

LARGEST_DELTA = 1e-5  # under a limit, since a larger δ would lift it by the back door
EXACT_PROFILE = "exact-profile"  # one that is masked, and has no noise
_COLUMNS = ("prepared", "upload", "study", "epsilon", "delta", "unit", "file")


@dataclass(frozen=True)
class Release:
    digest: str  # SHA-256
    study: str
    epsilon: float | None = None  # None without noise
    delta: float | None = None
    unit: str | None = None  # that the noise hides: record or donor
    file: str = "upload"  # or profile, or EXACT_PROFILE

    @classmethod
    def of(
        cls,
        content: bytes,
        study: Study,
        epsilon: float | None,
        donors: bool,
        file: str = "upload",
    ) -> Self:
        digest = hashlib.sha256(content).hexdigest()
        if epsilon is None:
            return cls(digest, study.fingerprint, file=file)
        unit = "donor" if donors else "record"
        return cls(digest, study.fingerprint, epsilon, study.delta, unit, file)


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
                Release(row[1], row[2], float(row[3]), float(row[4]), row[5], *row[6:7])
                if any(row[3:6])
                else Release(row[1], row[2], None, None, None, *row[6:7])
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
        own = f"this site's limit is ε = {limit:g} (--max-epsilon), so nothing was written"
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
                f"this needs ε = {epsilon:g} and {spent:g} is spent ({self.path}), but {own}; "
                "ask for a lower --epsilon, or get approval for a higher limit"
            )

    def add(self, release: Release) -> None:
        """A file without noise is listed once, however often it is made."""
        if release.epsilon is None and release in self.releases():
            return
        row = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}", *vars(release).values()
        write_csv(self.path, _COLUMNS, [*self._rows(), row])

    def _rows(self) -> list[list[str]]:
        lines = self.path.read_text().splitlines()[1:] if self.path.exists() else []
        return list(filter(None, csv.reader(lines, delimiter="\t")))
