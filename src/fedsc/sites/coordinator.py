"""What the coordinator does: write the study file."""

from pathlib import Path
from typing import Any

from fedsc.readers.options import ReadOptions
from fedsc.readers.table import read_feature_names
from fedsc.sites.outputs import check_outputs
from fedsc.sites.study import HEADING, Study


def init(path: Path, out: Path, options: ReadOptions, **design: Any) -> None:
    """`design` is what `Study.new` takes, but for the features: those of the file."""
    check_outputs([out], [path], HEADING.rstrip())
    features, summary = read_feature_names(path, options)
    print(f"Read {summary}")
    study = Study.new(features, **design)
    study.write(out)
    print(
        f"Wrote {out}: the study {study.fingerprint[:12]}, with no records. Send it to every site."
    )
