"""From a path to a frame. The name of a file decides how it is read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from fedsc.errors import InputError, warn
from fedsc.readers.columns import Columns
from fedsc.readers.names import files_in, loose
from fedsc.readers.options import ReadOptions
from fedsc.readers.source import Frame, Reading, explaining

READERS = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".tab", ".dat", ".gct"), "delimited"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "workbook"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".sav", ".zsav", ".por", ".dta", ".sas7bdat", ".xpt"), "statistics"),
    **dict.fromkeys((".npy", ".npz", ".h5", ".hdf5", ".h5ad", ".loom", ".zarr"), "arrays"),
    ".mat": "matlab",
    ".mtx": "tenx",
}
IMAGES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".pgm", ".ppm", ".webp"}


@contextmanager
def open_frame(
    path: Path, options: ReadOptions, columns: Columns | None = None, private: bool = False
) -> Iterator[Frame]:
    """The `columns` that are expected help to find the header, and the way that a table lies."""
    reading = Reading(Path(path), options, columns, private)
    with reading.files:
        with explaining(path, reading.warnings):
            reader, file = _reader(reading.path, reading)
            frame = import_module(f"fedsc.readers.{reader}").read(file, reading)
        yield frame
    for warning in dict.fromkeys(reading.warnings):
        warn(f"{path}: {warning}")


def read_rows(path: Path, fields: Sequence[str]) -> list[tuple[int, dict[str, str]]]:
    """Of a small table of settings: each row's number, and its cells by their loose headings."""
    reading = Reading(path, ReadOptions.parse({}), Columns(fields))
    with explaining(path, reading.warnings):
        reader = _reader(path, reading)[0]
        if reader not in ("delimited", "workbook"):
            raise InputError("is no CSV file or sheet; save it as one")
        grid = import_module(f"fedsc.readers.{reader}").grid(path, reading)
        if not any(map(any, grid.head)):
            raise InputError("is empty; check that it is the right file")
        top = max(range(len(grid.head)), key=lambda row: reading.matches(grid.head[row]))
        header = list(map(loose, grid.head[top]))
        columns = grid.body(top + 1, len(header))[0].to_pydict().values()
    for warning in reading.warnings:
        warn(f"{path}: {warning.partition(';')[0]}; if names look wrong, save it as UTF-8")
    rows = enumerate(
        ([cell.strip() for cell in row] for row in zip(*columns, strict=True)), top + 2
    )
    return [(place, dict(zip(header, row, strict=True))) for place, row in rows if any(row)]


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
