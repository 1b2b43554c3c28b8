"""What the server does: check the uploads, combine them, and answer each site."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fedsc.atomic import write_bytes
from fedsc.errors import InputError
from fedsc.numerics.threads import use_threads
from fedsc.sites.embedding import shared_centres
from fedsc.sites.messages import REPLY, Combination, message_bytes, read_uploads
from fedsc.sites.outputs import check_outputs, replacing_together
from fedsc.sites.progress import keeping_warnings, showing_progress
from fedsc.sites.server.findings import announce, check_report_outputs, outdated, report
from fedsc.sites.study import Study
from fedsc.verdict.stability import server_stability

_REPLY = ".reply.h5"


def combine(paths: Sequence[Path], study_path: Path, out: Path, **choices: Any) -> None:
    """`choices` override the study's `n_clusters` and `batch`, with no new work at the sites."""
    with keeping_warnings() as warned:
        study = Study.read(study_path)
        choices = {key: value for key, value in choices.items() if value is not None}
        if "batch" in choices and study.method != "fed-sc-plus":
            raise InputError(f"--batch: {study.method} cannot correct batches; fed-sc-plus can")
        round_ = study.round(**choices)
        received = read_uploads(paths, study)
        names = [site + _REPLY for site in received]
        check_outputs([out / name for name in names], [*paths, study_path])
        check_report_outputs(out, [*paths, study_path])
        for site, each in received.items():
            count = len(each.upload["vectors"])
            print(f"Read {each.path}: site {site!r}, {count:,} vectors, SHA-256 {each.digest}")

        uploads = {site: each.upload for site, each in received.items()}
        digests = [each.digest for each in received.values()]
        inputs = [digests, round_.settings.model_dump(mode="json"), round_.method.version]
        id_ = hashlib.sha256(json.dumps(inputs).encode()).hexdigest()
        earlier = [path.name for path in out.glob(f"*{_REPLY}")] + outdated(out, id_)
        with showing_progress("clustering the pieces"), replacing_together(out, earlier) as staging:
            with use_threads(1):
                replies, state = round_.combine(uploads)
            round_.notes.warn()
            steadiness = server_stability(round_, uploads, state)
            verdict = report(staging, study, round_, uploads, state, steadiness, warned, id_)
            centres = shared_centres(state, round_.settings)
            about = Combination(id_, tuple(received), verdict.verdict, verdict.n_clusters)
            for name, (site, each) in zip(names, received.items(), strict=True):
                reply = replies[site].distrusted() if verdict.verdict == "none" else replies[site]
                content = message_bytes(
                    REPLY,
                    reply | centres,
                    study,
                    site=site,
                    upload=each.digest,
                    **about.attributes(),
                )
                write_bytes(staging / name, content)
    for name in names:
        print(f"Wrote {out / name}")
    print(f"These are the combination {id_[:12]}; clusters compare only within one.")
    announce(out, verdict)
