"""Every party's steps in one process, for files that may sit side by side."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fedsc.federation.round import Round, Transcript
from fedsc.numerics.points import Array
from fedsc.numerics.threads import use_threads
from fedsc.readers import Table, site_names
from fedsc.readers.options import ReadOptions
from fedsc.readers.table import shared_features
from fedsc.sites.findings import REPORT, report, server_stability, stability
from fedsc.sites.outputs import check_outputs
from fedsc.sites.records import LABELS_START, print_scores, read_records, save_labels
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
    check_outputs([out / REPORT], paths)
    how = Study.new(["any"], **design).preprocess  # bad settings should not wait for the reading
    features = None
    if shared and len(paths) > 1:
        features, summary = shared_features(paths, options)
        print(summary)
    first = read_records(paths[0], options, features, how)
    study = Study.new(first.features, **design)
    others = [read_records(path, options, study.features, how) for path in paths[1:]]
    tables = dict(zip(names, [first, *others], strict=True))

    round_ = study.round()
    made = _run(round_, tables)
    uploads, state = made.uploads, made.server
    round_.notes.warn()
    labels = {
        name: save_labels(target, tables[name], made.labels[name], made.confidence[name])
        for name, target in zip(names, targets, strict=True)
    }
    classes = [table.labels for table in tables.values() if table.labels is not None]
    if classes:
        print_scores(np.concatenate(classes), np.concatenate(list(labels.values())))

    seconds = sum(round_.method.seconds(*table.points.shape) for table in tables.values())
    if seconds > _MOST_SECONDS_TO_REPEAT:
        steadiness = server_stability(round_, uploads, state)
    else:
        steadiness = stability(
            _pooled(made),
            lambda seed: _pooled(_run(study.round(seed), tables)),
            study.seed,
            whole_round=True,
        )
    report(out, study, round_, uploads, state, steadiness, labels)


def _run(round_: Round, tables: Mapping[str, Table]) -> Transcript:
    points = {name: table.points for name, table in tables.items()}
    with use_threads(1):
        return round_.run(points, {name: table.donors for name, table in tables.items()})


def _pooled(made: Transcript) -> Array:
    return np.concatenate(list(made.labels.values()))
