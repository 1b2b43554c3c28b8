"""Every party's steps in one process, for files that may sit side by side."""

from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from fedsc.atomic import write_bytes
from fedsc.errors import progress
from fedsc.federation.round import Round, Transcript
from fedsc.federation.seeds import stream
from fedsc.numerics.points import Array
from fedsc.numerics.threads import use_threads
from fedsc.readers import Table, read_tables, site_names
from fedsc.readers.columns_file import COLUMNS_START, declared, write_columns
from fedsc.readers.options import ReadOptions
from fedsc.readers.table import draft_columns, settled
from fedsc.reporting.table1 import Table1
from fedsc.sites.labels import LABELS_START, print_scores, save_labels
from fedsc.sites.model import add_true_sizes
from fedsc.sites.noise import warn_if_too_small
from fedsc.sites.outputs import check_outputs, replacing_together
from fedsc.sites.profiles.describing import blurred_profile
from fedsc.sites.profiles.layout import Layout
from fedsc.sites.profiles.pooling import pooled
from fedsc.sites.profiles.private import private_profile
from fedsc.sites.progress import keeping_warnings, showing_progress
from fedsc.sites.records import announced
from fedsc.sites.server.findings import (
    announce,
    check_report_outputs,
    outdated,
    report,
    stored_verdict,
)
from fedsc.sites.server.profiling import announce_table1, check_table1_outputs, write_table1
from fedsc.sites.study import Study
from fedsc.verdict.stability import Stability, repeated, server_stability, stability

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
    check_report_outputs(out, paths)
    record = out / "columns.csv"
    is_given = bool(columns and record.exists() and columns.exists() and record.samefile(columns))
    check_outputs([] if is_given else [record], paths, COLUMNS_START)
    check_table1_outputs(out, paths)
    sites = stored_verdict(out).get("sites", ())
    earlier = [Path(f"{site}{_LABELS}").name for site in sites] + outdated(out)
    with (
        keeping_warnings() as warned,
        showing_progress("reading the files"),
        replacing_together(out, earlier) as staging,
    ):
        study, read = _read(paths, options, shared, columns, design)
        if study.is_table and not is_given:
            _record_columns(staging / record.name, record, study)
        tables = dict(zip(names, read, strict=True))
        round_ = study.round()
        for path, table in zip(paths, read, strict=True):
            warn_if_too_small(round_.settings, table, path)
        made = _run(round_, tables)
        round_.notes.warn()
        steadiness = _stability(study, tables, made)
        table1 = _table1(study, tables, made)
        found = made.uploads, made.server, steadiness, warned
        verdict = report(staging, study, round_, *found, true_sizes=table1.sizes)
        write_table1(staging, study, table1, stored_verdict(staging))
        add_true_sizes(staging, staging, study, table1.sizes.sum(axis=1))
        if verdict.verdict == "none":
            made = made.distrusted()
        lines = []
        for name, table in tables.items():
            labels, confidence = made.labels[name], made.confidence[name]
            holds = save_labels(staging / targets[name], table, labels, confidence)
            lines.append(f"Wrote {out / targets[name]}: {holds}")
    print("\n".join(lines))
    print_scores(*((table, made.labels[name]) for name, table in tables.items()))
    if study.epsilon:
        print("The noise was simulated from --seed, to show its price; it protects nothing here.")
    announce_table1(out, table1)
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


def _record_columns(path: Path, earlier: Path, study: Study) -> None:
    write_columns(path, study.columns)
    if earlier.exists() and earlier.read_bytes() != path.read_bytes():  # it may have been edited
        names = (f"columns.earlier-{n}.csv" for n in count(1))
        name = next(name for name in names if not earlier.with_name(name).exists())
        write_bytes(path.with_name(name), earlier.read_bytes())
        print(f"{earlier} was not used, and is now {name}; to use it, give --columns")


def _table1(study: Study, tables: Mapping[str, Table], made: Transcript) -> Table1:
    """As `site profile` and `server profile` would make it."""
    progress("describing the clusters")
    layout, clusters, profiles = Layout.of(study), int(made.server["labels"].max()) + 1, {}
    for name, table in sorted(tables.items()):
        if study.epsilon:
            with use_threads(1):
                state, reply = made.states[name], made.replies[name]
                labels, _ = study.round().predict(name, table.points, state, reply)
            privacy, rng = (study.epsilon, study.delta), stream(study.seed, "profile", name)
            profiles[name] = private_profile(layout, table, labels, clusters, privacy, rng)
        else:
            labels = made.labels[name]
            profiles[name] = blurred_profile(layout, table, labels, clusters, study.floor)
    return pooled(layout, profiles)


def _stability(study: Study, tables: Mapping[str, Table], made: Transcript) -> Stability | None:
    round_ = study.round()
    seconds = sum(round_.method.seconds(*table.points.shape) for table in tables.values())
    if seconds > _MOST_SECONDS_TO_REPEAT:
        return server_stability(round_, made.uploads, made.server)
    return stability(
        _pooled(made), lambda seed: _pooled(_run(repeated(round_, seed), tables)), study.seed, True
    )


def _run(round_: Round, tables: Mapping[str, Table]) -> Transcript:
    points = {name: table.points for name, table in tables.items()}
    with use_threads(1):
        return round_.run(points, {name: table.donors for name, table in tables.items()})


def _pooled(made: Transcript) -> Array:
    return np.concatenate(list(made.labels.values()))
