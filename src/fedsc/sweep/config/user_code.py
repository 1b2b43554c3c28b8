"""Importing what a config names as `package.module:name` or `path/to/file.py:name`.

Each of the user's own files is read once. Those bytes are hashed, kept with the results and run, by
every job, whatever becomes of the file. Only a config can name code: a study file or an upload
never reaches this module.
"""

import ast
import importlib
import inspect
import sys
import sysconfig
import traceback
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType
from typing import Any

from fedsc.errors import InputError
from fedsc.schema import suggest
from fedsc.sweep.config.code_text import code_text, words
from fedsc.sweep.config.model import yaml_number
from fedsc.sweep.plan.fingerprints import digest

FILES: dict[Path, bytes] = {}  # by absolute path
_searched: list[str] = []  # the folders that were added to sys.path


@cache
def load(reference: str) -> tuple[Any, str]:
    """The object, and a version that changes with its code but not with its comments."""
    where, _, name = reference.rpartition(":")
    if not where or not name.isidentifier():
        raise InputError(f"{reference!r} must be package.module:name or path/to/file.py:name")
    module, files = _import(where)
    if not hasattr(module, name):
        public = [other for other in vars(module) if not other.startswith("_")]
        raise InputError(f"{where} has no {name!r}; {suggest(name, public)}")
    entry = Path(getattr(module, "__file__", None) or "")
    others = [FILES[file] for file in files if file != entry]
    texts = list(map(code_text, others))
    if entry in files:  # all of it counts if another of the files may import it
        is_imported = any(entry.stem in words(ast.parse(other)) for other in others)
        texts.append(
            code_text(FILES[entry], None if is_imported or entry.stem == "__init__" else name)
        )
    return getattr(module, name), digest(sorted(texts) or _release(module))[:16]


def load_planned(reference: str, planned_version: str) -> Any:
    found, code = load(reference)
    if code != planned_version:
        raise InputError(f"{reference} changed after the run started; run again")
    return found


def use_copies(copies: Mapping[str, str]) -> None:
    """Run these copies in place of the files that they were made from."""
    FILES.update({Path(original): Path(copy).read_bytes() for original, copy in copies.items()})


def forget() -> None:
    """So that the next plan sees the files as they are then."""
    for name, module in list(sys.modules.items()):
        if isinstance(inspect.getattr_static(module, "__loader__", None) if FILES else 0, _Loader):
            del sys.modules[name]
    sys.path[:] = [folder for folder in sys.path if folder not in _searched]
    for store in (FILES, _searched):
        store.clear()
    for function in (load, _import):
        function.cache_clear()


def checked_settings(function: Any, settings: dict[str, Any], where: str) -> dict[str, Any]:
    """For a function or a class, which is left to check their values."""
    takes = inspect.signature(function).parameters
    if not any(one.kind is one.VAR_KEYWORD for one in takes.values()):
        for key in settings.keys() - takes.keys():
            raise InputError(f"{where}.{key}: unknown key; {suggest(key, takes)}")
    return {key: yaml_number(value) for key, value in settings.items()}


def takes(function: Any, name: str) -> bool:
    return name in inspect.signature(function).parameters


def told(error: BaseException) -> str:
    """The end of its traceback, through the user's code."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    own = [f for f in frames if f.filename != __file__ and "importlib" not in f.filename]
    return "".join(
        traceback.format_list(own[-3:]) + traceback.format_exception_only(error)
    ).rstrip()


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        return compile(FILES[Path(self.path)], self.path, "exec")


class _Finder:
    """Python's own search of the path, but a file in `FILES` is run from there."""

    @staticmethod
    def find_spec(name: str, folders: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, folders, target)
        if spec and spec.origin:
            paths = [Path(spec.origin)]
        else:  # it may have been deleted since
            last = name.rpartition(".")[2]
            paths = [file for at in folders or _searched for file in _module_files(Path(at, last))]
        for path in paths:
            if path in FILES:
                return spec_from_file_location(name, path, loader=_Loader(name, str(path)))
        return spec


@cache
def _import(where: str) -> tuple[Any, set[Path]]:
    """The module, and those of the user's files that it runs."""
    path = Path(where).expanduser().absolute() if where.endswith(".py") else None
    if path and not _exists(path):
        raise InputError(f"{where} does not exist; looked for {path}")
    # As for a script, the modules beside it can be imported. They never hide installed ones.
    if (folder := str(path.parent if path else Path.cwd())) not in _searched:
        _searched.append(folder)
        sys.path.append(folder)
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder)
    importlib.invalidate_caches()
    try:
        files = _with_imports([path] if path else list(_files_of(where, _own_root(where))))
        if path:  # under a name of its own, since two folders may each have a method.py
            name = f"fedsc_user_{digest(str(path))[:8]}"
            loader = _Loader(name, str(path))
            module = module_from_spec(ModuleSpec(name, loader))
            module.__file__, sys.modules[name] = str(path), module
            loader.exec_module(module)
        else:
            module = importlib.import_module(where)
    except (Exception, SystemExit) as error:
        raise InputError(f"{where} cannot be imported:\n{told(error)}") from None
    return module, files


def _release(module: Any) -> list[str]:
    """An installed package is known by its version."""
    top, path = module.__name__.partition(".")[0], Path(getattr(module, "__file__", None) or "")
    released = getattr(sys.modules[top], "__version__", None)
    released = released or [version(name) for name in packages_distributions().get(top, [])]
    return [str(released), code_text(path.read_bytes()) if path.suffix == ".py" else ""]


def _with_imports(waiting: list[Path]) -> set[Path]:
    """These files, and all of the user's that they import. Each is read into `FILES`."""
    found = set()
    while waiting:
        if (path := waiting.pop()) in found:
            continue
        found.add(path)
        if path not in FILES:
            FILES[path] = path.read_bytes()
        for node in ast.walk(ast.parse(FILES[path], path)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                level, package = getattr(node, "level", 0), getattr(node, "module", None) or ""
                for name in (f"{package}.{alias.name}".strip(".") for alias in node.names):
                    waiting += _files_of(
                        name, path.parents[level - 1] if level else _own_root(name)
                    )
    return found


def _own_root(name: str) -> Path | None:
    """The folder that a module is imported from, unless it is an installed one."""
    with suppress(ImportError, ValueError):
        spec = None if (top := name.partition(".")[0]) == "fedsc" else find_spec(top)
        places = spec and (
            spec.submodule_search_locations or [str(spec.origin)] * spec.has_location
        )
        for folder in (Path(place).parent for place in places or ()):
            installed = {"site-packages", "dist-packages"} & {*folder.parts}
            if not installed and not folder.is_relative_to(sysconfig.get_path("stdlib")):
                return folder
    return None


def _files_of(name: str, place: Path | None) -> Iterator[Path]:
    """Those that importing this dotted name runs."""
    for part in name.split(".") if place else ():
        place = Path(place or "", part)
        yield from filter(_exists, _module_files(place))


def _module_files(place: Path) -> tuple[Path, Path]:
    return place / "__init__.py", place.with_name(f"{place.name}.py")


def _exists(path: Path) -> bool:
    return path in FILES or path.is_file()
