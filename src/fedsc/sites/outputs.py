"""Where the commands may write: never over an input, and never outside the output folder."""

import csv
import io
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fedsc.atomic import PARTIAL_SUFFIX, write_text
from fedsc.errors import InputError
from fedsc.readers import spreadsheet_safe
from fedsc.storage.hdf5 import open_file

_SITE_NAME = re.compile(r"\w([\w .,'’()+&-]{0,58}[\w)'’])?")


def check_site_name(name: object) -> str:
    """It becomes part of a file name at the server."""
    if not isinstance(name, str) or not _SITE_NAME.fullmatch(name):
        raise InputError(
            f"{name!r:.80} cannot be a site's name; use up to 60 letters and digits, with spaces, "
            "dots, dashes, apostrophes or underscores between them"
        )
    return name


def check_outputs(
    outputs: Iterable[Path], inputs: Iterable[Path], start: str = "", kind: str | None = None
) -> None:
    """An existing output must be an earlier one: text with this `start`, or HDF5 of this `kind`."""
    inputs = [path for path in inputs if path.exists()]
    for path in filter(Path.exists, outputs):
        if path.is_dir():
            raise InputError(f"{path}: is a folder, but a file is to be written; change --out")
        if any(map(path.samefile, inputs)):
            raise InputError(f"{path}: is an input, and is never overwritten; change --out")
        with path.open("rb") as file:
            found = file.read(len(start.encode()))
        if (found and found != start.encode()) or (kind and not _is_of_kind(path, kind)):
            raise InputError(
                f"{path}: holds something else, and is not overwritten; change --out, or remove it"
            )


def _is_of_kind(path: Path, kind: str) -> bool:
    with suppress(InputError), open_file(path, kind):
        return True
    return not path.stat().st_size


def write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """NaN is an empty cell, and no text can run as a formula."""

    def cell(value: object) -> object:
        if isinstance(value, float):
            return f"{value:.7g}" if value == value else ""
        return spreadsheet_safe(value) if isinstance(value, str) else value

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(cell, row) for row in (header, *rows))
    write_text(path, text.getvalue())


@contextmanager
def replacing_together(out: Path, earlier: Iterable[str] = ()) -> Iterator[Path]:
    """A folder to fill, whose files then replace those in `out`. Old and new never lie together.

    Those of the `earlier` results that nothing replaces are renamed to end in .superseded.
    Nothing changes until all are written. What remains takes no room, and a moment.
    """
    staging, is_new = out / f".results{PARTIAL_SUFFIX}", not out.exists()
    shutil.rmtree(staging, ignore_errors=True)
    try:
        yield staging
        made = sorted(staging.iterdir())
        for name in sorted({*earlier} - {path.name for path in made}):
            if (out / name).is_file():
                (out / name).replace(out / f"{name}.superseded")
                print(f"{out} held {name} from an earlier combination; it now ends in .superseded")
        for path in made:
            (out / path.name).unlink(missing_ok=True)
        for path in made:
            path.replace(out / path.name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        if is_new:
            with suppress(OSError):
                out.rmdir()
