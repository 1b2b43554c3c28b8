"""What the coordinator does: write the study file."""

from pathlib import Path
from typing import Any

from fedsc.datasets.tables import read_table
from fedsc.datasets.tables.options import ReadOptions
from fedsc.sites.outputs import check_outputs
from fedsc.sites.study import HEADING, Study


def init(path: Path, out: Path, options: ReadOptions, **design: Any) -> None:
    """`design` is what `Study.new` takes, but for the features: those of the file."""
    check_outputs([out], [path], HEADING.rstrip())
    table = read_table(path, options)
    print(f"Read {table.summary}")
    study = Study.new(table.features, **design)
    study.write(out)
    print(
        f"Wrote {out}: the study {study.fingerprint[:12]}, with no records. Send it to every site."
    )
