"""Which columns a profile describes, and its arrays."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fedsc.errors import InputError
from fedsc.numerics.points import Array, dense
from fedsc.readers import Table
from fedsc.readers.columns import Column
from fedsc.readers.names import listed
from fedsc.sites.study import Study

MOST_FEATURES = 200  # unless they are a table's: nobody reads a Table 1 of genes or pixels
MEANINGS = {
    "sizes": "the records in each cluster",
    "counts": "each cluster's records at each level, with a number, or with a gap",
    "means": "each cluster's mean of each number, in its own unit",
    "variances": "each cluster's variance of each number",
    "count_noise": "the size of the noise on a count",
    "sum_noise": "the same on each number's sum, under ε",
    "square_noise": "the same on its variance, times the records",
}

Profile = Mapping[str, Array]


@dataclass(frozen=True)
class Entry:
    column: Column
    span: slice  # of the points, or of the outcomes
    cells: slice  # of `counts`: each level, or those with a number; then the missing
    number: int  # of `means`, unless it is a category


@dataclass(frozen=True)
class Layout:
    entries: list[Entry]
    note: str  # on the columns that are left out

    @classmethod
    def of(cls, study: Study) -> Self:
        entries, left_out, cell, number = [], [], 0, 0
        wide = study.kind != "table" and len(study.features) > MOST_FEATURES
        for column, span in _with_ranges(study):
            unbounded = study.epsilon and not column.levels and None in (column.low, column.high)
            if unbounded or (wide and column.role == "feature"):
                left_out.append(column.name)
                continue
            cells = slice(cell, cell + len(column.names) + 1)
            entries.append(Entry(column, span, cells, number))
            cell, number = cells.stop, number + (not column.levels)
        why = (
            "under ε a number needs a declared low and high"
            if study.epsilon
            else f"over {MOST_FEATURES} features are described only for the kind table"
        )
        return cls(entries, f"Left out, since {why}: {listed(left_out)}." if left_out else "")

    @property
    def numbers(self) -> list[Entry]:
        return [entry for entry in self.entries if not entry.column.levels]

    def read(self, table: Table) -> tuple[Array, Array]:
        """Each record's numbers in their own units, and whether it is in each of the cells."""
        size, shapes = table.points.shape[0], self._shapes(0)
        numbers = np.empty((size, shapes["means"][1]), order="F")
        cells = np.zeros((size, shapes["counts"][1]), bool, order="F")
        outcomes = table.outcomes
        features = any(entry.column.role == "feature" for entry in self.entries)
        points = dense(table.points) if features else None
        for entry in self.entries:
            is_feature = entry.column.role == "feature"
            matrix = points if is_feature else outcomes
            assert matrix is not None
            values = matrix[:, entry.span].astype(float)
            present = values == 1 if entry.column.levels else values == values
            cells[:, entry.cells] = np.column_stack((present, ~present.any(axis=1)))
            if not entry.column.levels:
                own = entry.column.restored(values) if is_feature else values
                numbers[:, entry.number] = own[:, 0]
        return numbers, cells

    def empty(self, clusters: int) -> dict[str, Array]:
        return {
            name: np.zeros(shape, np.int64 if name in ("sizes", "counts") else np.float64)
            for name, shape in self._shapes(clusters).items()
        }

    def check(self, profile: Profile) -> None:
        """Of a profile that may come from anywhere, whose arrays are finite numbers."""
        expected = self.empty(np.size(profile.get("sizes", ())))
        forms = [{n: (a.dtype, a.shape) for n, a in each.items()} for each in (profile, expected)]
        if forms[0] != forms[1] or any(
            abs(array).max(initial=0) > 1e100
            or (array.dtype.kind == "i" and ((array < 0) | (array > 1e12)).any())
            for array in profile.values()
        ):
            raise InputError("its arrays do not fit the study; have the site make it again")

    def _shapes(self, clusters: int) -> dict[str, tuple[int, ...]]:
        numbers, cells = len(self.numbers), self.entries[-1].cells.stop if self.entries else 0
        return {
            "sizes": (clusters,),
            "counts": (clusters, cells),
            **dict.fromkeys(("means", "variances"), (clusters, numbers)),
            "count_noise": (1,),
            **dict.fromkeys(("sum_noise", "square_noise"), (numbers,)),
        }


def _with_ranges(study: Study) -> Iterator[tuple[Column, slice]]:
    """The features, whose range may have come from --bounds, and then the outcomes."""
    bounds = getattr(study.round().settings, "bounds", None)
    for column, span in study.columns.spans("feature"):
        if bounds and not column.levels:
            low, high = column.restored(np.array(bounds[span.start])).tolist()
            column = replace(column, low=low, high=high)
        yield column, span
    yield from study.columns.spans("outcome")
