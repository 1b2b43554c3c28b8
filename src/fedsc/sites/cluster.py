"""Every party's steps in one process, for files that may sit side by side."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fedsc.errors import Notes
from fedsc.federation.round import Round, Transcript
from fedsc.numerics.points import Array
from fedsc.numerics.threads import use_threads
from fedsc.readers import Table, site_names
from fedsc.readers.options import ReadOptions
from fedsc.readers.table import read_feature_names, shared_features
from fedsc.reporting.study_page import Stability
from fedsc.sites.noise import warn_if_too_small
from fedsc.sites.outputs import check_outputs
from fedsc.sites.progress import showing_progress
from fedsc.sites.records import LABELS_START, print_scores, read_records, save_labels
from fedsc.sites.server.findings import FILES, announce, report
from fedsc.sites.server.stability import server_stability, stability
from fedsc.sites.study import Study

# If the sites' work is estimated at more, only the server's step is repeated to judge stability.
_MOST_SECONDS_TO_REPEAT = 2


def cluster(
    paths: Sequence[Path], out: Path, options: ReadOptions, shared: bool = False, **design: Any
) -> None:
    """`design` is what `Study.new` takes, but for the features: the first file's or the shared."""
    names = site_names(paths)
    targets = [out / f"{name}.labels.csv" for name in names]
    check_outputs(targets, paths, LABELS_START)
    check_outputs([out / name for name in FILES], paths)
    with showing_progress("reading the files"):
        study, read = _read(paths, options, shared, design)
        tables = dict(zip(names, read, strict=True))
        round_ = study.round()
        for path, table in zip(paths, read, strict=True):
            warn_if_too_small(round_.settings, table, path)
        made = _run(round_, tables)
        round_.notes.warn()
        steadiness = _stability(study, tables, made)
        verdict = report(
            out, study, round_, made.uploads, made.server, steadiness, None, made.labels
        )
    labels = []
    for (name, table), target in zip(tables.items(), targets, strict=True):
        reply, confidence = made.replies[name], made.confidence[name]
        if verdict.verdict == "none":  # which only fed-sc-plus has already allowed for
            confidence = confidence * (reply.distrusted().trust / reply.trust)
        labels.append(save_labels(target, table, made.labels[name], confidence))
    if classes := [table.labels for table in read if table.labels is not None]:
        print_scores(np.concatenate(classes), np.concatenate(labels))
    if study.epsilon:
        print("The noise was simulated from --seed, to show its price; it protects nothing here.")
    announce(out, verdict)


def _read(
    paths: Sequence[Path], options: ReadOptions, shared: bool, design: Mapping[str, Any]
) -> tuple[Study, list[Table]]:
    # Bad settings should not wait for the reading.
    draft = Study.new(list(design["settings"].get("bounds") or ["any"]), **design)
    if shared and len(paths) > 1:
        features, summary = shared_features(paths, options)
        print(summary)
    elif draft.epsilon:
        with Notes().collect():  # its warnings come with the records
            features = read_feature_names(paths[0], options)[0]
    else:
        first = read_records(paths[0], options, None, draft.preprocess)
        study = Study.new(first.features, **design)
        return study, [first, *(study.read_records(path, options) for path in paths[1:])]
    study = Study.new(features, **design)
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
