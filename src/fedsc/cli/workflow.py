"""Commands around the workflow: init, run, status, clean, ui and inspect."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from fedsc.errors import InputError
from fedsc.sweep import bundle
from fedsc.sweep.plan.steps import OUTPUTS, RESULTS, Plan


def add_commands(commands: Any) -> None:
    def add(name: str, handler: Any, text: str, **options: Any) -> argparse.ArgumentParser:
        parser = commands.add_parser(
            name, help=text, description=text, allow_abbrev=False, **options
        )
        parser.set_defaults(handler=handler)
        if name not in ("init", "inspect"):
            parser.add_argument(
                "--directory", default="", metavar="DIR", help="where data/ and results/ are"
            )
        return parser

    def add_config(parser: argparse.ArgumentParser, default: str) -> None:
        text = f"a YAML file, or a folder of them (default: {default})"
        parser.add_argument("config", nargs="?", type=Path, metavar="CONFIG", help=text)

    parser = add("init", _init, "write a starter config, and the paper's, into a folder")
    parser.add_argument("folder", type=Path, metavar="DIR")

    epilog = "Words after -- go to Snakemake, as in: fedsc run -- --dry-run"
    parser = add("run", _run, "run a config's trials, or resume them", epilog=epilog)
    add_config(parser, "config/config.yaml, or else a built-in demonstration")
    parser.add_argument("--cores", type=_count, metavar="N", help="cores to use (default: all)")
    parser.add_argument("--profile", help="`slurm`, or any Snakemake profile")
    parser.add_argument("--account", help="the Slurm account to charge")
    parser.add_argument("--partition", help="the Slurm partition to submit to")

    parser = add("status", _status, "show done, pending and failed trials, and the disk used")
    add_config(parser, "the one last run")

    parser = add("clean", _clean, "list, or remove, the results that a config no longer refers to")
    add_config(parser, "the one last run")
    parser.add_argument("--shards", action="store_true", help="also the shards of finished trials")
    parser.add_argument("--yes", action="store_true", help="remove them, rather than list them")

    parser = add("ui", _ui, "open the results in MLflow's UI, on this machine only")
    parser.add_argument("--port", type=_count, help="default: 5000, or the next that is free")

    parser = add("inspect", _inspect, "show what one of fedsc's HDF5 files holds")
    parser.add_argument("file", type=Path, metavar="FILE")


def _count(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 2**16:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 65535")
    return int(text)


def _init(arguments: argparse.Namespace) -> None:
    target = arguments.folder / "config"
    files = {
        file: target / file.relative_to(bundle.CONFIGS)
        for file in bundle.CONFIGS.rglob("*")
        if file.is_file()
    }
    if (target / "config.yaml").exists():
        raise InputError(f"{target / 'config.yaml'} exists already; choose another folder")
    for source, copy in files.items():
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)
    (arguments.folder / "data").mkdir(exist_ok=True)
    print(f"Wrote {target / 'config.yaml'}. Every key is explained in {target / 'README.md'}.")
    print(f"Next: cd {shlex.quote(str(arguments.folder))} && fedsc run")


def _enter(arguments: argparse.Namespace, create: bool = False) -> Path | None:
    """Move to the working directory. Returns the config, found from here or else from there."""
    config = getattr(arguments, "config", None)
    if config and arguments.directory and config.exists():
        config = config.absolute()
    if arguments.directory:
        if create:
            Path(arguments.directory).mkdir(parents=True, exist_ok=True)
        os.chdir(arguments.directory)
    return config


def _unlock_command(arguments: argparse.Namespace) -> str:
    config = [str(arguments.config)] if arguments.config else []
    directory = ["--directory", arguments.directory] if arguments.directory else []
    return shlex.join(["fedsc", "run", *config, *directory, "--", "--unlock"])


def _run(arguments: argparse.Namespace) -> int:
    from fedsc.sweep import launch, locks, status
    from fedsc.sweep.plan.planner import plan_file, save_plan
    from fedsc.sweep.summary import summary

    profile = arguments.profile
    if profile and profile != "slurm" and Path(profile).exists():
        profile = str(Path(profile).absolute())
    extra = [*arguments.snakemake, *_slurm_arguments(arguments)]
    command = launch.snakemake_command(arguments.cores, profile, extra)
    plan = plan_file(_enter(arguments, create=True) or bundle.default_config())
    if launch.is_query(extra):
        save_plan(plan)
        return subprocess.call(command)
    if locks.require_unlocked(_unlock_command(arguments)):
        print("Cleared the lock of an earlier run that died.")
    status.remember_config(plan)
    for line in status.prepare_run(plan):
        print(f"warning: {line}", file=sys.stderr)
    left = sum(not outcome.is_finished for outcome in status.outcomes(plan))
    code, last_lines = 0, list[str]()
    if plan.receipt.exists() and not arguments.snakemake:
        print(f"Nothing to be done: all {len(plan.rows)} trials are up to date.")
    else:
        print(f"Running {left} of {len(plan.rows)} trials.", flush=True)
        save_plan(plan)
        code, last_lines = launch.run_with_progress(command)
    outcomes = status.outcomes(plan)
    print("\n" + summary(plan, outcomes, arguments.directory), flush=True)
    if code and not (any(outcome.log for outcome in outcomes) and plan.receipt.exists()):
        log = Path(arguments.directory, launch.LOG)
        raise InputError("\n  ".join([f"Snakemake stopped. The end of {log}:", *last_lines]))
    return int(code != 0)


def _slurm_arguments(arguments: argparse.Namespace) -> list[str]:
    given = {"account": arguments.account, "partition": arguments.partition}
    resources = [f"slurm_{name}={value!r}" for name, value in given.items() if value]
    if resources and not arguments.profile:
        raise InputError("--account and --partition are for a cluster; add --profile slurm")
    if arguments.profile == "slurm" and not shutil.which("sbatch"):
        raise InputError("--profile slurm needs `sbatch`; run it on the cluster's login node")
    return ["--default-resources", *resources] if resources else []


def _last_plan(arguments: argparse.Namespace) -> Plan:
    from fedsc.sweep.plan.planner import plan_file
    from fedsc.sweep.status import LAST_CONFIG

    config = _enter(arguments)
    if not config and LAST_CONFIG.exists():
        config = Path(LAST_CONFIG.read_text() or bundle.CONFIGS / "config.yaml")
    config = config or bundle.default_config()
    print(f"Config: {config}")
    return plan_file(config)


def _size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"


def _status(arguments: argparse.Namespace) -> None:
    from fedsc.sweep import status
    from fedsc.sweep.summary import failures, tally

    plan = _last_plan(arguments)
    outcomes = status.outcomes(plan)
    for name in plan.experiments:
        print(f"  {name}: {tally([one for one in outcomes if one.row.experiment == name])}")
    print(*failures(outcomes), f"Trials: {tally(outcomes)}", sep="\n")
    used = {path.name: status.disk_used(path) for path in sorted(RESULTS.glob("*"))}
    size, files = (sum(pair[index] for pair in used.values()) for index in (0, 1))
    stages = [f"{stage} {_size(used[stage][0])}" for stage in OUTPUTS if stage in used]
    print(f"Disk: {_size(size)} in {files:,} files" + f" ({', '.join(stages)})" * bool(stages))


def _clean(arguments: argparse.Namespace) -> None:
    from fedsc.sweep import cleaning, locks, status

    plan = _last_plan(arguments)
    if arguments.yes:
        locks.require_unlocked(_unlock_command(arguments))
    paths = cleaning.unreferenced(plan) + (
        cleaning.finished_shards(plan) if arguments.shards else []
    )
    total = 0
    for path in paths:
        size = status.disk_used(path)[0]
        total += size
        print(f"{_size(size):>10}  {path}")
        if arguments.yes:
            cleaning.remove(path)
    if not paths:
        print("Nothing to remove.")
    elif arguments.yes:
        print(f"Freed {_size(total)}.")
    else:
        print(f"{_size(total)} can be freed. Nothing was removed: add --yes to remove these.")


def _ui(arguments: argparse.Namespace) -> None:
    from fedsc.tracking.ui import serve

    serve(Path(arguments.directory), arguments.port)


def _inspect(arguments: argparse.Namespace) -> None:
    from fedsc.storage.describe import describe
    from fedsc.storage.untrusted import require_openable

    require_openable(arguments.file)
    try:
        print(describe(arguments.file))
    except InputError:
        raise
    except (KeyError, RuntimeError, TypeError, ValueError):  # h5py's ways to meet broken records
        raise InputError(f"{arguments.file}: is damaged; ask for it again") from None
