"""From a path to points: choose the reader, give the columns their roles, deal with gaps."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np
from scipy import sparse

from fedsc.errors import InputError, warn
from fedsc.numerics.points import Array, Points
from fedsc.readers.names import counted, files_in, listed
from fedsc.readers.options import ReadOptions
from fedsc.readers.roles import Roles
from fedsc.readers.source import Reading, Source

READERS = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".tab", ".dat", ".gct"), "delimited"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "workbook"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".npy", ".npz", ".h5", ".hdf5", ".h5ad", ".zarr"), "arrays"),
    ".mat": "matlab",
    ".mtx": "tenx",
}
IMAGES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".pgm", ".ppm", ".webp"}
_UNKNOWN_CLASSES = ("NA", "NaN", "nan")  # as R and NumPy write a gap


@dataclass(frozen=True)
class Table:
    points: Points  # the usable records
    usable: Array  # for each record, whether it is among the points
    ids: list[str]  # of each record
    features: list[str]
    donors: Array | None  # of the usable records
    labels: Array | None  # of each record, as text; empty where the class is not known
    summary: str
    anndata_path: Path | None = None  # of the AnnData whose observations these records are
    sites: Array | None = None  # of the usable records
    turned: bool = False  # whether the file has its features in rows

    def spread(self, values: Array, missing: float) -> Array:
        """One value for each point -> one for each record."""
        spread = np.full(len(self.usable), missing, values.dtype)
        spread[self.usable] = values
        return spread


def read_table(
    path: Path,
    options: ReadOptions,
    features: Sequence[str] | None = None,
    keep_gaps: bool = False,
    site_column: str | None = None,
) -> Table:
    """A user's file or folder. With `features`, the points have just those, in that order.

    With `keep_gaps`, the cells that `missing: mean` would fill from other records are NaN.
    """
    with _opened(Path(path), options, features) as roles:
        if not roles.source.records:
            raise InputError("has no records; check that it is the right file")
        missing = "gap" if keep_gaps and options.missing == "mean" else options.missing
        return _assemble(path, roles, missing, site_column)


def read_feature_names(path: Path, options: ReadOptions) -> tuple[list[str], str]:
    """The features and a summary line. A header alone, or a list of names, will also do."""
    with _opened(path, options, None) as roles:
        table = _assemble(path, roles, options.missing)
    return table.features, table.summary


def shared_features(paths: Sequence[Path], options: ReadOptions) -> tuple[list[str], str]:
    """The features that all the files have, in the first's order, and lines on what was dropped."""
    if len(paths) == 1:
        features, summary = read_feature_names(paths[0], options)
        return features, f"Read {summary}"
    offered: dict[Path, list[str]] = {}
    shared: list[str] = []
    for path in paths:
        known = offered.get(paths[0])
        with _opened(path, options, known) as roles:
            roles.column(options.donor_column, "--donor-column", required=False)
            roles.column(options.label_column, "--label-column", required=False)
            roles.ids()
            offered[path] = roles.offered_features()
            own = set(offered[path])
            shared = [name for name in shared or offered[path] if name in own]
            if not shared:
                raise InputError(
                    f"has none of the features of the files before it, such as "
                    f"{listed(known or [], 3)}; check --features-in-rows and --feature-column"
                )
    lines, kept = [f"The {len(paths)} files share {counted(len(shared), 'feature')}"], set(shared)
    for path, names in offered.items():
        if dropped := [name for name in names if name not in kept]:
            lines.append(
                f"{path}: dropped {len(dropped):,} of {len(names):,}: {listed(dropped, 10)}"
            )
    return shared, "\n".join(lines)


@contextmanager
def _opened(path: Path, options: ReadOptions, features: Sequence[str] | None) -> Iterator[Roles]:
    """The file's columns. Errors and warnings, also those from within the block, name the file."""
    reading = Reading(options, features)
    try:
        with reading.files:
            yield Roles(_read_source(path, reading), reading)
    except InputError as error:
        raise InputError(". Also, ".join([f"{path}: {error}", *reading.warnings])) from None
    for warning in dict.fromkeys(reading.warnings):
        warn(f"{path}: {warning}")


def _reader(path: Path, reading: Reading) -> tuple[str, Path]:
    """The module that reads the path, and what it is to read."""
    if not path.exists():
        raise InputError("no such file or folder; check the path")
    if not path.is_dir():
        if reader := READERS.get(Path(path.name.lower().removesuffix(".gz")).suffix):
            return reader, path
        raise InputError(
            f"its format is not known from its name; give one of {', '.join(READERS)}, or a folder "
            "of 10x data, Parquet files or images"
        )
    if any((path / name).exists() for name in ("zarr.json", ".zgroup", ".zarray")):
        return "arrays", path
    files = files_in(path)
    tenx = [file for file in files if file.name.endswith(("matrix.mtx", "matrix.mtx.gz"))]
    if tenx := [file for file in tenx if len(file.parts) == 1] or tenx:
        # Cell Ranger 2 has a folder for each genome.
        found = {str(f).removesuffix(".gz").removesuffix("/matrix.mtx"): f for f in tenx[::-1]}
        return "tenx", path / found[reading.choose("matrix", sorted(found))]
    parts = sum(READERS.get(file.suffix.lower()) == "parquet" for file in files)
    images = sum(file.suffix.lower() in IMAGES for file in files)
    return "parquet" if parts > images else "image_folder", path


def _read_source(path: Path, reading: Reading) -> Source:
    reader, path = _reader(path, reading)
    module = import_module(f"fedsc.readers.{reader}")
    try:
        return module.read(path, reading)
    except (InputError, ImportError):
        raise
    except PermissionError:
        raise InputError("permission denied; give a file that you can read") from None
    except MemoryError:
        raise InputError("does not fit in memory; select features, or split the site") from None
    except Exception as error:  # each library has its own errors for a damaged file
        raise InputError(
            f"is damaged, or not what its name says ({str(error) or type(error).__name__:.200}); "
            "save or copy it again"
        ) from error


def _assemble(path: Path, roles: Roles, missing: str, site_column: str | None = None) -> Table:
    source, options = roles.source, roles.options
    donors = roles.column(options.donor_column, "--donor-column")
    sites = roles.column(site_column, "site_column")
    labels = roles.column(options.label_column, "--label-column")
    whence, ids = roles.ids()
    columns, names = roles.feature_columns()
    points, usable, gaps = _without_gaps(source, columns, missing)
    donor_of, site_of = _groups("donor", donors, ids, usable), _groups("site", sites, ids, usable)
    if len(set(ids)) < len(ids) or "" in ids:
        roles.warnings.append(
            f"some ids from {whence} are repeated or empty; the labels keep the records' order"
        )
    facts = f"{counted(len(ids), 'record')}, {counted(len(names), 'feature')}, ids from {whence}"
    if donor_of is not None:
        facts += f", {counted(len(set(donor_of.tolist())), 'donor')}"
    turned = ["features in rows"] * source.turned
    summary = "; ".join([f"{path}: {facts}", *turned, *roles.notes, *gaps])
    classes = None if labels is None else np.array(labels, str)
    if classes is not None:
        classes[np.isin(classes, _UNKNOWN_CLASSES)] = ""
    others = source.anndata_path, site_of, source.turned
    return Table(points, usable, ids, names, donor_of, classes, summary, *others)


def _groups(what: str, names: list[str] | None, ids: list[str], usable: Array) -> Array | None:
    """Spellings that differ only in case or spaces are one group, which errs on the safe side."""
    if names is None:
        return None
    codes = np.array(["".join(name.split()).casefold() for name in names], str)
    unknown = np.isin(codes, ("", "na", "n/a", "#n/a", "nan", "null", "none")) & usable
    if unknown.any():
        raise InputError(
            f"the record {ids[int(np.argmax(unknown))]!r} has no {what}; fill in the {what} column"
        )
    return codes[usable]


def _without_gaps(source: Source, columns: Array, missing: str) -> tuple[Points, Array, list[str]]:
    """The points, which records they are, and a note on what was done."""
    points = source.numbers(columns)
    usable = np.ones(source.records, bool)
    if sparse.issparse(points):
        points.sum_duplicates()
        values = points.data
        gaps = np.flatnonzero(~np.isfinite(values))
        rows, places = np.searchsorted(points.indptr, gaps, "right") - 1, points.indices[gaps]
    else:
        points = np.ascontiguousarray(points)
        values = points.reshape(-1)
        gaps = np.flatnonzero(~np.isfinite(values))
        rows, places = np.divmod(gaps, len(columns))
    if not len(gaps):
        return points, usable, []
    if missing == "error":
        row, column = int(rows[0]), int(columns[places[0]])
        cell = source.text(column)[row]
        what = f"holds {cell!r:.40}, which is not a usable number" if cell else "has no value"
        others = f" ({len(gaps):,} such cells in all)" if len(gaps) > 1 else ""
        fix = "correct it, or give --missing zero, --missing mean or --missing unassigned"
        if 2 * np.count_nonzero(places == places[0]) > source.records:
            fix += "; if the column is no feature, give --ignore-columns"
        raise InputError(f"{source.place(row, column)} {what}{others}; {fix}")
    affected = counted(len(np.unique(rows)), "record")
    if missing == "unassigned":
        usable[rows] = False
        if not usable.any():
            raise InputError("every record has an empty or non-numeric cell; try --missing mean")
        return points[usable], usable, [f"left {affected} with gaps unassigned"]
    if missing == "gap":
        values[gaps] = np.nan
        return points, usable, [f"{counted(len(gaps), 'empty cell')} in {affected}"]
    values[gaps] = 0
    if missing == "mean":
        present = source.records - np.bincount(places, minlength=len(columns))
        values[gaps] = (points.sum(axis=0) / np.maximum(present, 1))[places]
    return points, usable, [f"filled {counted(len(gaps), 'cell')} of {affected} with {missing}"]
