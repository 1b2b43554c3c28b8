"""Naming sites after their files."""

import os
from collections.abc import Iterable
from pathlib import Path

from fedsc.errors import InputError
from fedsc.readers.table import READERS


def site_names(paths: Iterable[Path | str]) -> list[str]:
    """Each name without its extensions. Names that are equal, case aside, are refused."""
    seen: dict[str, Path] = {}
    names = []
    for path in map(Path, paths):
        stem = Path(os.path.abspath(path))  # noqa: PTH100  (a link keeps its own name)
        while stem.suffix.lower() in (*READERS, ".gz"):
            stem = stem.with_suffix("")
        if stem.name.casefold() in seen:
            raise InputError(
                f"{seen[stem.name.casefold()]} and {path} would both be the site {stem.name!r}; "
                "rename one"
            )
        seen[stem.name.casefold()] = path
        names.append(stem.name)
    return names
