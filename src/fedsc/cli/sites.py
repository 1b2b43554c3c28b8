"""The commands for users' own files: `cluster`, `study`, `site` and `server`."""

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from fedsc.cli.read_flags import add_read_flags, read_options
from fedsc.errors import InputError, warn

_FORMATS = (
    "CSV, TSV, GCT, xlsx, Parquet, SPSS, Stata, SAS, npy, npz, mat, HDF5, h5ad, loom, Zarr, 10x or "
    "a folder of images"
)
_REPORT = "report.html, verdict.json, markers.csv and model.h5"
_FINDINGS = "table1.html, with table1.csv, survival.csv, effects.csv and fit.csv"
_LABELS = "the labels, as .csv, .tsv, .xlsx or .parquet, or in the obs of an .h5ad file"
_KINDS = {
    "table": "columns in different units, such as patients' records",
    "counts": "raw counts, such as single cells'",
    "embedding": "the output of a model or of PCA",
    "signal": "images or spectra, in one unit",
}
_PRIVACY = {
    "--epsilon E": "uploads are differentially private, also against the server; needs large sites",
    "--trusted-server": "uploads are blurred means of 10 or more records, with no formal guarantee",
}


def add_commands(commands: Any) -> None:
    parser = _command(commands, "cluster", _cluster, "cluster files on this machine, each a site")
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help=_FORMATS)
    _add_out(parser, "DIR", f"gets <stem>.labels.csv for each file, the findings, {_REPORT}")
    parser.add_argument(
        "--shared-features", action="store_true", help="use only the features that all files have"
    )
    _add_columns(parser)
    _add_like(parser)
    _add_design_flags(parser)
    add_read_flags(parser)

    parser = _command(commands, "columns", _columns, "draft a declaration of files' columns")
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help=_FORMATS)
    _add_out(parser, "FILE", "the draft, such as columns.csv, to edit and give to --columns")
    parser.add_argument("--kind", choices=tuple(_KINDS), default="table", help="default: table")
    add_read_flags(parser)

    study = _group(commands, "study", "set up a study across separate sites")
    parser = _command(study, "init", _init, "write the study file that all parties share")
    either = parser.add_mutually_exclusive_group(required=True)
    _add_columns(either)
    either.add_argument(
        "--features-from",
        default=[],
        action="extend",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="draft the columns from these files, and keep those that they share",
    )
    _add_out(parser, "FILE", "the study file, such as study.yaml")
    _add_design_flags(parser)
    parser.add_argument(
        "--trusted-server",
        action="store_true",
        help=f"in place of --epsilon: {_PRIVACY['--trusted-server']}",
    )
    add_read_flags(parser)
    parser = _command(
        study, "example", _example, "write example sites: digits, and made-up patients"
    )
    _add_out(parser, "DIR", "gets a CSV file for each site")

    site = _group(commands, "site", "a site's steps in a study")
    parser = _command(site, "prepare", _prepare, "summarize the records, and say what would leave")
    parser.add_argument("file", type=Path, metavar="FILE", help=_FORMATS)
    _add_study(parser)
    parser.add_argument("--name", required=True, help="the site's name, unique in the study")
    _add_out(parser, "DIR", "gets upload.h5, to send, and private/, to keep")
    _add_floor(parser, "the site's own limit, which no study can lower")
    parser.add_argument(
        "--max-epsilon",
        type=_positive,
        metavar="E",
        help="the most that all uploads from DIR may spend together; DIR remembers it",
    )
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="show how each column is read, check the budget, and write nothing",
    )
    add_read_flags(parser)
    parser = _command(site, "apply", _apply, "label the records from the server's reply")
    parser.add_argument("folder", type=Path, metavar="DIR", help="the folder that prepare wrote")
    parser.add_argument("reply", type=Path, metavar="REPLY", help="the server's <name>.reply.h5")
    _add_out(parser, "FILE", _LABELS)
    parser.add_argument(
        "--go-back", action="store_true", help="apply a reply that a later one has replaced"
    )
    parser = _command(site, "predict", _predict, "label new records from the stored reply")
    parser.add_argument("folder", type=Path, metavar="DIR", help="the folder that prepare wrote")
    parser.add_argument("file", type=Path, metavar="FILE", help=_FORMATS)
    _add_out(parser, "FILE", _LABELS)
    add_read_flags(parser)
    parser = _command(site, "profile", _profile, "sum up the labelled records, for the findings")
    parser.add_argument("folder", type=Path, metavar="DIR", help="the folder that prepare wrote")
    _add_out(parser, "FILE", "the profile, to send, such as north.profile.h5")
    parser.add_argument(
        "--epsilon",
        type=_positive,
        metavar="E",
        help="in a private study, what the profile spends (default: the study's ε again)",
    )
    parser.add_argument(
        "--without",
        action="append",
        default=[],
        metavar="SITE",
        help="a site that sends no profile, which all others must name; may be repeated",
    )
    parser.add_argument(
        "--again",
        action="store_true",
        help="allow a second exact profile in this study, though two totals can be subtracted",
    )

    server = _group(commands, "server", "the server's steps in a study")
    parser = _command(server, "combine", _combine, "cluster the uploads, and answer each site")
    parser.add_argument("uploads", nargs="+", type=Path, metavar="UPLOAD", help="one for each site")
    _add_study(parser)
    _add_out(parser, "DIR", "gets <name>.reply.h5 for each site, and " + _REPORT)
    parser.add_argument(
        "--clusters", type=_clusters, metavar="L", help="instead of the study's number, or auto"
    )
    _add_batch(parser)
    _add_like(parser)
    parser = _command(server, "profile", _pool, "add up the sites' profiles into the findings")
    parser.add_argument("profiles", nargs="+", type=Path, metavar="FILE", help="one for each site")
    _add_study(parser)
    _add_out(parser, "DIR", f"gets {_FINDINGS}; best the folder that combine wrote")

    parser = _command(commands, "predict", _replicate, "label a new site from a study's model")
    parser.add_argument("model", type=Path, metavar="MODEL", help="the study's model.h5")
    parser.add_argument("file", type=Path, metavar="FILE", help=_FORMATS)
    _add_out(parser, "FILE", _LABELS)
    parser.add_argument(
        "--findings", type=Path, metavar="DIR", help=f"gets this site's {_FINDINGS}"
    )
    add_read_flags(parser)

    parser = _command(commands, "inspect", _inspect, "show what one of fedsc's HDF5 files holds")
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--study", type=Path, metavar="FILE", help="the study file, for --values")
    parser.add_argument(
        "--values", type=Path, metavar="FILE.csv", help="gets the values that the server can see"
    )


def _group(commands: Any, name: str, text: str) -> Any:
    parser = commands.add_parser(name, help=text, description=text)
    return parser.add_subparsers(title="commands", metavar="COMMAND", required=True)


def _command(
    commands: Any, name: str, handler: Callable[[Namespace], None], text: str
) -> ArgumentParser:
    # An abbreviation that works today would break when a flag is added.
    parser = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
    parser.set_defaults(handler=handler)
    return parser


def _add_out(parser: ArgumentParser, kind: str, text: str) -> None:
    parser.add_argument("--out", required=True, type=Path, metavar=kind, help=text)


def _add_columns(parser: Any) -> None:
    text = "each column's role, type, levels, range and missing codes; see `fedsc columns`"
    parser.add_argument("--columns", type=Path, metavar="FILE", help=text)


def _add_like(parser: ArgumentParser) -> None:
    text = "number the clusters as this model.h5 does, and say how well the two agree"
    parser.add_argument("--like", type=Path, metavar="MODEL", help=text)


def _add_study(parser: ArgumentParser) -> None:
    parser.add_argument("--study", required=True, type=Path, metavar="FILE", help="the study file")


def _add_floor(parser: ArgumentParser, text: str) -> None:
    text += " (default 10, at least 3)"
    parser.add_argument("--min-cluster-size", type=int, metavar="N", help=text)


def _add_batch(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--batch",
        choices=("auto", "on", "off"),
        help="whether the server corrects a shift of each site's records: auto if sites measure "
        "differently, off if their records really differ. Left out, the command stops and asks "
        "if it finds such a shift",
    )


def _add_design_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--clusters", required=True, type=_clusters, metavar="L", help="their number, or auto"
    )
    parser.add_argument(
        "--kind",
        choices=_KINDS,
        help="required for fed-sc-plus. " + "; ".join(map(": ".join, _KINDS.items())),
    )
    _add_batch(parser)
    parser.add_argument(
        "--epsilon", type=_positive, metavar="E", help="make the uploads differentially private"
    )
    parser.add_argument("--delta", type=_positive, metavar="D", help="its δ (default: 1e-6)")
    parser.add_argument(
        "--preprocess",
        choices=("none", "log1p", "library-log1p"),
        default="none",
        help="library-log1p scales each record to a sum of 10,000 first (default: none)",
    )
    parser.add_argument(
        "--method",
        choices=("fed-sc-plus", "fed-sc", "k-fed"),
        default="fed-sc-plus",
        help="default: fed-sc-plus",
    )
    _add_floor(parser, "the fewest records, or donors, that a site describes together")
    parser.add_argument(
        "--set",
        action="append",
        type=_setting,
        default=[],
        metavar="KEY=VALUE",
        help="another of the method's settings, such as reply=labels; may be repeated",
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")


def _clusters(text: str) -> int | str:
    if text != "auto" and not (text.isdecimal() and int(text)):
        raise ArgumentTypeError(f"got {text!r}; give a whole number from 1, or auto")
    return text if text == "auto" else int(text)


def _positive(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise ArgumentTypeError(f"got {text!r}; give a number above 0, such as 4 or 0.5")


def _setting(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals or key in ("n_clusters", "min_cluster_size"):
        fix = "use --clusters or --min-cluster-size" if equals else "give KEY=VALUE"
        raise ArgumentTypeError(f"got {text!r}; {fix}")
    try:
        return key, yaml.safe_load(value)
    except yaml.YAMLError:
        return key, value


def _design(arguments: Namespace) -> dict[str, Any]:
    settings = {"n_clusters": arguments.clusters, **dict(arguments.set)}
    for key in ("min_cluster_size", "kind", "batch", "epsilon", "delta"):
        if (value := getattr(arguments, key)) is not None:
            settings[key] = value
    _require_choices(arguments, settings)
    if settings.get("kind") == "signal" and arguments.preprocess == "library-log1p":
        warn("for raw counts, --kind counts in place of --preprocess gives better clusters")
    others = {name: getattr(arguments, name) for name in ("method", "preprocess", "seed")}
    return {"settings": settings, **others}


def _require_choices(arguments: Namespace, settings: dict[str, Any]) -> None:
    """What decides the answer, or who is protected, has no default."""
    unmade = {}
    if arguments.method == "fed-sc-plus" and settings.get("kind") is None:
        unmade["say what the records are"] = {f"--kind {k}": text for k, text in _KINDS.items()}
    private = settings.get("epsilon") is not None
    if "trusted_server" in arguments and arguments.trusted_server == private:
        unmade["choose the privacy"] = _PRIVACY
    lines = []
    for what, flags in unmade.items():
        lines.append(f"{what}, with exactly one of:")
        lines += [f"  {flag:18}{text}" for flag, text in flags.items()]
    if lines:
        raise InputError("\n".join(lines))


def _cluster(arguments: Namespace) -> None:
    from fedsc.sites.cluster import cluster

    options, shared = read_options(arguments), arguments.shared_features
    given = arguments.columns, arguments.like
    cluster(arguments.files, arguments.out, options, shared, *given, **_design(arguments))


def _columns(arguments: Namespace) -> None:
    from fedsc.sites.coordinator.design import draft

    draft(arguments.files, arguments.out, read_options(arguments), arguments.kind == "table")


def _init(arguments: Namespace) -> None:
    from fedsc.sites.coordinator.design import init

    files = arguments.features_from, arguments.columns, arguments.out
    init(*files, read_options(arguments), **_design(arguments))


def _example(arguments: Namespace) -> None:
    from fedsc.sites.coordinator.example import write_example

    write_example(arguments.out)


def _prepare(arguments: Namespace) -> None:
    from fedsc.sites.site.preparing import Limits, prepare

    where = arguments.file, arguments.study, arguments.name, arguments.out
    limits = Limits(arguments.min_cluster_size, arguments.max_epsilon)
    prepare(*where, read_options(arguments), limits, arguments.dry_run)


def _apply(arguments: Namespace) -> None:
    from fedsc.sites.site.labelling import apply

    apply(arguments.folder, arguments.reply, arguments.out, arguments.go_back)


def _predict(arguments: Namespace) -> None:
    from fedsc.sites.site.labelling import predict

    predict(arguments.folder, arguments.file, arguments.out, read_options(arguments))


def _replicate(arguments: Namespace) -> None:
    from fedsc.sites.predicting import predict

    options = read_options(arguments)
    predict(arguments.model, arguments.file, arguments.out, options, arguments.findings)


def _profile(arguments: Namespace) -> None:
    from fedsc.sites.site.profiling import profile

    profile(arguments.folder, arguments.out, arguments.epsilon, arguments.without, arguments.again)


def _pool(arguments: Namespace) -> None:
    from fedsc.sites.server.profiling import profile

    profile(arguments.profiles, arguments.study, arguments.out)


def _inspect(arguments: Namespace) -> None:
    from fedsc.storage.describe import describe

    if arguments.values and not arguments.study:
        raise InputError("--values needs the features' names; add --study with the study file")
    print(describe(arguments.file))
    if arguments.values:
        from fedsc.sites.inspecting import write_values

        write_values(arguments.file, arguments.study, arguments.values)


def _combine(arguments: Namespace) -> None:
    from fedsc.sites.server.combining import combine

    choices = {"n_clusters": arguments.clusters, "batch": arguments.batch}
    combine(arguments.uploads, arguments.study, arguments.out, arguments.like, **choices)
