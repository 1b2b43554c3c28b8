"""Naming sites after their files."""

import os
from collections.abc import Iterable
from pathlib import Path

from fedsc.errors import InputError
from fedsc.readers.formats import READERS


def site_names(paths: Iterable[Path | str]) -> list[str]:
    """Each name without its extensions, or, where names are equal, the folders that differ."""
    given = list(map(Path, paths))
    stems = [Path(os.path.abspath(path)) for path in given]  # noqa: PTH100  (links keep their names)
    for index, stem in enumerate(stems):
        while stem.suffix.lower() in (*READERS, ".gz"):
            stems[index] = stem = stem.with_suffix("")
    names: dict[str, tuple[Path, str]] = {}
    for path, stem in zip(given, stems, strict=True):
        alike = [other.parent for other in stems if other.name.casefold() == stem.name.casefold()]
        own = [part for part in stem.parent.parts if any(part not in o.parts for o in alike)]
        name = "-".join(own) or (stem.parent.name if len(set(alike)) > 1 else stem.name)
        if name.casefold() in names:
            other = names[name.casefold()][0]
            raise InputError(f"{other} and {path} would both be the site {name!r}; rename one")
        names[name.casefold()] = path, name
    return [name for _, name in names.values()]
