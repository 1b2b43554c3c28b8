"""What the coordinator does: write the study file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fedsc.readers.options import ReadOptions
from fedsc.readers.table import shared_features
from fedsc.sites.outputs import check_outputs
from fedsc.sites.study import HEADING, Study


def init(paths: Sequence[Path], out: Path, options: ReadOptions, **design: Any) -> None:
    """`design` is what `Study.new` takes, but for the features: those that the files share."""
    check_outputs([out], paths, HEADING.rstrip())
    features, summary = shared_features(paths, options)
    print(summary)
    study = Study.new(features, **design)
    study.write(out)
    print(
        f"Wrote {out}: the study {study.fingerprint[:12]}, with no records. Send it to every site."
    )
