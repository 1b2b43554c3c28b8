"""Holding a frame against the declared columns."""

from difflib import get_close_matches

import numpy as np
from scipy import sparse

from fedsc.errors import InputError
from fedsc.numerics.points import Array, Points, dense
from fedsc.readers import doubts
from fedsc.readers.cells import number
from fedsc.readers.columns import Column, Columns
from fedsc.readers.encoding import Encoder, declare
from fedsc.readers.names import counted, find_all, listed, loose, named_like_donor, numbered_names
from fedsc.readers.source import Frame, as_text, cell_text


class Fitting:
    """Hands out a frame's columns. If `mixed`, they have their own units, and may be lacking."""

    def __init__(self, frame: Frame, columns: Columns, mixed: bool) -> None:
        self.frame, self.columns, self.mixed = frame, columns, mixed
        self.reading, self.options = frame.reading, frame.reading.options
        self.encoder = Encoder(frame)
        self.free = dict(enumerate(frame.names))
        self.places: dict[str, int] = {}  # of the declared columns that the frame has
        self.kept = {c for name in self.options.keep_columns for c in frame.find(name)}
        self.may_have_gaps = False

    def role(self, role: str, name: str | None, flag: str) -> tuple[str, list[str]] | None:
        """The name and text of the column that an option, or else the declaration, gives a role."""
        frame, required = self.frame, name is not None or role == "donor"
        if role == "id":  # formats with ids of their own may be mixed with tables
            required &= frame.cells is not None and frame.named and frame.ids is None
        if name is None and (declared := self.columns.having(role)):
            name, flag = declared[0].name, f"the study's {role}s"
        if name is None:
            return None
        for other in [name, *frame.annotations]:
            if other in frame.annotations and loose(other) == loose(name):
                return other, as_text(frame.annotations[other])
        if len(found := frame.find(name)) > 1:
            raise InputError(f"has {len(found)} columns named {name!r}; rename all but one")
        if found:
            self.free.pop(found[0], None)
            return frame.names[found[0]], frame.text(found[0])
        if required:
            raise frame.no_such_column(name, flag)
        return None

    def match(
        self, ids: tuple[str, list[str]] | None, donors: bool
    ) -> tuple[str, list[str]] | None:
        """Find the declared columns among those that are left. Returns the ids."""
        frame, wanted = self.frame, [own.name for own in self.columns.features]
        self._skip([c for name in self.options.ignore_columns for c in frame.find(name)], "ignored")
        is_numbered = wanted[0] == "feature 1" and wanted == numbered_names(len(wanted))
        is_pixels = wanted[0].startswith("pixel_") and frame.names[0].startswith("pixel_")
        if is_pixels or (frame.named and (not is_numbered or {*wanted} <= {*frame.names})):
            self._match_by_name(wanted)
        if ids is None:
            at = doubts.likely_ids(frame, self.free.keys() - self.kept, self.mixed and not donors)
            ids = None if at is None else (self.free.pop(at), frame.text(at))
        if not donors:
            self._point_out_donors()
        self._skip_unnamed()
        if not self.places:
            self._match_by_position(wanted, is_numbered)
        others = [own.name for own in self.columns if own.role != "feature"]
        self._skip([c for name in others for c in frame.find(name)], "ignored")
        self._skip(list(self.free), "ignored extra")
        return ids

    def matrix(self, columns: list[Column]) -> Points:
        """Of the features, transformed, or of the unclustered columns. NaN is a gap."""
        frame, role = self.frame, columns[0].role
        places = [self.places.get(column.name, -1) for column in columns]
        widths = [len(column.levels) or 1 for column in columns]
        starts, points = np.cumsum([0, *widths]), _taken(frame.values, np.repeat(places, widths))
        low, high = doubts.extremes(points)
        unread = ~np.isfinite(low) | ~np.isfinite(high)
        self.may_have_gaps |= bool(unread.any())
        if unread.any() and frame.cells is None:  # a matrix's NaN is plainly a gap
            unread = (abs(points) == np.inf).sum(axis=0) > 0
        is_plain = np.array([column.is_plain for column in columns]) & np.greater(places, -1)
        unread = np.broadcast_to(unread, points.shape[1])[starts[:-1]]
        if closer := np.flatnonzero(unread | ~is_plain).tolist():
            points, self.may_have_gaps = np.array(dense(points), order="F"), True
        for c in closer:
            values = np.nan if places[c] < 0 else self.encoder.encode(places[c], columns[c])
            points[:, starts[c] : starts[c + 1]] = values
        if self.mixed and not sparse.issparse(points):
            for column, start in zip(columns, starts, strict=False):
                self._doubt(column, points[:, start], doubts.far_values(points[:, start]))
        elif role == "feature" and not self.mixed:
            ends = doubts.extremes(points, skip_gaps=True) if self.may_have_gaps else (low, high)
            if far := doubts.far_in_one_unit(points, *ends):
                holds = np.any([(points == value).sum(axis=0) for value in far], axis=0)
                for c in np.flatnonzero(holds[starts[:-1]]).tolist():
                    if not self.encoder.has_enough_faults:
                        self._doubt(columns[c], dense(points[:, [starts[c]]]).ravel(), far)
        for c in closer if role == "feature" else ():
            points[:, starts[c]] = columns[c].transformed(points[:, starts[c]])
        return points

    def _doubt(self, column: Column, values: Array, far: list[float]) -> None:
        """Refuse the far values, unless a declared range says that they are real, or `<` does."""
        at = self.places.get(column.name)
        if at is None or at in self.kept or column.levels:
            return
        far = [v for v in far if v in values and not self.encoder.is_limit(at, values == v)]
        middle = np.nanmedian(values[~np.isin(values, far)]) if far else 0
        if far := [v for v in far if (column.low if v < middle else column.high) is None]:
            fix = declare(column, missing=(*column.missing, *map(cell_text, far)))
            self.encoder.fault(
                at,
                np.isin(values, far),
                "which repeats far outside the rest. If it is real, declare a low and a high, "
                f"or give --keep-columns {column.name!r}. If it is a code for a gap, {fix}",
            )

    def _match_by_name(self, wanted: list[str]) -> None:
        names = [self.free.get(column, "") for column in range(len(self.frame.names))]
        unclustered = [column.name for column in self.columns.unclustered]
        self.places, twice = find_all(names, wanted + unclustered)
        if twice:
            raise InputError(
                f"has more than one column for the feature{'s' * (len(twice) > 1)} "
                f"{listed(twice, 10)}; rename them, leave them out with --ignore-columns, or take "
                "other names with --feature-column (in 10x data, `id`)"
            )
        for column in self.places.values():
            del self.free[column]
        if gone := [name for name in unclustered if name not in self.places]:
            self.reading.notes.append(f"lacks the column{'s' * (len(gone) > 1)} {listed(gone)}")
        if not (lacking := [name for name in wanted if name not in self.places]):
            return
        problem = f"lacks {len(lacking):,} of the {counted(len(wanted), 'feature')}: " + listed(
            lacking, 10
        )
        if not self.mixed or 2 * len(lacking) > len(wanted):
            hint = "if the first file has its features in rows, give --features-in-rows"
            if len(lacking) < len(wanted):
                hint = (
                    "to use only what all files share, give --shared-features to `fedsc cluster`, "
                    "or each file to `study init --features-from`"
                )
            raise InputError(f"{problem}; add or rename them; {hint}")
        extra = {*self.free.values()} - {column.name for column in self.columns}
        for name in lacking:
            for other in get_close_matches(name, extra, n=1, cutoff=0.85):
                raise InputError(
                    f"{problem}. If its column {other!r} is {name!r}, rename it; if not, give "
                    f"--ignore-columns {other!r}"
                )
        self.reading.warnings.append(
            f"{problem}, so they are gaps in all its records; if it has other names for them, "
            "rename them"
        )

    def _match_by_position(self, wanted: list[str], is_numbered: bool) -> None:
        frame = self.frame
        # Under privacy, only the site says which columns count.
        if len(self.free) > len(wanted) and frame.cells and not self.reading.private:
            worded = [c for c in self.free if not any(map(number, frame.words(c)[0][:20]))]
            self._skip(worded, "skipped non-numeric")
        if len(self.free) != len(wanted):
            raise InputError(
                f"has {counted(len(self.free), 'feature')}, but {len(wanted):,} are expected, and "
                "there are no names to match them by; check the columns, or give --id-column, "
                "--ignore-columns or --features-in-rows"
            )
        self.places, self.free = dict(zip(wanted, self.free, strict=True)), {}
        if frame.named or not is_numbered:
            self.reading.notes.append("features matched by position")
        if frame.named:
            self.reading.warnings.append(
                "the features were taken from a file without names, so this file's names are not "
                "used; make sure that its columns are in the same order"
            )

    def _point_out_donors(self) -> None:
        frame = self.frame
        for name in filter(named_like_donor, [*frame.annotations, *self.free.values()]):
            own = frame.annotations.get(name)
            text = frame.text(frame.names.index(name)) if own is None else as_text(own)
            if len(set(text)) < frame.records:
                self.reading.warnings.append(
                    f"several records share a value of {name!r}; give --donor-column to count "
                    "donors, not records, towards min_cluster_size"
                )

    def _skip_unnamed(self) -> None:
        for column in [column for column, name in self.free.items() if not name]:
            if column and len(rows := np.flatnonzero(np.isfinite(self.frame.numbers(column)))):
                raise InputError(  # the header may have shifted
                    f"{self.frame.place(rows[0], column)} holds a number, but the column has no "
                    f"name; name it, or give --ignore-columns {column + 1}"
                )
            del self.free[column]
            self.reading.notes.append("skipped an unnamed column")

    def _skip(self, columns: list[int], how: str) -> None:
        if names := [self.free.pop(column) for column in columns if column in self.free]:
            what = "row" if self.frame.turned else "column"
            self.reading.notes.append(f"{how} {what}{'s' * (len(names) > 1)} {listed(names, 12)}")


def _taken(points: Points, columns: Array) -> Points:
    """Without a copy if they are a run."""
    if columns[0] < 0 or (np.diff(columns) != 1).any():
        return points[:, columns]
    return points if len(columns) == points.shape[1] else points[:, columns[0] : columns[-1] + 1]
