"""Every party's steps in one process, for files that may sit side by side."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fedsc.federation.round import Round, Transcript
from fedsc.numerics.points import Array
from fedsc.numerics.threads import use_threads
from fedsc.readers import Table, read_tables, site_names
from fedsc.readers.columns_file import COLUMNS_START, declared, write_columns
from fedsc.readers.options import ReadOptions
from fedsc.readers.table import draft_columns, settled
from fedsc.sites.labels import LABELS_START, print_scores, save_labels
from fedsc.sites.noise import warn_if_too_small
from fedsc.sites.outputs import check_outputs, replacing_together
from fedsc.sites.progress import keeping_warnings, showing_progress
from fedsc.sites.records import announced
from fedsc.sites.server.findings import FILES, announce, earlier_verdict, report
from fedsc.sites.study import Study
from fedsc.verdict.stability import Stability, server_stability, stability

# If the sites' work is estimated at more, only the server's step is repeated to judge stability.
_MOST_SECONDS_TO_REPEAT = 2
_LABELS = ".labels.csv"


def cluster(
    paths: Sequence[Path],
    out: Path,
    options: ReadOptions,
    shared: bool = False,
    columns: Path | None = None,
    **design: Any,
) -> None:
    """`design` is what `Study.new` takes, but for the columns: declared, or drafted."""
    names = site_names(paths)
    targets = {name: name + _LABELS for name in names}
    check_outputs([out / name for name in targets.values()], paths, LABELS_START)
    check_outputs([out / name for name in FILES], paths)
    record = out / "columns.csv"
    is_given = bool(columns and record.exists() and columns.exists() and record.samefile(columns))
    check_outputs([] if is_given else [record], paths, COLUMNS_START)
    earlier = [f"{Path(site).name}{_LABELS}" for site in earlier_verdict(out).get("sites", ())]
    with (
        keeping_warnings() as warned,
        showing_progress("reading the files"),
        replacing_together(out, earlier) as staging,
    ):
        study, read = _read(paths, options, shared, columns, design)
        if study.is_table and not is_given:
            write_columns(staging / record.name, study.columns)
        tables = dict(zip(names, read, strict=True))
        round_ = study.round()
        for path, table in zip(paths, read, strict=True):
            warn_if_too_small(round_.settings, table, path)
        made = _run(round_, tables)
        round_.notes.warn()
        steadiness = _stability(study, tables, made)
        verdict = report(
            staging, study, round_, made.uploads, made.server, steadiness, warned, None, made.labels
        )
        lines = []
        for name, table in tables.items():
            reply, confidence = made.replies[name], made.confidence[name]
            if verdict.verdict == "none":  # which only fed-sc-plus has already allowed for
                confidence = confidence * (reply.distrusted().trust / reply.trust)
            holds = save_labels(staging / targets[name], table, made.labels[name], confidence)
            lines.append(f"Wrote {out / targets[name]}: {holds}")
    print("\n".join(lines))
    print_scores(*((table, made.labels[name]) for name, table in tables.items()))
    if study.epsilon:
        print("The noise was simulated from --seed, to show its price; it protects nothing here.")
    announce(out, verdict)


def _read(
    paths: Sequence[Path],
    options: ReadOptions,
    shared: bool,
    declaration: Path | None,
    design: Mapping[str, Any],
) -> tuple[Study, list[Table]]:
    blank = Study.blank(**design)
    if declaration:
        study = Study.new(declared(declaration, options), **design)
    elif blank.epsilon:  # read as real sites would
        drafted = paths[: None if blank.is_table or shared else 1]
        made = draft_columns(drafted, options, blank.is_table, shared)
        study = Study.new(settled(made, drafted), **design)
        for line in made.remarks:
            print(line)
    else:
        read = read_tables(paths, options, mixed=blank.is_table, shared=shared)
        tables = [announced(*pair, blank.preprocess) for pair in zip(read, paths, strict=True)]
        return Study.new(tables[0].columns, **design), tables
    return study, [study.read_records(path, options) for path in paths]


def _stability(study: Study, tables: Mapping[str, Table], made: Transcript) -> Stability | None:
    round_ = study.round()
    seconds = sum(round_.method.seconds(*table.points.shape) for table in tables.values())
    if seconds > _MOST_SECONDS_TO_REPEAT:
        return server_stability(round_, made.uploads, made.server)
    return stability(
        _pooled(made), lambda seed: _pooled(_run(study.round(seed), tables)), study.seed, True
    )


def _run(round_: Round, tables: Mapping[str, Table]) -> Transcript:
    points = {name: table.points for name, table in tables.items()}
    with use_threads(1):
        return round_.run(points, {name: table.donors for name, table in tables.items()})


def _pooled(made: Transcript) -> Array:
    return np.concatenate(list(made.labels.values()))
