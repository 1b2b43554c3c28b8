"""What the coordinator does: write the study file."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from fedsc.errors import InputError, Notes
from fedsc.methods.fed_sc_plus.kinds import warn_of_another_kind
from fedsc.readers import read_table
from fedsc.readers.options import ReadOptions
from fedsc.readers.table import shared_features
from fedsc.sites.noise import FEWEST_PIECES, fewest_useful, warn_if_too_small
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
    settings = study.round().settings
    if study.epsilon:
        needed = fewest_useful(settings, len(features))
        print(
            f"At ε = {study.epsilon:g} a site needs about {needed:,} records, or donors, to "
            f"describe {FEWEST_PIECES} groups. With fewer it cannot give a useful answer."
        )
    # The sites would warn too, but only when the study can no longer change for free.
    for path in paths if study.method == "fed-sc-plus" else ():
        with suppress(InputError):  # a header alone has nothing to judge
            with Notes().collect():
                table = read_table(path, options, features)
            warn_if_too_small(settings, table, path)
            if study.preprocess == "none" and path == paths[0]:
                warn_of_another_kind(table.points, study.kind)
