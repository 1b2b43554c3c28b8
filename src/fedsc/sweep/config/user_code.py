"""Importing what a config names as `package.module:name` or `path/to/file.py:name`.

Only a config can name code. A study file or an upload never reaches this module.
"""

import ast
import importlib
import sys
import traceback
from collections.abc import Iterator
from functools import cache
from importlib.metadata import packages_distributions, version
from pathlib import Path
from types import ModuleType
from typing import Any

from fedsc.errors import InputError
from fedsc.schema import suggest
from fedsc.sweep.plan.fingerprints import digest


@cache
def load(reference: str) -> tuple[Any, str]:
    """The object, and a version that changes with its code but not with its comments."""
    where, _, name = reference.rpartition(":")
    if not where or not name.isidentifier():
        raise InputError(f"{reference!r} must be package.module:name or path/to/file.py:name")
    module = _import(where)
    if not hasattr(module, name):
        public = [other for other in vars(module) if not other.startswith("_")]
        raise InputError(f"{where} has no {name!r}; {suggest(name, public)}")
    return getattr(module, name), _version(module)


def _import(where: str) -> Any:
    path = Path(where).expanduser().absolute() if where.endswith(".py") else None
    if path and not path.is_file():
        raise InputError(f"{where} does not exist; looked for {path}")
    # As for a script, the modules beside it can be imported. They never hide installed ones.
    folder = str(path.parent if path else Path.cwd())
    sys.path += [folder] * (folder not in sys.path)
    try:
        if path is None:
            return importlib.import_module(where)
        # Under a name of its own, since two folders may each have a method.py.
        module = ModuleType(f"fedsc_user_{digest(str(path))[:8]}")
        module.__file__, sys.modules[module.__name__] = str(path), module
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
        return module
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [f for f in frames if f.filename != __file__ and "importlib" not in f.filename]
        told = "".join(traceback.format_list(own[-3:]) + traceback.format_exception_only(error))
        raise InputError(f"{where} cannot be imported:\n{told.rstrip()}") from None


def _version(module: Any) -> str:
    """Of an installed package, its release. Of the user's files, all that this one imports."""
    path = Path(module.__file__ or "")
    if "site-packages" in path.parts:
        top = module.__name__.partition(".")[0]
        released = getattr(sys.modules[top], "__version__", None)
        released = released or [version(name) for name in packages_distributions().get(top, [])]
        return digest([str(released), _code(path) if path.suffix == ".py" else ""])[:16]
    root = path.parents[module.__name__.count(".") + (path.name == "__init__.py")]
    found, waiting = set(), [path]
    while waiting:
        if (file := waiting.pop()) not in found:
            found.add(file)
            waiting += _imported_files(file, root)
    return digest(sorted(map(_code, found)))[:16]


def _code(path: Path) -> str:
    tree = ast.parse(path.read_bytes())
    for node in ast.walk(tree):
        documented = ast.Module | ast.ClassDef | ast.FunctionDef
        if isinstance(node, documented) and ast.get_docstring(node) is not None:
            del node.body[0]
    return ast.unparse(tree)


def _imported_files(path: Path, root: Path) -> Iterator[Path]:
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, package = getattr(node, "level", 0), getattr(node, "module", None) or ""
            for alias in node.names:
                place = path.parents[level - 1] if level else root
                for part in f"{package}.{alias.name}".strip(".").split("."):
                    place /= part
                    files = (place.with_name(f"{part}.py"), place / "__init__.py")
                    yield from filter(Path.is_file, files)
