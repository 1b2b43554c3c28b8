"""Where the commands may write: never over an input, and never outside the output folder."""

import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fedsc.atomic import PARTIAL_SUFFIX
from fedsc.errors import InputError

_SITE_NAME = re.compile(r"\w([\w .,'’()+&-]{0,58}[\w)'’])?")


def check_site_name(name: object) -> str:
    """It becomes part of a file name at the server."""
    if not isinstance(name, str) or not _SITE_NAME.fullmatch(name):
        raise InputError(
            f"{name!r:.80} cannot be a site's name; use up to 60 letters and digits, with spaces, "
            "dots, dashes, apostrophes or underscores between them"
        )
    return name


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path], start: str = "") -> None:
    """With `start`, an existing output must begin so: it is then an earlier one of its kind."""
    inputs = [path for path in inputs if path.exists()]
    for path in filter(Path.exists, outputs):
        if path.is_dir():
            raise InputError(f"{path}: is a folder, but a file is to be written; change --out")
        if any(map(path.samefile, inputs)):
            raise InputError(f"{path}: is an input, and is never overwritten; change --out")
        with path.open("rb") as file:
            found = file.read(len(start.encode()))
        if found and found != start.encode():
            raise InputError(
                f"{path}: holds something else, and is not overwritten; change --out, or remove it"
            )


@contextmanager
def replacing_together(out: Path, superseded: Iterable[Path] = ()) -> Iterator[Path]:
    """A folder to fill, whose files then replace those in `out`. Old and new never lie together.

    Nothing changes until all are written. What remains takes no room, and a moment.
    """
    staging, is_new = out / f".results{PARTIAL_SUFFIX}", not out.exists()
    shutil.rmtree(staging, ignore_errors=True)
    try:
        yield staging
        made = sorted(staging.iterdir())
        for path in superseded:
            path.replace(f"{path}.superseded")
        for path in made:
            (out / path.name).unlink(missing_ok=True)
        for path in made:
            path.replace(out / path.name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        if is_new:
            with suppress(OSError):
                out.rmdir()
