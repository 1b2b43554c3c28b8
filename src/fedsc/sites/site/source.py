"""The file that a site prepared, which may have been exported again since."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from scipy import sparse

from fedsc.errors import InputError, warn
from fedsc.numerics.points import Array, Points
from fedsc.readers import Table
from fedsc.readers.options import ReadOptions
from fedsc.sites.study import Study

_BLOCK = 1024


@dataclass(frozen=True)
class Source:
    path: Path | None  # states before format version 3 have it only for AnnData
    options: ReadOptions
    stamp: str  # and none of this

    @classmethod
    def of(cls, path: Path, options: ReadOptions) -> Self:
        if not path.exists():
            return cls(path.absolute(), options, "")
        # The file may be read again from another folder.
        rows = tuple(f"{first}-{last}" for first, last in options.rows_to_skip(path))
        return cls(path.absolute(), options.model_copy(update={"skip_rows": rows}), _stamp(path))

    def as_it_is_now(self, study: Study, prepared: Table) -> tuple[Table, Array]:
        """The file's table, and each of its points' row in `prepared`.

        Records are matched by their values, since ids may be mere row numbers. If the file no
        longer holds the same records, the table is the prepared one, tied to no file.
        """
        rows = np.arange(prepared.points.shape[0])
        if not self.path or not self.path.exists():
            return replace(prepared, anndata_path=None), rows
        if _stamp(self.path) == self.stamp:
            return prepared, rows
        with suppress(InputError):
            now = study.read_records(self.path, self.options)
            old, new = (record_marks(table.points, None) for table in (prepared, now))
            if np.array_equal(np.sort(old), np.sort(new)):
                rows = matching_rows(old, new)
                # A state before version 3 has the classes, but not their column's name.
                if now.labels is None and prepared.labels is not None and now.usable.all():
                    now = replace(now, labels=prepared.labels[prepared.usable][rows])
                return now, rows
        warn(
            f"{self.path}: its records have changed since `site prepare`. This result is of the "
            "records as they were, so do not join it to that file by row; `fedsc site predict` "
            "labels the file as it is now"
        )
        return replace(prepared, anndata_path=None), rows


def _stamp(path: Path) -> str:
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    facts = [(stat.st_size, stat.st_mtime_ns) for stat in map(Path.lstat, map(Path.resolve, files))]
    return hashlib.sha256(repr(facts).encode()).hexdigest()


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


def matching_rows(old: Array, new: Array) -> Array:
    """Where each of the `new` marks is among the `old`, which are the same in another order."""
    rows = np.empty(len(new), np.int64)
    rows[np.argsort(new, kind="stable")] = np.argsort(old, kind="stable")
    return rows
