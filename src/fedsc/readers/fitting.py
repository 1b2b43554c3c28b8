"""Holding a frame against the declared columns."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from fedsc.errors import InputError
from fedsc.numerics.points import Array, Points, dense
from fedsc.readers import doubts
from fedsc.readers.cells import number
from fedsc.readers.columns import Column, Columns
from fedsc.readers.encoding import declare, encode
from fedsc.readers.names import counted, find_all, listed, loose, named_like_donor, numbered_names
from fedsc.readers.source import Frame, as_text, cell_text

_MOST_FAULTS = 20


@dataclass
class Fitting:
    """Hands out a frame's columns, and gathers all faults before it refuses the file."""

    frame: Frame
    columns: Columns
    mixed: bool  # whether this is a table, whose columns have their own units, and may be lacking
    faults: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.reading, self.options = self.frame.reading, self.frame.reading.options
        self.free = dict(enumerate(self.frame.names))
        self.places: dict[str, int] = {}  # of the declared columns that the frame has
        self.kept = {c for name in self.options.keep_columns for c in self.frame.find(name)}
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._unfit_rows: Counter[int] = Counter()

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
        found = frame.find(name) or find_all(frame.names, [name])[0]
        if len(found) > 1:
            raise InputError(f"has {len(found)} columns named {name!r}; rename all but one")
        if found:
            self.free.pop(found[0], None)
            return frame.names[found[0]], frame.text(found[0])
        if required:
            raise frame.no_such_column(name, flag)
        return None

    def match(self) -> None:
        """Find the features and outcomes, once the options have taken their columns."""
        frame, wanted = self.frame, [own.name for own in self.columns.features]
        self._skip([c for name in self.options.ignore_columns for c in frame.find(name)], "ignored")
        names = [self.free.get(column, "") for column in range(len(frame.names))]
        declared = [*wanted, *(own.name for own in self.columns.outcomes)]
        found = dict(zip(declared, find_all(names, declared), strict=True))
        is_numbered = wanted == numbered_names(len(wanted)) and not all(found.values())
        is_pixels = wanted[0].startswith("pixel_") and names[0].startswith("pixel_")
        if is_numbered or not (frame.named or is_pixels):
            return
        uses = Counter(own[0] for own in found.values() if own)
        if twice := [n for n, own in found.items() if own and (own[1:] or uses[own[0]] > 1)]:
            raise InputError(
                f"has more than one column for the feature{'s' * (len(twice) > 1)} "
                f"{listed(twice, 10)}; rename them, leave them out with --ignore-columns, or take "
                "other names with --feature-column (in 10x data, `id`)"
            )
        self.places = {name: own[0] for name, own in found.items() if own}
        for column in self.places.values():
            del self.free[column]
        self._refuse_or_note_lacking([name for name in wanted if not found[name]], len(wanted))

    def ids(self, given: tuple[str, list[str]] | None, donors: bool) -> tuple[str, list[str]]:
        """What the ids were taken from, and the ids."""
        frame = self.frame
        if given is None and frame.ids is None:
            at = doubts.likely_ids(frame, self.free.keys() - self.kept, self.mixed and not donors)
            given = None if at is None else (self.free.pop(at), frame.text(at))
        if given is None:
            whence, ids = frame.ids or ("the row numbers", list(map(str, range(frame.records))))
        else:
            name, ids = given
            whence = f"column {name!r}" if frame.named else name
            whence = whence if name else "the unnamed first column"
        distinct = set(ids)
        repeats = len(distinct - {""}) < len(ids) - ids.count("")
        if repeats and self.mixed and not donors and given:
            self.faults.append(doubts.repeated_ids(given[0]))
        elif (repeats and not donors) or "" in distinct:
            self.reading.warnings.append(
                f"some ids from {whence} are repeated or empty; the labels keep the records' order"
            )
        return whence, ids

    def finish_matching(self, donors: bool) -> None:
        """Without names, the features are what is left. With names, what is left is no feature."""
        frame = self.frame
        for name in (
            () if donors else filter(named_like_donor, [*frame.annotations, *self.free.values()])
        ):
            own = frame.annotations.get(name)
            text = frame.text(frame.names.index(name)) if own is None else as_text(own)
            if len(set(text)) < frame.records:
                self.reading.warnings.append(
                    f"several records share a value of {name!r}; give --donor-column to count "
                    "donors, not records, towards min_cluster_size"
                )
        for column in [column for column, name in self.free.items() if not name]:
            if column and len(rows := np.flatnonzero(np.isfinite(frame.numbers(column)))):
                raise InputError(  # the header may have shifted
                    f"{frame.place(rows[0], column)} holds a number, but the column has no name; "
                    f"name it, or give --ignore-columns {column + 1}"
                )
            del self.free[column]
            self.reading.notes.append("skipped an unnamed column")
        if not self.places:
            self._match_by_position()
        others = [own.name for own in self.columns if own.role != "feature"]
        self._skip([c for name in others for c in frame.find(name)], "ignored")
        self._skip(list(self.free), "ignored extra")

    def matrix(self, role: str) -> Points:
        """Of the features, transformed, or of the outcomes. NaN is a gap."""
        frame, spans = self.frame, self.columns.spans(role)
        places = [self.places.get(column.name, -1) for column, _ in spans]
        taken = np.repeat(places, [span.stop - span.start for _, span in spans])
        points = frame.values
        if not np.array_equal(taken, np.arange(len(frame.names))):
            points = points[:, taken] if sparse.issparse(points) else _columns_of(points, taken)
        odd = _not_finite(points, only_infinite=frame.cells is None)
        closer = [
            (column, span, at)
            for (column, span), at in zip(spans, places, strict=True)
            if at < 0 or odd[span.start] or not column.is_plain
        ]
        if closer:
            points = np.array(dense(points), order="F")
        for column, span, at in closer:
            points[:, span] = np.nan if at < 0 else self._read(at, column)
        if role == "feature" or self.mixed:
            self._doubt_far_values(points, spans)
        for column, span, _ in closer if role == "feature" else ():
            points[:, span] = column.transformed(points[:, span])
        return points

    def refuse_faults(self) -> None:
        faults = self.faults
        width = max(4, len(self.places))
        rows = [row for row, count in self._unfit_rows.items() if 2 * count >= width]
        if 0 < len(rows) < min(5, self.frame.records / 2):
            place = self.frame.place(rows[0], 0).partition(",")[0]
            faults = [f"{place} is no record: its cells do not fit their columns; remove it"]
        if len(faults) > 1:
            more = [f"and {len(faults) - _MOST_FAULTS:,} more"] * (len(faults) > _MOST_FAULTS)
            raise InputError(
                "\n  ".join([f"has {len(faults)} faults:", *faults[:_MOST_FAULTS], *more])
            )
        if faults:
            raise InputError(faults[0])
        for what, counts in self._counts.items():
            if names := list(+counts):
                self.reading.notes.append(f"read {counts.total():,} {what} in {listed(names, 3)}")

    def _read(self, at: int, column: Column) -> Array:
        encoded = encode(self.frame, at, column)
        for what, count in encoded.counts.items():
            self._counts[what][column.name] += count
        for rows, text in encoded.faults:
            self._unfit_rows.update(rows[:5].tolist())
            self._fault(at, rows, text)
        return encoded.values

    def _fault(self, at: int, rows: Array, text: str) -> None:
        word = self.frame.words(at, rows[:1])[0][0]
        more = f" ({len(rows):,} such cells)" * (len(rows) > 1)
        self.faults.append(f"{self.frame.place(rows[0], at)} holds {word!r:.40}{more}, {text}")

    def _doubt_far_values(self, points: Points, spans: list[tuple[Column, slice]]) -> None:
        """A declared range says which values are real."""
        overall = [] if self.mixed else doubts.far_in_one_unit(points)
        for column, span in (
            spans if overall or (self.mixed and not sparse.issparse(points)) else ()
        ):
            at = self.places.get(column.name)
            if (
                at is None
                or column.levels
                or at in self.kept
                or len(self.faults) > 2 * _MOST_FAULTS
            ):
                continue
            values = dense(points[:, span]).ravel()
            far = (
                [own for own in overall if own in values] if overall else doubts.far_values(values)
            )
            far = [own for own in far if not self._is_limit(at, values == own)]
            middle = np.nanmedian(values[~np.isin(values, far)]) if far else 0
            if far := [v for v in far if (column.low if v < middle else column.high) is None]:
                fix = declare(column, missing=(*column.missing, *map(cell_text, far)))
                self._fault(
                    at,
                    np.flatnonzero(np.isin(values, far)),
                    "which repeats far outside the rest. If it is real, declare a low and a high, "
                    f"or give --keep-columns {column.name!r}. If it is a code for a gap, {fix}",
                )

    def _is_limit(self, at: int, cells: Array) -> bool:
        found = number(self.frame.words(at, np.flatnonzero(cells)[:1])[0][0])
        return bool(found and found.is_limit)

    def _refuse_or_note_lacking(self, lacking: list[str], wanted: int) -> None:
        if gone := [own.name for own in self.columns.outcomes if own.name not in self.places]:
            self.reading.notes.append(f"lacks the outcome{'s' * (len(gone) > 1)} {listed(gone)}")
        if not lacking:
            return
        problem = (
            f"lacks {len(lacking):,} of the {counted(wanted, 'feature')}: {listed(lacking, 10)}"
        )
        declared = {loose(column.name) for column in self.columns}
        extra = [name for name in self.free.values() if loose(name) not in declared]
        if self.mixed and (pair := doubts.similar_names(lacking, extra)):
            raise InputError(
                f"{problem}. If its column {pair[1]!r} is {pair[0]!r}, rename it; if not, give "
                f"--ignore-columns {pair[1]!r}"
            )
        if self.mixed and 2 * len(lacking) <= wanted:
            self.reading.warnings.append(f"{problem}, so they are gaps in all its records")
            return
        hint = "if the first file has its features in rows, give --features-in-rows"
        if len(lacking) < wanted:
            hint = (
                "to use only what all files share, give --shared-features to `fedsc cluster`, or "
                "each file to `study init --features-from`"
            )
        raise InputError(f"{problem}; add or rename them; {hint}")

    def _match_by_position(self) -> None:
        frame, wanted = self.frame, [column.name for column in self.columns.features]
        if len(self.free) > len(wanted) and frame.cells is not None:
            worded = [c for c in self.free if not any(map(number, frame.words(c)[0][:20]))]
            if not self.reading.private:  # there, only the site says which columns count
                self._skip(worded, "skipped non-numeric")
        if len(self.free) != len(wanted):
            raise InputError(
                f"has {counted(len(self.free), 'feature')}, but {len(wanted):,} are expected, and "
                "there are no names to match them by; check the columns, or give --id-column, "
                "--ignore-columns or --features-in-rows"
            )
        self.places, self.free = dict(zip(wanted, self.free, strict=True)), {}
        if frame.named or wanted != numbered_names(len(wanted)):
            self.reading.notes.append("features matched by position")
        if frame.named:
            self.reading.warnings.append(
                "the features were taken from a file without names, so this file's names are not "
                "used; make sure that its columns are in the same order"
            )

    def _skip(self, columns: list[int], how: str) -> None:
        if names := [self.free.pop(column) for column in columns if column in self.free]:
            what = "row" if self.frame.turned else "column"
            self.reading.notes.append(f"{how} {what}{'s' * (len(names) > 1)} {listed(names, 12)}")


def _columns_of(points: Array, taken: Array) -> Array:
    """Without a copy if they are a run."""
    is_run = taken[0] >= 0 and (np.diff(taken) == 1).all()
    return points[:, taken[0] : taken[-1] + 1] if is_run else points[:, taken]


def _not_finite(points: Points, only_infinite: bool) -> Array:
    """For each column, whether it has such a value."""
    if sparse.issparse(points):
        return np.bincount(points.indices[np.isinf(points.data)], minlength=points.shape[1]) > 0
    return np.isinf(points).any(axis=0) if only_infinite else ~np.isfinite(points).all(axis=0)
