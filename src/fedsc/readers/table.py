"""From paths to points: open the frames, draft the columns if none are declared, settle gaps."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy import sparse

from fedsc.errors import InputError
from fedsc.numerics.points import Array, Points, dense
from fedsc.readers.cells import is_gap
from fedsc.readers.columns import Columns
from fedsc.readers.doubts import repeated_ids
from fedsc.readers.draft import Draft
from fedsc.readers.fitting import Fitting
from fedsc.readers.formats import open_frame
from fedsc.readers.names import counted, listed
from fedsc.readers.options import ReadOptions
from fedsc.readers.source import Frame, explaining

_UNKNOWN_CLASSES = ("NA", "NaN", "nan")  # as R and NumPy write a gap


@dataclass(frozen=True)
class Table:
    points: Points  # the usable records
    usable: Array  # for each record, whether it is among the points
    ids: list[str]  # of each record
    features: list[str]  # the points' columns
    donors: Array | None  # of the usable records
    labels: Array | None  # of each record, as text; empty where the class is not known
    summary: str
    anndata_path: Path | None = None  # of the AnnData whose observations these records are
    sites: Array | None = None  # of the usable records
    turned: bool = False  # whether the file has its features in rows
    columns: Columns = field(default_factory=lambda: Columns(()))
    unclustered: Array | None = None  # outcomes and the like: as the points, but not transformed

    def spread(self, values: Array, missing: float) -> Array:
        """One value for each point -> one for each record."""
        spread = np.full(len(self.usable), missing, values.dtype)
        spread[self.usable] = values
        return spread


def read_table(
    path: Path,
    options: ReadOptions,
    columns: Columns | Sequence[str] | None = None,
    *,
    mixed: bool = False,
    private: bool = False,
    site_column: str | None = None,
) -> Table:
    """A user's file or folder, held against `columns`, or else against a draft of its own.

    `mixed` is for a table: words are categories, and gaps stay NaN. If `private`, no record changes
    how another is read, and the cells that `missing: mean` would fill stay NaN.
    """
    if columns is None:
        [table] = read_tables([path], options, mixed=mixed, site_column=site_column)
        return table
    columns = columns if isinstance(columns, Columns) else Columns(columns)
    with open_frame(path, options, columns, private) as frame:
        return _fitted(frame, columns, mixed, site_column)


def read_tables(
    paths: Sequence[Path],
    options: ReadOptions,
    columns: Columns | None = None,
    *,
    mixed: bool = False,
    shared: bool = False,
    site_column: str | None = None,
) -> Iterator[Table]:
    """Files with the same columns. A draft is of all if `mixed` or `shared`, else of the first."""
    drafted = [] if columns else paths[: None if mixed or shared else 1]
    if drafted:
        with ExitStack() as files:
            made = Draft(frames := _opened(files, drafted, options), mixed, shared, site_column)
            columns = settled(made, paths)
            tables = [_fitted(frame, columns, mixed, site_column) for frame in frames]
        for line in made.remarks:
            print(line)
        del frames
        yield from tables
    for path in paths[len(drafted) :]:
        yield read_table(path, options, columns, mixed=mixed, site_column=site_column)


def draft_columns(
    paths: Sequence[Path], options: ReadOptions, mixed: bool, shared: bool = False
) -> Draft:
    """A header alone, or a name on each line, will also do."""
    with ExitStack() as files:
        return Draft(_opened(files, paths, options), mixed, shared)


def settled(made: Draft, paths: Sequence[Path]) -> Columns:
    if made.doubts:
        where = f"{paths[0]}{' and the other files' * (len(paths) > 1)}"
        ending = "`fedsc columns FILE... --out columns.csv` drafts a declaration to start from"
        raise InputError("\n  ".join([f"{where}: is doubtful:", *made.doubts[:20], ending]))
    return made.columns


def _opened(files: ExitStack, paths: Sequence[Path], options: ReadOptions) -> list[Frame]:
    """The first file's names show where the others have theirs."""
    first = files.enter_context(open_frame(paths[0], options))
    known = Columns(filter(None, dict.fromkeys(first.names))) if first.named and paths[1:] else None
    return [first, *(files.enter_context(open_frame(path, options, known)) for path in paths[1:])]


def _fitted(frame: Frame, columns: Columns, mixed: bool, site_column: str | None) -> Table:
    reading, options = frame.reading, frame.reading.options
    with explaining(reading.path, reading.warnings):
        if not frame.records:
            raise InputError("has no records; check that it is the right file")
        fitting = Fitting(frame, columns, mixed)
        donors = fitting.role("donor", options.donor_column, "--donor-column")
        sites = fitting.role("site", site_column, "site_column")
        labels = fitting.role("label", options.label_column, "--label-column")
        given = fitting.role("id", options.id_column, "--id-column")
        given = fitting.match(given, bool(donors))
        whence, ids = _ids(given, fitting, bool(donors))
        points = fitting.matrix(columns.features)
        unclustered = fitting.matrix(columns.unclustered) if columns.unclustered else None
        fitting.encoder.finish(len(fitting.places))
        points, usable = _with_gaps_settled(points, fitting)
        donor_of = _groups("donor", donors, ids, usable)
        site_of = _groups("site", sites, ids, usable)
    facts = f"{counted(len(ids), 'record')}, {counted(len(columns.features), 'feature')}"
    facts += f", ids from {whence}"
    if donor_of is not None:
        facts += f", {counted(len(set(donor_of.tolist())), 'donor')}"
    turned = ["features in rows"] * frame.turned
    classes = None if labels is None else np.array(labels[1], str)
    if classes is not None:
        classes[np.isin(classes, _UNKNOWN_CLASSES)] = ""
    return Table(
        points,
        usable,
        ids,
        columns.names,
        donor_of,
        classes,
        "; ".join([f"{reading.path}: {facts}", *turned, *reading.notes]),
        frame.anndata_path,
        site_of,
        frame.turned,
        columns,
        None if unclustered is None else np.array(dense(unclustered[usable]), float),
    )


def _ids(
    column: tuple[str, list[str]] | None, fitting: Fitting, donors: bool
) -> tuple[str, list[str]]:
    """What the ids were taken from, and the ids."""
    frame = fitting.frame
    if column:
        name, ids = column
        whence = (
            (f"column {name!r}" if frame.named else name) if name else "the unnamed first column"
        )
    elif frame.ids:
        whence, ids = frame.ids
    else:
        return "the row numbers", list(map(str, range(frame.records)))
    repeats = not donors and len({*ids} - {""}) < len(ids) - ids.count("")
    if repeats and fitting.mixed and column:
        fitting.encoder.faults.append(repeated_ids(column[0]))
    elif repeats or "" in ids:
        frame.reading.warnings.append(
            f"some ids from {whence} are repeated or empty; the labels keep the records' order"
        )
    return whence, ids


def _groups(
    what: str, column: tuple[str, list[str]] | None, ids: list[str], usable: Array
) -> Array | None:
    """Spellings that differ only in case or spaces are one group, which errs on the safe side."""
    if column is None:
        return None
    codes = np.array(["".join(name.split()).casefold() for name in column[1]], str)
    unknown = np.isin(codes, list(filter(is_gap, set(codes.tolist())))) & usable
    if unknown.any():
        raise InputError(
            f"the record {ids[int(np.argmax(unknown))]!r} has no {what}; fill in the {what} column"
        )
    return codes[usable]


def _with_gaps_settled(points: Points, fitting: Fitting) -> tuple[Points, Array]:
    """The points as the method is to get them, and which records they are."""
    frame, reading, features = fitting.frame, fitting.reading, fitting.columns.features
    missing, usable = reading.options.missing, np.ones(frame.records, bool)
    points = points if sparse.issparse(points) else np.ascontiguousarray(points)
    values = points.data if sparse.issparse(points) else points.reshape(-1)
    if not fitting.may_have_gaps or not len(gaps := np.flatnonzero(np.isnan(values))):
        return points, usable
    if sparse.issparse(points):
        rows, places = np.searchsorted(points.indptr, gaps, "right") - 1, points.indices[gaps]
    else:
        rows, places = np.divmod(gaps, points.shape[1])
    owners = [column for column in features for _ in column.names]
    seen = frame.records - np.bincount(places, minlength=len(owners))
    # Under privacy, one record's value must not decide what becomes of the others' gaps.
    measured = np.array([c.name in fitting.places for c in owners]) if reading.private else seen > 0
    count = round(np.array([1 / len(column.names) for column in owners])[places].sum())
    note = f"{counted(count, 'gap')} in {counted(np.count_nonzero(np.bincount(rows)), 'record')}"
    if missing == "unassigned":
        usable[rows[measured[places]]] = False
    elif missing == "zero" or (missing == "mean" and not reading.private):
        values[gaps] = 0
        # Summed in order of size, so that the order of the rows cannot change the rounding.
        totals = (
            points.sum(axis=0) if sparse.issparse(points) else np.sort(points, axis=0).sum(axis=0)
        )
        fill = totals / seen.clip(1)
        fill = (
            np.array([c.transformed(np.zeros(())) for c in owners]) if missing == "zero" else fill
        )
        kept = np.isinf(fill) | ~measured | [fitting.mixed and bool(c.levels) for c in owners]
        values[gaps] = np.where(kept, np.nan, fill)[places]
        note += f", filled with {missing}"
    left = np.isnan(values[gaps]) & usable[rows]
    if left.any() and not fitting.mixed and not (missing == "mean" and reading.private):
        names = list(dict.fromkeys(owners[place].name for place in np.unique(places[left])))
        place = frame.place(rows[left][0], fitting.places[owners[places[left][0]].name])
        fix = "leave out a column that is empty"
        if missing == "error":
            fix = "correct them, or give --missing zero, --missing mean or --missing unassigned"
        raise InputError(
            f"{place} has no value ({note}, in {listed(names)}). Only --kind table takes gaps as "
            f"they are; else {fix}"
        )
    if fitting.mixed:
        usable &= np.bincount(rows[left], minlength=len(usable)) < len(owners)
    if not usable.any():
        raise InputError("every record has a gap; try --missing mean, or --kind table")
    reading.notes.append(
        note + f", {np.count_nonzero(~usable):,} left unassigned" * (not usable.all())
    )
    return (points if usable.all() else points[usable]), usable
