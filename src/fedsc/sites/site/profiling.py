"""A site's last step, if it chooses: a profile of its clusters, for Table 1."""

import hashlib
from pathlib import Path

import numpy as np

from fedsc.atomic import write_bytes, write_text
from fedsc.errors import InputError
from fedsc.federation.privacy import SecretRandomness
from fedsc.federation.round import Round
from fedsc.readers import Table
from fedsc.sites.messages import PROFILE, message_bytes
from fedsc.sites.outputs import check_outputs
from fedsc.sites.profiles.describing import blurred_profile
from fedsc.sites.profiles.layout import Layout, Profile
from fedsc.sites.profiles.private import private_profile
from fedsc.sites.site import disclosure
from fedsc.sites.site.folder import SiteFolder
from fedsc.sites.site.labelling import Answered
from fedsc.sites.site.ledger import Ledger, Release
from fedsc.sites.site.source import record_marks
from fedsc.storage.hdf5 import read_file


def profile(root: Path, out: Path, epsilon: float | None = None) -> None:
    """In a private study it spends `epsilon`, or else the study's ε again."""
    folder = SiteFolder(root)
    folder.require_state()
    check_outputs([out], [], kind=PROFILE)
    with folder.locked():
        answered, ledger = Answered.stored(folder), Ledger(folder.private)
        prepared, study = answered.prepared, answered.prepared.study
        if epsilon and not study.epsilon:
            raise InputError("--epsilon: the upload had no such guarantee, so no profile has one")
        epsilon, layout = epsilon or study.epsilon, Layout.of(study)
        table, labels, _ = answered.relabelled(bool(prepared.source.stamp))
        before = ledger.releases()
        if epsilon:
            content = _private(answered, layout, table, epsilon, folder)
        else:
            ledger.require_room(None, 0, ledger.limit())
            made = blurred_profile(layout, table, labels, answered.clusters, prepared.floor)
            content = _as_bytes(made, answered)
        release = Release.of(content, study, epsilon, table.donors is not None, "profile")
        if release not in before:  # first, so that no profile exists unlisted
            ledger.require_room(epsilon, study.delta, ledger.limit())
            ledger.add(release)
        write_bytes(out, content)
        arrays, releases = read_file(out, PROFILE)[0], ledger.releases()
        text = disclosure.profile_account(arrays, layout, prepared, release, len(content), releases)
        write_text(folder.profile_account, text)
    print(f"\n{text}\nWrote {out}, to send, and this account to {folder.profile_account}")
    if epsilon and release in before:
        print("These records were profiled before, so it is the same file, and spent nothing.")
    disclosure.warn_of_release(release, before)


def _private(
    answered: Answered, layout: Layout, table: Table, epsilon: float, folder: SiteFolder
) -> bytes:
    """Its noise cannot be drawn again, so the folder keeps it, under a hash of its inputs."""
    marks = record_marks(table.points, table.donors)
    if table.outcomes is not None:
        marks = np.char.add(marks, record_marks(table.outcomes, None))
    inputs = [
        answered.prepared.upload,
        answered.answer.combination.id,
        str(epsilon),
        *sorted(marks),
    ]
    kept = folder.profiles / f"{hashlib.sha256(' '.join(inputs).encode()).hexdigest()[:32]}.h5"
    if not kept.exists():
        # `relabel` consults a record's neighbours, so there one record could move many.
        labels, _ = answered.label(Round.predict, table)
        privacy = epsilon, answered.prepared.study.delta
        made = private_profile(
            layout, table, labels, answered.clusters, privacy, SecretRandomness()
        )
        write_bytes(kept, _as_bytes(made, answered, epsilon=epsilon))
    return kept.read_bytes()


def _as_bytes(made: Profile, answered: Answered, **attributes: float) -> bytes:
    prepared, about = answered.prepared, answered.answer.combination.attributes() | attributes
    return bytes(message_bytes(PROFILE, made, prepared.study, site=prepared.site, **about))
