"""What the server does: check the uploads, combine them, and answer each site."""

import hashlib
import json
import warnings
from collections.abc import Sequence
from pathlib import Path

from fedsc.errors import FedSCWarning
from fedsc.numerics.threads import use_threads
from fedsc.sites.findings import REPORT, report, server_stability
from fedsc.sites.messages import read_uploads, write_reply
from fedsc.sites.outputs import check_outputs
from fedsc.sites.study import Study


def combine(paths: Sequence[Path], study_path: Path, out: Path, clusters: int | str | None) -> None:
    """`clusters` overrides the study's number, which needs no new work at the sites."""
    study = Study.read(study_path)
    received = read_uploads(paths, study)
    targets = {site: out / f"{site}.reply.h5" for site in received}
    check_outputs([*targets.values(), out / REPORT], [*paths, study_path])
    for site, each in received.items():
        count = len(each.upload["vectors"])
        print(f"Read {each.path}: site {site!r}, {count:,} vectors, SHA-256 {each.digest}")

    uploads = {site: each.upload for site, each in received.items()}
    round_ = study.round() if clusters is None else study.round(n_clusters=clusters)
    with use_threads(1):
        replies, state = round_.combine(uploads)
    round_.notes.warn()
    inputs = [[each.digest for each in received.values()], round_.settings.n_clusters]
    combination = hashlib.sha256(json.dumps(inputs).encode()).hexdigest()
    for site, target in targets.items():
        write_reply(target, replies[site], study, site, received[site].digest, combination)
        print(f"Wrote {target}")
    print(f"These are the combination {combination[:12]}; clusters compare only within one.")
    if stale := sorted(path.name for path in set(out.glob("*.reply.h5")) - set(targets.values())):
        warnings.warn(
            f"{out} also holds {', '.join(stale)} from an earlier combination; do not send that",
            FedSCWarning,
            stacklevel=2,
        )
    report(out, study, round_, uploads, state, server_stability(round_, uploads, state))
