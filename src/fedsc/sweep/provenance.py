"""`results/code/<hash>/`: a run's config, the user's code and their git commit, as they were."""

import json
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from fedsc.atomic import write_bytes
from fedsc.sweep.config import user_code
from fedsc.sweep.plan.fingerprints import digest
from fedsc.sweep.plan.steps import RESULTS, Plan

_GIT = "git.json"


def keep(plan: Plan, values: Any) -> None:
    """Make the copies, and note in the plan where they are."""
    config, here = Path(plan.config), Path.cwd()
    whole = plan.config_is_whole and config.is_file()
    plain = json.loads(json.dumps(values, default=str))
    text = config.read_bytes() if whole else yaml.safe_dump(plain, sort_keys=False).encode()
    names = {path: _place(path.resolve(), here) for path in user_code.FILES}
    files = {"config.yaml": text} | {names[path]: user_code.FILES[path] for path in names}
    if state := _git_state([*names, config.absolute()]):
        files[_GIT] = json.dumps(state).encode()
    folder = RESULTS / "code" / digest({name: files[name].hex() for name in files})[:12]
    for name, content in files.items():
        if not (folder / name).exists() or (folder / name).read_bytes() != content:
            write_bytes(folder / name, content)
    plan.code, plan.copies = str(folder), {str(path): str(folder / names[path]) for path in names}


def git_state(folder: str) -> dict[str, Any]:
    """`commit` and `dirty`, or nothing if the code was in no repository."""
    with suppress(OSError):
        return json.loads(Path(folder, _GIT).read_bytes())
    return {}


def _place(path: Path, here: Path) -> str:
    inside = path.is_relative_to(here)
    return str(path.relative_to(here) if inside else Path("elsewhere", *path.parts[1:]))


def _git_state(paths: list[Path]) -> dict[str, Any]:
    """Of the first repository that holds any of these."""
    for folder in dict.fromkeys(path.parent for path in paths):
        with suppress(OSError, subprocess.SubprocessError):
            commit = _git(folder, "rev-parse", "HEAD")
            top = Path(_git(folder, "rev-parse", "--show-toplevel"))
            own = [str(path) for path in map(Path.resolve, paths) if path.is_relative_to(top)]
            return {"commit": commit, "dirty": bool(_git(top, "status", "--porcelain", *own))}
    return {}


def _git(folder: Path, *words: str) -> str:
    command = ["git", "--no-optional-locks", "-C", str(folder), *words]
    return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
