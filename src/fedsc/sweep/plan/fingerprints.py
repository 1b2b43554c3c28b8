"""Hashes of settings, input files and code: all that a result depends on is in its name."""

import hashlib
import json
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from fedsc.atomic import write_text
from fedsc.storage.describe import file_digest

_PACKAGE_PARENT = Path(__file__).parents[3]
_IMPORT = re.compile(r"^\s*(?:from (fedsc[\w.]*) import (\([^)]*\)|.*)|import (fedsc[\w.]*))", re.M)
# Tables of names: adding a method or raising the version changes no existing result.
_NEUTRAL = {"fedsc", "fedsc.methods"}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@cache
def code_digest(*modules: str) -> str:
    """Of these modules of ours and all of ours that they import, however indirectly."""
    found: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        if module not in found and module not in _NEUTRAL:
            found[module], imports = _read_module(module)
            waiting += imports
    return digest({module: hashed for module, hashed in found.items() if hashed})


@cache
def _read_module(module: str) -> tuple[str, list[str]]:
    base = _PACKAGE_PARENT.joinpath(*module.split("."))
    path = next((p for p in (base.with_suffix(".py"), base / "__init__.py") if p.is_file()), None)
    if path is None:  # a function or class, not a module
        return "", []
    source = path.read_text(encoding="utf-8")
    imports = []
    for package, names, plain in _IMPORT.findall(source):
        imports += [plain or package, *(f"{package}.{name}" for name in re.findall(r"\w+", names))]
    return digest(source), imports


def file_stamp(path: Path) -> list[list[Any]]:
    """Sizes and times of a file, or of all in a folder. They change whenever the content does."""
    states = [(file, file.stat()) for file in _files(path)]
    return [
        [str(file), state.st_size, state.st_mtime_ns, state.st_ctime_ns] for file, state in states
    ]


def _files(path: Path) -> list[Path]:
    return sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]


class InputDigests:
    """Content hashes of users' files, remembered so that large inputs are read only once."""

    def __init__(self, cache_file: Path) -> None:
        self.cache_file = cache_file
        self.known: dict[str, list[str]] = {}
        self.checked: dict[Path, list[str]] = {}
        with suppress(OSError, ValueError):
            self.known = json.loads(cache_file.read_text())

    def of(self, path: Path) -> list[str]:
        """The hashes of the stamp and of the content."""
        if path not in self.checked:
            stamp = digest(file_stamp(path))
            if self.known.get(str(path), [""])[0] != stamp:
                files = {str(file.relative_to(path)): file_digest(file) for file in _files(path)}
                self.known[str(path)] = [stamp, files.get(".") or digest(files)]
                write_text(self.cache_file, json.dumps(self.known))
            self.checked[path] = self.known[str(path)]
        return self.checked[path]
