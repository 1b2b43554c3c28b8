"""Entry point. Commands import what they need only when they run, so that `--help` is quick."""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from fedsc import __version__
from fedsc.cli import sites, workflow
from fedsc.errors import FedSCWarning, InputError


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # ± and × must not stop an ASCII terminal
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if argv is None else argv)
    split = words.index("--") if words[:1] == ["run"] and "--" in words else len(words)
    parser = argparse.ArgumentParser(
        prog="fedsc", description="Federated subspace clustering in one round."
    )
    parser.add_argument("--version", action="version", version=f"fedsc {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    workflow.add_commands(commands)
    sites.add_commands(commands)
    arguments = parser.parse_args(words[:split])
    arguments.snakemake = words[split + 1 :]
    if "handler" not in arguments:
        parser.print_help()
        return 2
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", FedSCWarning)
            warnings.showwarning = _show_warning
            return arguments.handler(arguments) or 0
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
    except ModuleNotFoundError as error:
        package = (error.name or "fedsc").partition(".")[0]
        if package == "fedsc":
            raise
        print(f"error: {_not_installed(package)}", file=sys.stderr)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        print(f"error: {where}{error.strerror or error}", file=sys.stderr)
    except MemoryError:
        print("error: out of memory; select features, or use a larger machine", file=sys.stderr)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    return 1


def _not_installed(package: str) -> str:
    if package in ("anndata", "pandas", "zarr", "PIL"):
        return (
            f"AnnData, Zarr and images need {package}, which is not installed; in a site's "
            "install, add them with `make site-all` in fedsc's folder, or without make, with "
            "`pip install --no-deps -r requirements-site-all.lock`"
        )
    return (
        f"this command needs {package}, which is not installed; a site's install has only `site`, "
        "`study init`, `columns`, `predict` and `inspect`, so for the others run `make install` "
        "or `pip install .` in fedsc's folder"
    )


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)
